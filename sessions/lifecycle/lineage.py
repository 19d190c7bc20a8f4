"""Sessions related by forks and spawns: several journals that may each hold the same real effect."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from uuid import UUID

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Q

from controlplane.contract.words import COMMITTED, LEFT_BY_HAND, UNDO, UNRESOLVED, Kind, Reason, State
from sessions.lifecycle import transitions
from sessions.models import Checkpoint, Pause, Session

Identity = tuple[str, str]  # the session that really made a call, and the call's key there

# The facts that make a rollback pass a checkpoint by. Each names another session.
LEFT_ALONE = frozenset({"kept_for", "undone_in"})

# The timeout frees the lock of a holder that froze.
_LOCK = """
    SELECT set_config('idle_in_transaction_session_timeout', %s, true),
           pg_advisory_xact_lock(hashtext('controlplane.lineage'), hashtext(root::text))
    FROM agent_sessions_session WHERE id = %s
"""


def identity(checkpoint: Checkpoint) -> Identity:
    facts = checkpoint.facts
    return facts.get("done_in") or str(checkpoint.session_id), facts.get("reused", checkpoint.key)


def lock_family(session_id: UUID | str) -> None:
    """Keep relatives from forking, rolling back or beginning an effect. It comes before any row's lock."""
    with connection.cursor() as cursor:
        patience = f"{max(settings.LEASE_SECONDS, 5):.0f}s"
        cursor.execute(_LOCK, [patience, transitions.as_uuid(session_id, "session")])


def wake_askers(root: UUID) -> None:
    """Have questions about a repeat brought up to date. One that is missed is checked when it is decided."""

    def wake() -> None:
        asking = Pause.objects.filter(session__root=root, reason=Reason.REPEAT, closed_at=None)
        about_to = Session.objects.filter(root=root, origin__isnull=False, state=State.RUNNING)
        for (id,) in asking.values_list("session").union(about_to.values_list("id")):
            with transaction.atomic():
                transitions.wake(transitions.lock(id))

    transaction.on_commit(wake, robust=True)  # with no other lock held, it can wait for each


def _closure(start: Iterable[UUID], onward: Callable[[UUID], Iterable[UUID]]) -> set[UUID]:
    found, waiting = set(), list(start)
    while waiting:
        if (session := waiting.pop()) not in found:
            found.add(session)
            waiting += onward(session)
    return found


