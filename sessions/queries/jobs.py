"""How far the actions on many sessions have come."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, Q, QuerySet

from controlplane.contract.words import Role
from sessions.actors import Actor
from sessions.models import Job
from sessions.queries.counts import rarely
from sessions.queries.scope import about_visible

_SHOWN = 20


@dataclass
class Progress:
    action: str
    asked_at: datetime
    ended: bool
    done: int
    """Sessions that it has come to, descendants included."""
    left: int
    """It grows as descendants are found."""
    changed: int
    """Of those that were chosen."""
    unchanged: dict[str, int]
    """How many of those that were chosen stay as they are, for each reason."""


def own_jobs(actor: Actor) -> list[Progress]:
    """The actor's that are under way, or were lately finished for them. The newest come first."""
    return [progress(actor, job) for job in rarely(_own, actor)]


def _own(actor: Actor) -> QuerySet[Job]:
    actor.require(Role.VIEWER)
    return Job.objects.filter(asked_by=actor.name).defer("terms", "note").order_by("-id")[:_SHOWN]


def progress(actor: Actor, job: Job) -> Progress:
    counts = job.items.filter(about_visible(actor)).aggregate(
        handled=Count("id", filter=Q(done=True)),
        left=Count("id", filter=Q(done=False)),
        changed=Count("id", filter=Q(done=True, above=None, remark="")),
    )
    remarks = job.items.filter(above=None).exclude(remark="").values_list("remark", flat=True)
    unchanged = by_reason(remarks) if job.ended_at else {}
    return Progress(
        job.action,
        job.asked_at,
        bool(job.ended_at),
        counts["handled"],
        counts["left"],
        counts["changed"],
        unchanged,
    )


def by_reason(refusals: Iterable[str]) -> dict[str, int]:
    """The commonest first."""
    return dict(Counter(map(_without_ids, refusals)).most_common())


def _without_ids(refusal: str) -> str:
    """Ids serve a terminal. Here they would also keep like refusals from being counted together."""
    if refusal.startswith("The session waits for a decision"):
        return "The session waits for a decision, which is made in the inbox."
    return "The session no longer exists." if refusal.startswith("There is no session") else refusal
