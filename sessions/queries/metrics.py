"""The measures and the costs, over the sessions that an actor sees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from uuid import UUID

from controlplane.contract.errors import Invalid, suggest
from controlplane.contract.words import Role
from sessions.actors import Actor
from sessions.measures import behind
from sessions.measures.apart import Apart, apart
from sessions.measures.breakdown import Breakdown
from sessions.measures.costs import Costs, costs
from sessions.measures.responses import Responses, responses
from sessions.measures.resumes import Resumes, resumes
from sessions.measures.scope import CAUSES, Scope
from sessions.models import Session
from sessions.models.session import load_labels
from sessions.queries.people import find_person
from sessions.queries.scope import sees_all, visible_sessions
from sessions.queries.workflows import find_workflow
from sessions.text.moments import parse_moment


@dataclass(frozen=True)
class ResumeReport(Resumes):
    """The four measures. `over_time` is keyed by the start of each hour, day or week (`unit`), in UTC."""

    apart: Apart
    unit: str
    over_time: dict[str, Resumes]
    by_workflow: dict[str, Resumes]
    by_owner: dict[str, Resumes]
    by_cause: dict[str, Resumes]


@dataclass(frozen=True)
class ResponseReport(Responses):
    """Counts of the pauses opened in the period."""

    unit: str
    over_time: dict[str, Responses]
    by_workflow: dict[str, Responses]
    by_owner: dict[str, Responses]
    by_cause: dict[str, Responses]


def checked_scope(
    actor: Actor,
    since: datetime | None = None,
    until: datetime | None = None,
    workflow: str = "",
    owner: str = "",
    cause: str = "",
) -> Scope:
    """A misspelt filter is refused, since "no data" would pass for an answer."""
    if since and until and since >= until:
        raise Invalid("The period must begin before it ends.")
    cause = "_".join(cause.lower().replace("-", " ").split())
    if cause and cause not in CAUSES:
        raise Invalid(f"There is no cause {cause!r:.60}.{suggest(cause, CAUSES)}")
    return Scope(
        since,
        until,
        find_workflow(actor, workflow.strip()).name if workflow else None,
        find_person(actor, owner, disabled_too=True).name if owner else None,
        cause or None,
    )


def typed_scope(actor: Actor, since: str, until: str, workflow: str, owner: str, cause: str = "") -> Scope:
    """From text, as the API and the commands get it."""
    start = parse_moment(since, "since") if since else None
    end = parse_moment(until, "until", end_of_day=True) if until else None
    return checked_scope(actor, start, end, workflow, owner, cause)


def seen_by(actor: Actor, scope: Scope) -> Scope:
    actor.require(Role.VIEWER)
    return scope if sees_all(actor) else replace(scope, sessions=visible_sessions(actor))


def recovery(actor: Actor, scope: Scope, by: str | None = None) -> Breakdown[Resumes]:
    return resumes(seen_by(actor, scope), by)


def hit_later(actor: Actor, scope: Scope) -> int:
    """How many sessions met the scope's cause, and count under another that came first."""
    return recovery(actor, replace(scope, later=True), "time").total.interrupted if scope.cause else 0


def answers(actor: Actor, scope: Scope, by: str | None = None) -> Breakdown[Responses]:
    return responses(seen_by(actor, scope), by)


def counted_apart(actor: Actor, scope: Scope) -> Apart:
    return apart(seen_by(actor, scope))


def spending(actor: Actor, scope: Scope) -> Costs:
    return costs(seen_by(actor, scope))


def resume_report(actor: Actor, scope: Scope) -> ResumeReport:
    return ResumeReport(**_flattened(scope, recovery(actor, scope)), apart=counted_apart(actor, scope))


def response_report(actor: Actor, scope: Scope) -> ResponseReport:
    return ResponseReport(**_flattened(scope, answers(actor, scope)))


def _flattened(scope: Scope, breakdown: Any) -> dict[str, Any]:
    """The totals, with the breakdowns beside them."""
    parts = {name: getattr(breakdown, name) for name in ("by_workflow", "by_owner", "by_cause")}
    over_time = {start.isoformat(): totals for start, totals in breakdown.over_time.items()}
    return {**vars(breakdown.total), "unit": scope.unit, "over_time": over_time, **parts}


def rows_behind(actor: Actor, scope: Scope, count: str, *, limit: int, offset: int) -> Sequence[behind.Row]:
    return behind.rows(seen_by(actor, scope), count, limit=limit, offset=offset)


def sessions_behind(actor: Actor, rows: Sequence[behind.Row]) -> dict[UUID, Session]:
    """With their labels."""
    found = visible_sessions(actor).defer("input", "result", "partial", "inherited")
    found = found.filter(id__in=[row.session for row in rows]).prefetch_related("workflow")
    return {session.id: session for session in load_labels(found)}


def csv_behind(actor: Actor, scope: Scope, count: str) -> Iterator[str]:
    return behind.as_csv(seen_by(actor, scope), count)