class Family:
    """All the sessions with one root, and what they did to the world."""

    def __init__(self, root: UUID) -> None:
        rows = Session.objects.filter(root=root).defer("input", "result", "partial", "inherited")
        self.members = {member.id: member for member in rows.order_by("created_at")}
        changing = Q(kind__in=(Kind.EFFECT, Kind.SPAWN)) | Q(key__startswith=UNDO)
        calls = Checkpoint.objects.filter(changing, session__root=root, status__in=COMMITTED + UNRESOLVED)
        calls = calls.exclude(facts__has_key="permission")
        self.calls = list(calls.defer("attempts").order_by("started_at", "position"))
        # Each journal's record of every effect and spawn that has happened, or may have. Oldest first.
        self.holders: dict[Identity, list[Checkpoint]] = {}
        self._undos: set[tuple[UUID, str]] = set()
        self._forks: dict[UUID, list[UUID]] = defaultdict(list)
        # By journals, not by `parent`: an origin and its forks can all have one child.
        self._children: dict[UUID, list[UUID]] = defaultdict(list)
        self._parents: dict[UUID, list[UUID]] = defaultdict(list)
        for member in self.members.values():
            if member.origin_id:
                self._forks[member.origin_id].append(member.id)
            if member.predecessor in self.members:  # a child's work goes on in its successor
                self._children[member.predecessor].append(member.id)
                self._parents[member.id].append(member.predecessor)
        for call in self.calls:
            if not call.key.startswith(UNDO):
                self.holders.setdefault(identity(call), []).append(call)
            elif call.status in COMMITTED:
                self._undos.add((call.session_id, call.key))
            if call.kind == Kind.SPAWN and (child := self.child(call)):
                self._children[call.session_id].append(child.id)
                self._parents[child.id].append(call.session_id)

    def child(self, spawn: Checkpoint) -> Session | None:
        return self.members.get(UUID(spawn.facts["child"])) if "child" in spawn.facts else None

    def ancestry(self, session: UUID) -> list[UUID]:
        """Itself, its origin, and so on."""
        line = [session]
        while (origin := self.members[line[-1]].origin_id) in self.members:
            line.append(origin)
        return line

    def versions(self, session: UUID) -> set[UUID]:
        """Its first origin, and all the forks that come from that."""
        return _closure(self.ancestry(session)[-1:], self._forks.__getitem__)

    def elsewhere(self, session: UUID) -> list[list[Checkpoint]]:
        """The calls that were made on the other side of a fork, and that this side has not taken over."""
        above = _closure([session], self._parents.__getitem__)
        here = self._side(session)
        rivals = {version for elder in above for version in self.versions(elder)} - above
        there = _closure(rivals, lambda member: self._children[member] + self._forks[member])
        return [
            held
            for held in self.holders.values()
            if not here & (holding := {call.session_id for call in held}) and there & holding
        ]

    def is_intact(self, spawn: Checkpoint, *, for_use_in: UUID | None = None) -> bool:
        """Whether its child's result still stands: nothing under it was rolled back, or is in use there."""
        child = self.child(spawn)
        below = _closure([child.id] if child else [], self._children.__getitem__)
        if any(self.members[member].rollback for member in below):
            return False
        here = self._side(for_use_in) - below if for_use_in and self._shared else set()
        return not any(holding & below and holding & here for holding in self._shared)

    @cached_property
    def _shared(self) -> list[set[UUID]]:
        """The holders of each effect that some session has reused."""
        effects = (held for held in self.holders.values() if held[0].kind == Kind.EFFECT)
        return [{c.session_id for c in held} for held in effects if any("reused" in c.facts for c in held)]

    def _side(self, session: UUID) -> set[UUID]:
        return _closure(_closure([session], self._parents.__getitem__), self._children.__getitem__)

    def undone_in(self, call: Identity) -> UUID | None:
        """The session whose rollback has undone this call."""
        held = self.holders.get(call, [])
        return next((c.session_id for c in held if (c.session_id, UNDO + c.key) in self._undos), None)

    def _rolling_back(self, call: Identity) -> list[Session]:
        """The holders whose rollback answers for this call."""
        held = (c for c in self.holders.get(call, []) if not c.facts.keys() & LEFT_ALONE)
        return [holder for c in held if (holder := self.members[c.session_id]).rollback]

    def undoing_in(self, call: Identity, *, besides: UUID | None = None) -> UUID | None:
        """A session whose rollback has undone this call, or has yet to come to it."""
        found = [holder.id for holder in self._rolling_back(call) if not holder.ended]
        return next((id for id in [*found, self.undone_in(call)] if id and id != besides), None)

    def put_right_in(self, call: Identity) -> UUID | None:
        """The session whose rollback could not undo this call, and whose owner has said what they did."""
        return next((s.id for s in self._rolling_back(call) if (s.id, LEFT_BY_HAND) in self._undos), None)

    def relied_on_by(self, call: Identity, *, besides: UUID) -> UUID | None:
        """A session that goes on from this call and is not rolled back. Origins gave way to their forks."""
        gone = [held.session_id for held in self.holders[call] if self.members[held.session_id].rollback]
        above = _closure([besides], self._parents.__getitem__).union(gone)
        given_way = {origin for elder in above for origin in self.ancestry(elder)}

        def stands(member: UUID) -> bool:
            return member not in given_way and not self.members[member].rollback

        for holder in (held.session_id for held in self.holders[call]):
            line = _closure([holder], lambda member: self._parents[member] if stands(member) else ())
            if any(stands(member) and not self._parents[member] for member in line):
                return holder
        return None


class Lineage:
    """A session, its origins and its forks, without their children."""

    def __init__(self, session: Session) -> None:
        self.session, self.family = session, Family(session.root)
        self._ids = self.family.versions(session.id)
        members = self.family.members
        self.others = {id: member for id, member in members.items() if id in self._ids and id != session.id}

    @cached_property
    def holders(self) -> dict[Identity, list[Checkpoint]]:
        """Every committed effect and spawn, oldest first, with each journal's record of it."""
        return {
            call: ours
            for call, held in self.family.holders.items()
            if (ours := [c for c in held if c.session_id in self._ids and c.status in COMMITTED])
        }

    def unresolved(self) -> list[Checkpoint]:
        calls = (call for call in self.family.calls if call.session_id in self._ids)
        return [call for call in calls if call.kind == Kind.EFFECT and call.status in UNRESOLVED]
