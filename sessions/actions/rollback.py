"""Rolling back: the engine runs each effect's `undo`. This says what it will do, and asks for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from django.db import transaction

from sessions import transitions
from sessions.actors import Actor
from sessions.calls import ListedCall, Lister
from sessions.errors import Conflict
from sessions.lineage import LEFT_ALONE, Lineage, identity, lock_family
from sessions.models import Checkpoint, Session
from sessions.validation import note_text
from sessions.words import COMMITTED, UNDO, UNRESOLVED, Kind, Role

# A worker that is just amending the checkpoint must not write its own copy over ours.
_OUT_OF_REACH = 100


@dataclass
class Undoing:
    call: ListedCall
    fate: Literal["undo", "by_hand", "stays", "undone"]
    why: str


@dataclass
class RollbackPreview:
    stops_session: bool
    effects: list[Undoing]  # in the order in which they are undone, those of children included
    refusal: str  # why it cannot be rolled back; empty if it can


def preview_rollback(actor: Actor, session: Session) -> RollbackPreview:
    actor.require(Role.VIEWER)
    return RollbackPreview(not session.ended, list(_undoings(session)), _obstacle(session))


@transaction.atomic
def rollback(actor: Actor, session_id: UUID | str, *, note: str = "") -> Session:
    """Stop a session and undo its effects, newest first. Asking again goes on with one that was cancelled."""
    actor.require(Role.OPERATOR)
    session, note = lock_family(session_id), note_text(note)
    if session.rollback and not session.cancel_requested:
        return session
    if why := _obstacle(session):
        raise Conflict(why)
    _divide(session)
    session.rollback = False
    transitions.begin_rollback(session, actor, note)
    return session


def _obstacle(session: Session) -> str:
    if session.erased_at:
        return "This session was erased, and with it the results that an undo needs."
    return ""


def _calls(session: Session) -> list[Checkpoint]:
    calls = session.checkpoints.filter(kind__in=(Kind.EFFECT, Kind.SPAWN), status__in=COMMITTED + UNRESOLVED)
    return list(calls.exclude(key__startswith=UNDO).order_by("-ended_at", "-position"))


def _left_alone(lineage: Lineage, call: Checkpoint) -> dict[str, str]:
    """Of the sessions that share an effect through forks, the last one to need it undoes it."""
    if call.status in UNRESOLVED:
        return {}
    if other := lineage.undoing_in(identity(call)):
        return {"undone_in": str(other)}
    if not lineage.undone_in(identity(call)) and (other := lineage.relied_on_by(identity(call))):
        return {"kept_for": str(other)}
    return {}


def _divide(session: Session) -> None:
    """Mark what the engine must leave alone, in this locked session and in its children."""
    lineage = Lineage(session)
    for call in _calls(session):
        if left := _left_alone(lineage, call):
            call.facts, call.revision = call.facts | left, call.revision + _OUT_OF_REACH
            call.save(update_fields=["facts", "revision"])
        elif call.kind == Kind.SPAWN and (child := _child(session, call)):
            child = transitions.lock(child.id)
            transitions.update(child, parent_id=session.id)  # it may be an origin's, and its end must wake us
            if not child.rollback:
                _divide(child)
    standing = [e for e in session.inherited if not lineage.undoing_in((e["done_in"], e["key"]))]
    transitions.update(session, inherited=standing)


def _child(session: Session, spawn: Checkpoint) -> Session | None:
    return Session.objects.filter(id=spawn.facts["child"], root=session.root).first()


def _undoings(session: Session) -> Iterator[Undoing]:
    lineage, lister = Lineage(session), Lister(session)
    undos = {effect["name"]: effect.get("undo") for effect in session.workflow.effects}
    calls = _calls(session)
    for call in calls:
        listed = lister.call(call)
        marked = {name: call.facts[name] for name in LEFT_ALONE & call.facts.keys()}
        left = marked if session.rollback else _left_alone(lineage, call)
        if lineage.undone_in(identity(call)) == session.id and call.kind == Kind.EFFECT:
            yield Undoing(listed, "undone", "It has been undone.")
        elif "undone_in" in left:
            yield Undoing(listed, "undone", f"The rollback of session {left['undone_in']} undoes it.")
        elif "kept_for" in left:
            yield Undoing(listed, "stays", f"The fork {left['kept_for']} relies on it.")
        elif call.kind == Kind.SPAWN:
            yield from _undoings(child) if (child := _child(session, call)) else ()
        elif undo := undos.get(call.name):
            doubt = " if it turns out to have happened" if call.status in UNRESOLVED else ""
            yield Undoing(listed, "undo", f"{undo} undoes it{doubt}.")
        else:
            yield Undoing(listed, "by_hand", "It declares no undo, so it goes to the owner.")
    own = set(map(identity, calls))
    for entry in session.inherited:
        behind = (entry["done_in"], entry["key"])
        if behind in lineage.holders and behind not in own and not lineage.undoing_in(behind):
            call = lineage.holders[behind][0]
            listed = Lister(call.session).call(call)
            yield Undoing(listed, "by_hand", f"It lies behind this fork's cut, in session {call.session_id}.")
