"""A session, its origins and its forks: several journals that may each hold the same real effect."""

from collections import defaultdict
from functools import cached_property
from uuid import UUID

from django.db import connection

from sessions import transitions
from sessions.models import Checkpoint, Session
from sessions.words import COMMITTED, UNDO, UNRESOLVED, Kind

Identity = tuple[str, str]  # the session that really made a call, and the call's key there


def identity(checkpoint: Checkpoint) -> Identity:
    facts = checkpoint.facts
    return facts.get("done_in") or str(checkpoint.session_id), facts.get("reused", checkpoint.key)


def lock_family(session_id: UUID | str) -> Session:
    """Lock a session `to_end`, once no other fork or rollback is under way among its relatives."""
    found = Session.objects.filter(id=transitions.as_uuid(session_id, "session"))
    root = str(found.values_list("root", flat=True).first())
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext('controlplane.lineage'), hashtext(%s))", [root])
    return transitions.lock(session_id, to_end=True)


class Lineage:
    def __init__(self, session: Session) -> None:
        self.session = session
        forks = Session.objects.filter(root=session.root, origin__isnull=False)
        self._origins: dict[UUID, UUID] = dict(forks.values_list("id", "origin_id"))
        first = self._ancestry(session.id)[-1]
        ids = {first, *(fork for fork in self._origins if self._ancestry(fork)[-1] == first)} - {session.id}
        others = Session.objects.filter(id__in=ids).defer("input", "result", "partial", "inherited")
        self.others = {other.id: other for other in others.order_by("created_at")}

    def _ancestry(self, session_id: UUID) -> list[UUID]:
        line = [session_id]
        while line[-1] in self._origins:
            line.append(self._origins[line[-1]])
        return line

    @cached_property
    def _calls(self) -> list[Checkpoint]:
        rows = Checkpoint.objects.filter(session__in=[self.session.id, *self.others])
        changing = rows.filter(kind__in=(Kind.EFFECT, Kind.SPAWN)) | rows.filter(key__startswith=UNDO)
        return list(changing.order_by("started_at", "position"))

    @cached_property
    def holders(self) -> dict[Identity, list[Checkpoint]]:
        """Every committed effect and spawn, oldest first, with each journal's record of it."""
        found = defaultdict(list)
        for call in self._calls:
            if call.status in COMMITTED and not call.key.startswith(UNDO):
                found[identity(call)].append(call)
        return dict(found)

    def unresolved(self) -> list[Checkpoint]:
        return [call for call in self._calls if call.kind == Kind.EFFECT and call.status in UNRESOLVED]

    @cached_property
    def _undos(self) -> set[tuple[UUID, str]]:
        return {
            (c.session_id, c.key) for c in self._calls if c.status in COMMITTED and c.key.startswith(UNDO)
        }

    def undone_in(self, call: Identity) -> UUID | None:
        """The session whose rollback has undone this call."""
        held = self.holders.get(call, [])
        return next((c.session_id for c in held if (c.session_id, UNDO + c.key) in self._undos), None)

    def undoing_in(self, call: Identity) -> UUID | None:
        """Another session whose rollback has undone this call, or has yet to come to it."""
        for held in self.holders.get(call, []):
            other = self.others.get(held.session_id)
            if other and other.rollback and not other.ended and not held.facts.keys() & LEFT_ALONE:
                return other.id
        return None if (undone := self.undone_in(call)) == self.session.id else undone

    def relied_on_by(self, call: Identity) -> UUID | None:
        """A fork that went on from this call and is not rolled back. Origins gave way to their forks."""
        ancestry = self._ancestry(self.session.id)
        others = [self.others[c.session_id] for c in self.holders[call] if c.session_id not in ancestry]
        return next((other.id for other in others if not other.rollback), None)


# The facts that make a rollback pass a checkpoint by. Each names another session.
LEFT_ALONE = frozenset({"kept_for", "undone_in"})
