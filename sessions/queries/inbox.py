"""What needs a person: open pauses, the incidents that many of them share, and stalled sessions."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import UUID

from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import Count, F, Min, Q, QuerySet, TextField
from django.db.models.functions import Cast, Least

from controlplane.contract.values.cuts import IN_A_LIST
from controlplane.contract.words import TO_READ, Reason, Role
from sessions.actors import Actor
from sessions.models import Member, Pause, Session, Stall, Workflow
from sessions.models.session import load_labels
from sessions.privacy.columns import LARGE
from sessions.queries import counts
from sessions.queries.listing import Listing
from sessions.queries.pause_context import has_news
from sessions.queries.pauses import ShownPause, lightly, pause_rows, shown_pauses
from sessions.queries.scope import in_visible

VIEWS = ("all", "mine", "unclaimed")
_FOLD_FROM = 5
_FOLDED = (Reason.ERROR, Reason.BAD_OUTPUT, Reason.CRASH_LOOP)
_MOST_GROUPS = 20
_COLUMNS = {
    "reason": "reason",
    "workflow": "session__workflow",
    "effect": "step",
    "owner": "session__owner__name",
}


@dataclass(frozen=True)
class Filters:
    show: str = "all"  # one of VIEWS
    reason: str = ""
    workflow: str = ""
    effect: str = ""
    owner: str = ""


@dataclass(frozen=True)
class Entry:
    pause: ShownPause  # with large values cut short
    large: bool  # or it has a preview; either must be opened to be approved
    news: bool  # a signal has come since it asked


@dataclass(frozen=True)
class Inbox:
    incidents: list[dict[str, Any]]  # each stands for its many pauses, which `pauses` leaves out
    stalled: list[dict[str, Any]]  # one for each workflow and reason
    pauses: Listing[Entry]  # the nearest deadline first; with none, doubts first, then the oldest


def inbox_of(actor: Actor, wanted: Filters) -> Inbox:
    pauses, stalls = _waiting(actor, wanted.show)
    given = {_COLUMNS[name]: value for name in _COLUMNS if (value := getattr(wanted, name))}
    pauses = pauses.filter(**given)
    stalls = stalls.none() if wanted.reason or wanted.effect else stalls.filter(**given)
    if incidents := _incidents(pauses):
        folded = [group["incident"] for group in incidents]
        pauses = pauses.exclude(reason__in=_FOLDED, interruption__incident__in=folded)
    by_urgency = pauses.alias(doubt=Q(reason=Reason.IN_DOUBT)).order_by(
        Least("due_at", "expires_at"), "-doubt", "opened_at", "id"
    )
    return Inbox(incidents, _stalled(stalls), Listing(by_urgency.values_list("id"), partial(_entries, actor)))


def _entries(actor: Actor, found: list[tuple[UUID]]) -> list[Entry]:
    to_read = Q(*[Q(details__contains=f'"{name}":') for name in TO_READ], _connector=Q.OR)
    rows = (
        lightly(Pause.objects.defer("value_schema"))
        .annotate(news=has_news(actor), to_read=Q(size_of_details__gt=LARGE) | to_read)
        .in_bulk([identity for (identity,) in found])
    )
    listed = [rows[identity] for (identity,) in found if identity in rows]
    load_labels(row.session for row in listed)
    shown = [pause.previewed(IN_A_LIST) for pause in shown_pauses(actor, list(listed))]
    return [
        Entry(pause, pause.large or bool(row.to_read), row.news)
        for pause, row in zip(shown, listed, strict=True)
    ]


def facets(actor: Actor) -> dict[str, Counter[str]]:
    """For each filter, how many open pauses have each value."""
    found: dict[str, Counter[str]] = {name: Counter() for name in _COLUMNS}
    pauses, _ = _waiting(actor, "all")
    for *values, count in pauses.values_list(*_COLUMNS.values()).annotate(Count("id")):
        for name, value in zip(_COLUMNS, values, strict=True):
            found[name][value] += count
    return found


def count_waiting(actor: Actor, view: str = "all") -> int:
    return counts.count(_items, actor, view)


def _items(actor: Actor, view: str) -> QuerySet[Any, Any]:
    pauses, stalls = _waiting(actor, view)
    return pauses.values("id").union(stalls.values("session"), all=True)


def _waiting(actor: Actor, view: str) -> tuple[QuerySet[Pause], QuerySet[Stall]]:
    actor.require(Role.VIEWER)
    pauses = pause_rows(actor).filter(closed_at=None)
    stalls = Stall.objects.filter(in_visible(actor))
    if view == "mine":
        mine = Q(session__owner=actor.user) | Q(told__1_1000__contains=[actor.name])  # past the owner
        teams = Member.objects.filter(user=actor.user).values("team")
        asked = Q(teams__overlap=ArraySubquery(teams)) | Q(acknowledged_by=actor.user)
        return pauses.filter(mine | asked), stalls.filter(mine)
    return pauses.filter(acknowledged_by=None) if view == "unclaimed" else pauses, stalls


def _incidents(pauses: QuerySet[Pause]) -> list[Any]:
    groups = pauses.filter(reason__in=_FOLDED, interruption__incident__isnull=False).values(
        incident=F("interruption__incident"), summary=F("interruption__incident__summary")
    )
    counted = groups.annotate(count=Count("*"), since=Min("opened_at"), due=Min("due_at"))
    return list(counted.filter(count__gte=_FOLD_FROM).order_by("due", "since")[:_MOST_GROUPS])


def _stalled(stalls: QuerySet[Stall]) -> list[dict[str, Any]]:
    groups = stalls.values("reason", workflow=F("session__workflow")).annotate(
        count=Count("*"), first=Min("since"), one=Min(Cast("session", TextField()))
    )
    found = []
    for group in groups.order_by("first")[:_MOST_GROUPS]:
        example = Stall(reason=group["reason"], session=Session(workflow=Workflow(name=group["workflow"])))
        found.append({**group, "message": example.message})
    return found
