"""The workers, what each is doing, and the sessions that are not moving."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal
from uuid import UUID

from django.conf import settings
from django.db.models import Count, Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from controlplane.contract.words import Role, Stalled, State
from sessions.actors import Actor
from sessions.models import Session, Stall, Worker
from sessions.queries.listing import Listing
from sessions.queries.scope import about_visible, hidden_workflows, visible_sessions, visible_workflows
from sessions.queries.shape import Shape

Health = Literal["alive", "draining", "stalled", "silent", "lost", "stopped"]
_RECENT = timedelta(days=1)
_MOST_GONE = 20


@dataclass(frozen=True)
class WorkerStatus:
    id: int
    name: str
    pid: int | None
    health: Health
    remote: bool
    workflows: list[str]
    running: int
    concurrency: int
    started_at: datetime
    heartbeat_at: datetime
    stopped_at: datetime | None


def _taking_work() -> QuerySet[Worker]:
    lease = timedelta(seconds=settings.LEASE_SECONDS)
    return Worker.objects.filter(stopped_at=None, draining=False, heartbeat_at__gt=Now() - lease)


def served(actor: Actor) -> set[str]:
    """The workflows that some worker would take up now."""
    actor.require(Role.VIEWER)
    return {name for names in _taking_work().values_list("workflows", flat=True) for name in names}


def workers(actor: Actor) -> list[WorkerStatus]:
    """Those that have not stopped, and then the last few that did within a day. Not other teams' own."""
    actor.require(Role.VIEWER)
    present = Worker.objects.filter(stopped_at=None).order_by("name", "id")
    gone = Worker.objects.filter(Q(remote=False) | Q(lost=True), stopped_at__gt=Now() - _RECENT)
    if hidden := set(hidden_workflows(actor)):
        theirs = Q(workflows__contained_by=list(hidden), workflows__len__gt=0)
        present, gone = present.exclude(theirs), gone.exclude(theirs)
    running = visible_sessions(actor).filter(state=State.RUNNING)
    counts = dict(running.values_list("worker").annotate(Count("id")))
    return [
        WorkerStatus(
            worker.id,
            worker.name,
            worker.pid,
            _health(worker),
            worker.remote,
            [name for name in worker.workflows if name not in hidden],
            counts.get(worker.id, 0),
            worker.concurrency,
            worker.started_at,
            worker.heartbeat_at,
            worker.stopped_at,
        )
        for worker in [*present, *gone.order_by("-stopped_at")[:_MOST_GONE]]
    ]


def _health(worker: Worker) -> Health:
    if worker.stopped_at:
        return "lost" if worker.lost else "stopped"
    if (timezone.now() - worker.heartbeat_at).total_seconds() > settings.LEASE_SECONDS:
        return "silent"
    return "draining" if worker.draining else "stalled" if worker.stalled else "alive"


def none_at_work(actor: Actor) -> bool:
    """Whether a worker is missed. Where every workflow is run by agents elsewhere, nobody expects one."""
    actor.require(Role.VIEWER)
    if _taking_work().filter(remote=False).exists():
        return False
    return set(visible_workflows(actor).values_list("remote", flat=True).distinct()) != {True}


def running_sessions(actor: Actor, limit: int) -> list[Session]:
    """With their workers' names. Those that have been still for longest come first."""
    actor.require(Role.VIEWER)
    rows = visible_sessions(actor).filter(state=State.RUNNING).select_related("worker")
    return list(rows.only("workflow", "steps", "progress_at", "worker__name").order_by("progress_at")[:limit])


def queued(actor: Actor) -> int:
    """Up to just past what a badge can show."""
    actor.require(Role.VIEWER)
    return visible_sessions(actor).filter(state=State.QUEUED)[:1000].count()


class StallDetail(Shape):
    session: UUID
    workflow: str
    owner: str
    reason: Stalled
    message: str
    since: datetime
    escalated_to: str | None


def stalls(actor: Actor) -> Listing[StallDetail]:
    """Oldest first."""
    actor.require(Role.VIEWER)
    rows = Stall.objects.select_related("session__owner").defer("session__input", "session__partial")
    rows = rows.filter(about_visible(actor)).order_by("since", "session_id")
    return Listing(rows, lambda found: [_stall_detail(stall) for stall in found])


def _stall_detail(stall: Stall) -> StallDetail:
    return StallDetail(
        session=stall.session_id,
        workflow=stall.session.workflow_id,
        owner=stall.session.owner.name,
        reason=Stalled(stall.reason),
        message=stall.message,
        since=stall.since,
        escalated_to=stall.escalated_to or None,
    )
