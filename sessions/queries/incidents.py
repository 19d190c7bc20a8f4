"""Incidents. An actor sees those that hit a session which it sees, and counts only those sessions."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Any, TypeAlias

from django.db.models import Count, Q, QuerySet

from controlplane.contract.words import Cause, Role, State
from sessions.actors import Actor
from sessions.models import Incident, Interruption, Pause, Workflow
from sessions.models.session import load_labels
from sessions.oversight import incidents as standings
from sessions.oversight.incidents import Retries, Standing, Tally
from sessions.privacy.reader import Reader
from sessions.queries import counts, effect_hold, workers
from sessions.queries.listing import Listing
from sessions.queries.scope import about_visible, in_teams, in_visible, sees_all, visible_workflows
from sessions.queries.shape import Shape

IncidentRow: TypeAlias = Incident


class IncidentSummary(Shape):
    id: int
    cause: Cause
    summary: str
    team: str | None
    opened_at: datetime
    closed_at: datetime | None
    closed_by: str | None
    releasing: int | None
    """Sessions a minute, while a release is under way."""
    release_halted: bool
    """The last release stopped because its sessions failed again."""
    tally: Tally
    blocked: int
    """How many of the recovering sessions cannot go on, under a hold or for want of a worker."""
    blocked_by: list[str]
    """Why, in sentences."""


class IncidentDetail(IncidentSummary):
    retries: Retries
    """Since the latest trial or release began."""


def _visible(actor: Actor) -> Q:
    actor.require(Role.VIEWER)
    hit = Interruption.objects.filter(about_visible(actor))
    return Q() if sees_all(actor) else Q(in_teams(actor), id__in=hit.values("incident"))


def find_incident(actor: Actor, incident_id: int | str) -> Incident:
    return standings.find_incident(incident_id, among=_visible(actor))


def incidents(actor: Actor, *, open: bool | None = None) -> Listing[IncidentSummary]:
    """Newest first: the open ones, the closed ones or all."""
    rows = Incident.objects.filter(_visible(actor)).order_by("-id")
    return Listing(rows if open is None else rows.filter(closed_at__isnull=open), partial(_summaries, actor))


def open_since(actor: Actor, since: datetime, most: int = 20) -> list[Incident]:
    """Those that were open at any time since then, newest first."""
    rows = Incident.objects.filter(_visible(actor), Q(closed_at=None) | Q(closed_at__gte=since))
    return list(rows.order_by("-id")[:most])


def _summaries(actor: Actor, rows: Sequence[Incident]) -> list[IncidentSummary]:
    tallies = standings.tallies(*(incident.id for incident in rows), among=about_visible(actor))
    blocked = _blocked(actor, [number for number, tally in tallies.items() if tally.recovering])
    return [
        IncidentSummary(
            id=incident.id,
            cause=Cause(incident.cause),
            summary=incident.summary,
            team=incident.team or None,
            opened_at=incident.opened_at,
            closed_at=incident.closed_at,
            closed_by=incident.closed_by or None,
            releasing=incident.release_rate if incident.release_at else None,
            release_halted=incident.release_halted,
            tally=tallies[incident.id],
            blocked=blocked[incident.id].total(),
            blocked_by=sorted(blocked[incident.id]),
        )
        for incident in rows
    ]


def _blocked(actor: Actor, incident_ids: list[int]) -> dict[int, Counter[str]]:
    """For each incident, what keeps its sessions from recovering, and how many."""
    found: dict[int, Counter[str]] = defaultdict(Counter)
    if not incident_ids:
        return found
    served, effects_held = workers.served(actor), effect_hold.in_force(actor)
    rows = standings.members(*incident_ids).filter(about_visible(actor), standing=Standing.RECOVERING)
    groups = rows.exclude(session__state=State.RUNNING).values_list(
        "incident", "session__workflow", "session__workflow__held", "session__held"
    )
    for number, workflow, workflow_held, stopped, count in groups.annotate(count=Count("id")):
        if workflow_held:
            found[number][f"{workflow} is held. Its sessions go on when the hold is lifted."] += count
        elif stopped and effects_held:
            found[number]["All effects are held. Sessions go on when an admin releases them."] += count
        elif workflow not in served:
            found[number][f"No worker is running {workflow}. Its sessions go on when one starts."] += count
    return found


def incident_detail(actor: Actor, incident_id: int | str) -> IncidentDetail:
    incident = find_incident(actor, incident_id)
    [summary] = _summaries(actor, [incident])
    return IncidentDetail(**dict(summary), retries=standings.retries(incident, about_visible(actor)))


def members(actor: Actor, incident_id: int | str, standing: str | None = None) -> Listing[Any]:
    """An interruption for each session, in order, with its `standing`, and its session's owner and labels."""
    rows = standings.members(find_incident(actor, incident_id).id).filter(about_visible(actor))
    rows = rows.select_related("session__owner")
    rows = rows.defer("session__input", "session__result", "session__partial").order_by("id")
    return Listing(rows.filter(standing=standing) if standing else rows, _labelled)


def _labelled(rows: list[Interruption]) -> list[Interruption]:
    load_labels(row.session for row in rows)
    return rows


def latest_message(actor: Actor, incident_id: int) -> str:
    """What its newest pause says."""
    actor.require(Role.VIEWER)
    pauses = Pause.objects.filter(about_visible(actor), interruption__incident=incident_id)
    pause = pauses.select_related("session").order_by("-opened_at").first()
    return Reader.of(pause.session).text(pause.message) if pause else ""


def closing_note(actor: Actor, incident: Incident) -> str:
    actor.require(Role.VIEWER)
    return standings.masked_note(incident, incident.closing_note)


def workflows_hit(actor: Actor, incident_id: int) -> list[Workflow]:
    actor.require(Role.VIEWER)
    hit = Interruption.objects.filter(about_visible(actor), incident=incident_id)
    return list(visible_workflows(actor).filter(name__in=hit.values("session__workflow")))


def needing_a_person(actor: Actor) -> int:
    """How many incidents have a session that is paused."""
    return counts.count(_with_a_pause, actor)


def _with_a_pause(actor: Actor) -> QuerySet[Pause, Any]:
    actor.require(Role.VIEWER)
    paused = Pause.objects.filter(in_visible(actor), closed_at=None, interruption__incident__isnull=False)
    return paused.values("interruption__incident").distinct()
