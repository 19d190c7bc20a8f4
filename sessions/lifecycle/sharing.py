"""Of the sessions that share an effect through forks, the last one to need it undoes it."""

from collections import defaultdict
from typing import Any
from uuid import UUID

from django.db.models import Q

from controlplane.contract.words import COMMITTED, UNDO, Kind, Status
from sessions.actors import ENGINE, Actor
from sessions.lifecycle import chains, lines, transitions
from sessions.lifecycle.lineage import LEFT_ALONE, Family, identity, wake_askers
from sessions.models import Checkpoint, Session

# A worker that is just amending the checkpoint must not write its own copy over ours.
_OUT_OF_REACH = 100


def is_forked(session: Session) -> bool:
    return Session.objects.filter(root=session.root, origin__isnull=False).exists()


def begin_rollback(session: Session, actor: Actor, note: str = "") -> None:
    """Mark what the engine must leave alone, and have it undo the rest. Lock the family, then the session."""
    waiting = [session]
    while waiting:
        session = waiting.pop()
        if is_forked(session):
            _divide(session, Family(session.root))
            wake_askers(session.root)
        if session.rollback:  # it goes on, and so do the children's that were cancelled with it
            awaited = session.checkpoints.filter(kind=Kind.CHILD, key__startswith=UNDO, status=Status.PENDING)
            ids = [facts["child"] for facts in awaited.values_list("facts", flat=True)]
            cancelled = session.children.filter(
                Q(id__in=ids) | Q(chain__in=ids), rollback=True, cancel_requested=True
            )
            waiting += [transitions.lock(child) for child in cancelled.values_list("id", flat=True)]
        if session.ended:
            lines.enter(session)
        session.rollback = False
        transitions.begin_rollback(session, actor, note)


def reach_of_rollback(session: Session) -> tuple[list[UUID], set[UUID]]:
    """Where to begin, to find by their parents all that its rollback will come to; and which to pass over."""
    if not is_forked(session):
        return [session.id], set()
    family, spawns = Family(session.root), defaultdict(list)
    for call in family.calls:
        if call.kind == Kind.SPAWN:
            spawns[call.session_id].append(call)
    reached, waiting = {session.id}, [session.id]
    while waiting:
        for spawn in spawns[waiting.pop()]:
            link = None if left_alone(family, spawn) else family.child(spawn)
            while link and link.id not in reached:
                reached.add(link.id)
                waiting.append(link.id)
                link = family.members.get(link.successor) if link.successor else None
    tops = [id for id, member in family.members.items() if id in reached and member.parent_id not in reached]
    return tops, family.members.keys() - reached


def roll_back_child(parent: Session, child_id: str) -> None:
    """A fork may name its origin's children. Nothing may name a stranger, or a session above itself."""
    # By its id alone, or PostgreSQL may look for it among all the parent's children.
    named = Session.objects.only("parent", "chain").filter(id=child_id).first()
    if named is None:
        return
    if named.parent_id != parent.id:
        parents = dict(Session.objects.filter(root=parent.root).values_list("id", "parent_id"))
        above = [parent.id]
        while elder := parents[above[-1]]:
            above.append(elder)
        if named.id not in parents.keys() - above:
            return
    # Of a chain, the newest goes first. The end of each one's rollback comes back here for the next.
    links = chains.links(named)
    left = links.exclude(rollback=True, cancel_requested=False, ended_at__isnull=False)
    child = transitions.lock(left.values_list("id", flat=True).last() or child_id)
    if child.successor and (newest := left.values_list("id", flat=True).last()):  # it may just have restarted
        child = transitions.lock(newest)
    if child.rollback and child.ended and not child.cancel_requested:
        transitions.wake(parent)  # no end is left to do that
        return
    transitions.update(child, parent_id=parent.id)  # so that its end wakes the one that waits
    if not child.rollback or child.cancel_requested:
        begin_rollback(child, ENGINE)


def roll_back_predecessor(session: Session) -> None:
    """After a child's rollback has finished, if its parent waits for that of the whole chain."""
    if session.predecessor and session.parent_id:
        undos = Checkpoint.objects.filter(session=session.parent_id, kind=Kind.CHILD, key__startswith=UNDO)
        awaiting = undos.filter(status=Status.PENDING, facts__child=str(session.chain))
        if awaiting.order_by("-position").values("position").first():  # it is at the end of a long journal
            roll_back_child(transitions.lock(session.parent_id), str(session.chain))


def has_more_to_undo(session: Session) -> bool:
    """Whether its finished rollback left something to another session, which has not kept or undone it."""
    family = Family(session.root)
    left = (c for c in family.calls if c.session_id == session.id and c.facts.keys() & LEFT_ALONE)
    return session.ended and any(not left_alone(family, call) for call in left)


def lies_behind(family: Family, entry: dict[str, Any]) -> bool:
    """Whether a rollback should tell of this call from behind its cut: no other rollback has come to it."""
    held = family.holders.get((entry["done_in"], entry["key"]), [])
    return not any(family.members[call.session_id].rollback for call in held)


def left_alone(family: Family, call: Checkpoint) -> dict[str, str]:
    """The fact that keeps its session's rollback from undoing this call, if it must not."""
    made, session = identity(call), call.session_id
    if call.status not in COMMITTED or family.undone_in(made) == session:
        return {}
    if (other := family.undoing_in(made, besides=session) or family.put_right_in(made)) and other != session:
        return {"undone_in": str(other)}
    if other := family.relied_on_by(made, besides=session):
        return {"kept_for": str(other)}
    return {}


def _divide(session: Session, family: Family) -> None:
    for call in family.calls:
        if call.session_id == session.id and not call.key.startswith(UNDO):
            facts = {k: v for k, v in call.facts.items() if k not in LEFT_ALONE} | left_alone(family, call)
            if facts != call.facts:
                call.facts, call.revision = facts, call.revision + _OUT_OF_REACH
                call.save(update_fields=["facts", "revision"])
    standing = [e for e in session.inherited if lies_behind(family, e)]
    transitions.update(session, inherited=standing)
