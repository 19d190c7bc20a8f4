"""Rolling back: the engine runs each effect's `undo`. This says what it will do, and asks for it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal
from uuid import UUID

from django.db import transaction

from controlplane.contract.errors import Conflict, Forbidden
from controlplane.contract.validation import note_text
from controlplane.contract.words import UNDO, UNRESOLVED, Kind, Role, Status
from sessions.actions.control import CANCEL, STILL_CANCELLING
from sessions.actors import Actor
from sessions.lifecycle import jobs, sharing, transitions
from sessions.lifecycle.descendants import beyond_reach, go_down
from sessions.lifecycle.jobs import Batch, Item
from sessions.lifecycle.lineage import LEFT_ALONE, Family, identity, lock_family
from sessions.models import Checkpoint, Pause, Session, Workflow
from sessions.privacy.calls import ListedCall
from sessions.privacy.reader import Reader

Fate = Literal["undo", "by_hand", "stays", "undone"]
_UNDO_FAILED = "Its undo failed, so it goes to the owner."
_ERASED = "Its session was erased, and with it the result that an undo needs."
_PASSED = "This rollback has passed session"


@dataclass
class Undoing:
    call: ListedCall
    fate: Fate
    why: str


@dataclass
class RollbackPreview:
    stops_session: bool
    effects: list[Undoing]  # in the order in which they are undone, those of children included
    refusal: str  # why it cannot be rolled back; empty if it can

    @property
    def failed_undos(self) -> int:
        return sum(effect.why.startswith((_UNDO_FAILED, _ERASED, _PASSED)) for effect in self.effects)


def preview_rollback(actor: Actor, session: Session) -> RollbackPreview:
    actor.require(Role.VIEWER)
    if why := beyond_reach(actor, session, Role.VIEWER):
        return RollbackPreview(not session.ended, [], why)
    return RollbackPreview(not session.ended, list(_undoings(session)), _obstacle(session))


def rollback(actor: Actor, session_id: UUID | str, *, note: str = "") -> Session:
    """Stop a session and undo its effects, newest first. Asking again goes on with one that was cancelled.

    Its descendants are cancelled at once, so that none begins an effect while it waits for its own rollback.
    """
    with transaction.atomic():
        lock_family(session_id)
        session, note = transitions.lock_for(actor, session_id, to_end=True), note_text(note)
        if why := beyond_reach(actor, session, Role.OPERATOR):
            raise Forbidden(why)
        if not session.rollback or session.cancel_requested or sharing.has_more_to_undo(session):
            if why := _obstacle(session):
                raise Conflict(why)
            if jobs.is_spreading(session.root, CANCEL.name):  # it would cancel the children's rollbacks
                raise Conflict(STILL_CANCELLING)
            sharing.begin_rollback(session, actor, note)
        tops, spared = sharing.reach_of_rollback(session)
        why = f"Session {session.id} is being rolled back."
        job = jobs.begin(STOP_BELOW, actor, [Item(top, top) for top in tops], why, spared=[*map(str, spared)])
    jobs.finish(STOP_BELOW, job)
    return session


def _stop_batch(batch: Batch) -> None:
    spared = set(batch.job.terms["spared"])
    sessions = [session for session in batch.sessions if str(session.id) not in spared]
    go_down(batch, sessions)
    going_on = [session for session in sessions if not session.rollback]
    transitions.cancel_each(going_on, batch.actor.across_teams(), batch.job.note)


STOP_BELOW = jobs.Action("rollback", _stop_batch, to_end=True)


def _obstacle(session: Session) -> str:
    if session.erased_at:
        return "This session was erased, and with it the results that an undo needs."
    return ""


def _undoings(session: Session) -> Iterator[Undoing]:
    family = Family(session.root)
    workflows = {member.workflow_id for member in family.members.values()}
    declared = dict(Workflow.objects.filter(name__in=workflows).values_list("name", "effects"))
    reader = lru_cache(8)(Reader.of(session).of_relative)  # one for each of thousands would weigh on memory
    calls: dict[UUID, list[Checkpoint]] = defaultdict(list)
    for call in sorted(
        family.calls, key=lambda c: (c.ended_at is None, c.ended_at or c.started_at, c.position)
    ):
        if not call.key.startswith(UNDO):
            calls[call.session_id].append(call)
    failed = _failed_undos(session.root)
    not_undone = {
        (call.session_id, call.key): sessions
        for call in family.calls
        if isinstance(sessions := call.facts.get("not_undone"), list)  # an agent may note any facts
    }
    given_up: dict[UUID, UUID] = {}  # for each session that this rollback has passed by, the one to roll back
    waiting, passed = list(calls[session.id]), set()  # a stack, since a family can be deep
    while waiting:
        call = waiting.pop()
        holder, made = family.members[call.session_id], identity(call)
        if made in passed:
            continue
        passed.add(made)
        marked = {name: call.facts[name] for name in LEFT_ALONE & call.facts.keys()}
        decided = holder.rollback and not holder.cancel_requested and not (marked and holder.ended)
        left = marked if decided else sharing.left_alone(family, call)
        if call.kind == Kind.SPAWN and not left:
            link = family.child(call)
            while link:
                if holder.id in given_up:
                    given_up[link.id] = given_up[holder.id]
                elif str(link.id) in not_undone.get((holder.id, UNDO + call.key), ()):
                    given_up[link.id] = link.id
                waiting += calls[link.id]
                link = family.members.get(link.successor) if link.successor else None
        else:
            fate = _fate(family, call, left, failed, declared[holder.workflow_id])
            if fate[0] == "undo" and (other := given_up.get(holder.id)):
                fate = "by_hand", f"{_PASSED} {other} by. Roll that back to undo it."
            yield Undoing(reader(holder.id).call(call), *fate)
    for entry in session.inherited:
        made = (entry["done_in"], entry["key"])
        if made in family.holders and made not in passed and sharing.lies_behind(family, entry):
            call = family.holders[made][0]
            why = f"It lies behind this fork's cut, in session {call.session_id}. Roll that back to undo it."
            yield Undoing(reader(call.session_id).call(call), "by_hand", why)


def _failed_undos(root: UUID) -> set[tuple[UUID, str]]:
    """Those that raised, or that a person gave up. The engine tries neither again."""
    of_undos = {"session__root": root, "key__startswith": UNDO}
    given_up = Pause.objects.filter(choice="fail", **of_undos).values_list("session", "key")
    raised = Checkpoint.objects.filter(status=Status.RAISED, **of_undos).values_list("session", "key")
    return {*given_up, *raised}


def _fate(
    family: Family,
    call: Checkpoint,
    left: dict[str, str],
    failed: set[tuple[UUID, str]],
    declared: list[dict[str, Any]],
) -> tuple[Fate, str]:
    if family.undone_in(identity(call)) == call.session_id:
        return "undone", "It has been undone."
    if "undone_in" in left:
        return "undone", f"The rollback of session {left['undone_in']} undoes it."
    if "kept_for" in left:
        return "stays", f"The fork {left['kept_for']} relies on it."
    if family.members[call.session_id].erased_at:
        return "by_hand", _ERASED
    if (call.session_id, UNDO + call.key) in failed:
        return "by_hand", _UNDO_FAILED
    if undo := next((effect.get("undo") for effect in declared if effect["name"] == call.name), None):
        doubt = " if it turns out to have happened" if call.status in UNRESOLVED else ""
        return "undo", f"{undo} undoes it{doubt}."
    return "by_hand", "It declares no undo, so it goes to the owner."
