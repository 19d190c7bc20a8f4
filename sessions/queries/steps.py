"""A session's steps."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias
from uuid import UUID

from django.db.models import Count, Q, QuerySet

from controlplane.contract.words import COMMITTED, UNDO, UNRESOLVED, Kind, Reason, Status
from sessions.actors import Actor
from sessions.lifecycle.lineage import LEFT_ALONE
from sessions.models import Checkpoint, Session
from sessions.oversight.promises import PromiseState, promise_state
from sessions.privacy.reader import Reader
from sessions.queries.listing import Listing
from sessions.queries.scope import about_visible
from sessions.queries.sessions import ShownSession

StepRow: TypeAlias = Checkpoint
_FEW = 6


@dataclass(frozen=True)
class ShownStep:
    """Its values are unpacked when asked for, and masked. One that is damaged raises `values.Corrupt`."""

    row: Checkpoint
    session: Session
    reader: Reader
    approvers: list[str] = field(default_factory=list)  # whoever edited the call is first

    @property
    def arguments(self) -> Any:
        """As the workflow gave them."""
        return self.reader.value(self.row.arguments)

    @property
    def approved(self) -> Any:
        """As a person edited them, if anyone did."""
        return self.reader.value(self.row.approved)

    @property
    def result(self) -> Any:
        return self.reader.value(self.row.result)

    @property
    def attempts(self) -> list[dict[str, Any]]:
        return [self.reader.attempt(attempt) for attempt in self.row.attempts]

    @property
    def child(self) -> UUID | None:
        """The session that it started, or waits for."""
        with suppress(ValueError):
            return UUID(str(self.row.facts.get("child")))
        return None

    @property
    def promise(self) -> str | None:
        return self.row.promise and self.reader.text(self.row.promise)

    @property
    def promise_state(self) -> PromiseState:
        return promise_state(self.session, self.row)


@dataclass(frozen=True)
class Latest:
    """The last few of many."""

    steps: list[ShownStep]
    earlier: int


def step_rows(actor: Actor, session: Session) -> QuerySet[Checkpoint]:
    """For other queries to build on."""
    return session.checkpoints.filter(about_visible(actor)).order_by("position")


def shown_steps(session: ShownSession, rows: Iterable[Checkpoint]) -> list[ShownStep]:
    """A plain step's arguments, which may be a whole conversation, are not fetched ahead."""
    rows = list(rows)
    texts = [row.result for row in rows]
    session.reader.preload(texts + [row.approved or row.arguments for row in rows if row.kind != Kind.STEP])
    approvers = _approvers(session.row, [row.key for row in rows if "approved_by" in row.facts])
    return [ShownStep(row, session.row, session.reader, approvers.get(row.key, [])) for row in rows]


def _approvers(session: Session, keys: list[str]) -> dict[str, list[str]]:
    """Of each call's latest approval. The step itself notes only the last of them."""
    approvals = session.pauses.filter(key__in=keys, reason=Reason.APPROVAL, choice="approve")
    return dict(approvals.order_by("closed_at").values_list("key", "approved_by"))


def list_steps(actor: Actor, session: ShownSession) -> Listing[ShownStep]:
    return Listing(step_rows(actor, session.row), lambda rows: shown_steps(session, rows))


def step_at(actor: Actor, session: ShownSession, position: int) -> ShownStep | None:
    return next(iter(shown_steps(session, step_rows(actor, session.row).filter(position=position))), None)


def committed(actor: Actor, session: ShownSession, most: int = _FEW) -> Latest:
    return _latest(actor, session, most, kind=Kind.EFFECT, status__in=COMMITTED)


def unsettled(actor: Actor, session: ShownSession, most: int = _FEW) -> Latest:
    return _latest(actor, session, most, kind=Kind.EFFECT, status__in=(Status.PENDING, *UNRESOLVED))


def promised(actor: Actor, session: ShownSession, most: int = _FEW) -> Latest:
    return _latest(actor, session, most, promise__isnull=False)


def _latest(actor: Actor, session: ShownSession, most: int, **which: Any) -> Latest:
    rows = step_rows(actor, session.row).filter(**which)
    found = list(rows.reverse()[:most])[::-1]
    return Latest(shown_steps(session, found), rows.count() - len(found))


def rollback_progress(actor: Actor, session: Session) -> str:
    """How many of its children a rollback has gone through. Empty if it has none."""
    spawned = Q(kind=Kind.SPAWN, status__in=COMMITTED) & ~Q(facts__has_any_keys=[*LEFT_ALONE])
    passed = Q(kind=Kind.CHILD, status=Status.DONE, key__startswith=UNDO)
    kinds = {"total": spawned, "passed": passed, "cancelled": passed & Q(facts__has_key="not_undone")}
    counts = {name: Count("position", filter=kind) for name, kind in kinds.items()}
    found = step_rows(actor, session).aggregate(**counts)
    if not (total := found["total"]):
        return ""
    done = min(found["passed"] - found["cancelled"], total)
    cancelled = f", {found['cancelled']:,} cancelled" if found["cancelled"] else ""
    return f"{done:,} of {total:,} {'child' if total == 1 else 'children'} rolled back{cancelled}"


def has_children(actor: Actor, session: Session) -> bool:
    return step_rows(actor, session).filter(kind=Kind.SPAWN, status__in=COMMITTED).exists()


def last_output(actor: Actor, session: ShownSession) -> ShownStep | None:
    """The latest result that passed its check; if none has one, the latest result."""
    done = step_rows(actor, session.row).filter(status=Status.DONE, kind__in=(Kind.STEP, Kind.EFFECT))
    row = done.filter(facts__has_key="verified").last() or done.last()
    return shown_steps(session, [row])[0] if row else None


def worth_handing_off(actor: Actor, session: ShownSession) -> list[ShownStep]:
    """Its effects, questions, promises and notes of progress."""
    telling = Q(kind__in=[Kind.EFFECT, Kind.QUESTION]) | Q(name="progress") | Q(promise__isnull=False)
    return shown_steps(session, step_rows(actor, session.row).filter(telling))
