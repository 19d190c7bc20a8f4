"""Where the sessions of an incident stand."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from django.db.models import Case, Count, Exists, OuterRef, Q, QuerySet, Value, When

from controlplane.contract.errors import NotFound
from controlplane.contract.words import ENDED, UNDO, Cause, Reason, State
from sessions.lifecycle.going_on import GIVEN_UP, OWN_STEPS
from sessions.models import Incident, Interruption, Pause, Session
from sessions.privacy.masking import scrub_all

# A bulk retry reaches these alone: never an approval, a doubt or a question.
RETRYABLE = (Reason.ERROR, Reason.BAD_OUTPUT, Reason.CRASH_LOOP, Reason.DRIFT, Reason.STALE)


class Standing(StrEnum):
    RETRYABLE = "retryable"
    TO_DECIDE = "to_decide"
    RECOVERING = "recovering"
    RECOVERED = "recovered"
    ELSEWHERE = "elsewhere"  # not resumed, and now waits for something that is no part of this incident
    ENDED = "ended"


_ALL = Q()
_OPEN = Q(pause__isnull=False, pause__closed_at=None)
_STILL_TRYING = Q(session__state__in=(State.QUEUED, State.RUNNING)) | (
    Q(session__state=State.WAITING)
    & (Q(session__held=True) | ~Q(cause__in=(Cause.WORKER_LOST, Cause.DATABASE_LOST)))
)
_STOPPED = GIVEN_UP | Q(resumed_at=None, session__state__in=ENDED)
_HIT_AS_WELL = Interruption.objects.filter(
    Q(resumed_at=None) | GIVEN_UP, session=OuterRef("id"), incident=OuterRef(OuterRef("incident"))
)
_REPAIRING = Session.objects.filter(
    Q(state=State.COMPLETED) | Exists(OWN_STEPS),
    ~Exists(_HIT_AS_WELL),
    root=OuterRef("root"),
    origin__isnull=False,
    created_at__gte=OuterRef("onset"),
)
_STANDING = Case(
    When(_OPEN & Q(pause__reason__in=RETRYABLE, pause__choices__contains=["retry"]), Value("retryable")),
    When(_OPEN, Value("to_decide")),
    When(GIVEN_UP & Q(pause__key__startswith=UNDO), Value("ended")),
    When(_STOPPED & Exists(_REPAIRING), Value("recovered")),
    When(_STOPPED, Value("ended")),
    When(Q(resumed_at__isnull=False), Value("recovered")),
    When(_STILL_TRYING, Value("recovering")),
    default=Value("elsewhere"),
)
_WITH_STANDING = Interruption.objects.annotate(standing=_STANDING)  # once, since it is slow to build


@dataclass
class Tally:
    """An incident's sessions, by standing."""

    sessions: int = 0
    retryable: int = 0
    to_decide: int = 0
    recovering: int = 0
    recovered: int = 0
    elsewhere: int = 0
    ended: int = 0

    @property
    def paused(self) -> int:
        return self.retryable + self.to_decide


def find_incident(incident_id: int | str, *, among: Q = _ALL, lock: bool = False) -> Incident:
    number = str(incident_id).strip().removeprefix("#")
    rows = Incident.objects.select_for_update(no_key=True) if lock else Incident.objects.all()
    if number.isdecimal() and len(number) < 19 and (incident := rows.filter(among, id=int(number)).first()):
        return incident
    raise NotFound(f"There is no incident {number!r:.40}.")


def members(*incident_ids: int) -> QuerySet[Any]:
    """One interruption for each session of these incidents, with its `standing`: the open or last one."""
    interruptions = Interruption.objects.filter(incident__in=incident_ids)
    is_open = Case(When(_OPEN, 0), default=1)
    latest = interruptions.order_by("incident", "session", is_open, "-id").distinct("incident", "session")
    return _WITH_STANDING.filter(id__in=latest.values("id"))


def tallies(*incident_ids: int, among: Q = _ALL) -> dict[int, Tally]:
    found = {incident_id: Tally() for incident_id in incident_ids}
    counts = (
        members(*incident_ids).filter(among).values_list("incident", "standing").annotate(count=Count("id"))
    )
    for incident_id, standing, count in counts:
        setattr(found[incident_id], standing, count)
        found[incident_id].sessions += count
    return found


def retryable(incident: Incident) -> QuerySet[Pause]:
    """The open pauses that a bulk retry may decide, oldest first."""
    pauses = Pause.objects.filter(
        interruption__incident=incident, session__team=incident.team, closed_at=None
    )
    return pauses.filter(reason__in=RETRYABLE, choices__contains=["retry"]).order_by("opened_at", "id")


@dataclass
class Retries:
    tried: int
    recovered: int
    failed_again: int


def retries(incident: Incident, among: Q = _ALL) -> Retries:
    """What came of the sessions that were retried since the latest trial or release began."""
    if incident.release_began:
        among &= Q(pause__closed_at__gte=incident.release_began)
    again = Interruption.objects.filter(
        session=OuterRef("session"), id__gt=OuterRef("id"), pause__isnull=False, resumed_at=None
    )
    counts = incident.interruptions.filter(among, pause__choice="retry").aggregate(
        tried=Count("session", distinct=True),
        recovered=Count("session", distinct=True, filter=Q(resumed_at__isnull=False)),
        failed_again=Count("session", distinct=True, filter=Q(Exists(again), resumed_at=None)),
    )
    return Retries(**counts)


def masked_note(incident: Incident, note: str) -> str:
    """A note without the sensitive values of the incident's sessions."""
    return scrub_all(note, Session.objects.filter(id__in=incident.interruptions.values("session")))
