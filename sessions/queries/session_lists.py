"""Finding sessions: the filters, the search and the order that the page, the route and the command share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from uuid import UUID

from django.db import connection
from django.db.models import Count, F, OuterRef, Q, QuerySet, Subquery

from controlplane.contract.errors import Invalid, suggest
from controlplane.contract.validation import id_range
from controlplane.contract.values import clean
from controlplane.contract.words import Role, State
from sessions.actors import Actor
from sessions.models import Interruption, Pause, Session
from sessions.models.session import load_labels
from sessions.oversight.users import find_any_user
from sessions.privacy.masking import guarded
from sessions.queries.counts import MOST_COUNTED
from sessions.queries.listing import Listing, chosen
from sessions.queries.scope import in_teams, visible_sessions
from sessions.queries.sessions import readers_of
from sessions.queries.workflows import find_workflow
from sessions.search import names, rare
from sessions.text.moments import given_moment

SORTS = {
    "workflow": "workflow_id",
    "state": "state",
    "owner": "owner_name",
    "steps": "steps",
    "started": "created_at",
}
NEWEST_FIRST = "-started"
_LARGE = ("input", "result", "partial", "inherited")


@dataclass(frozen=True, kw_only=True)
class Wanted:
    state: Sequence[str] = ()
    workflow: str = ""
    owner: str = ""
    search: str = ""  # a key, a label or the beginning of an id; failing those, words in a label or key
    since: str | datetime = ""  # text is read as a person typed it
    until: str | datetime = ""
    ended_since: str | datetime = ""
    parent: UUID | None = None
    without_children: bool = False
    incident: int | None = None
    stalled: bool = False


@dataclass(frozen=True)
class ListedSession:
    row: Session
    key: str | None  # masked


def list_sessions(actor: Actor, wanted: Wanted, sort: str = "") -> Listing[ListedSession]:
    """`sort` is one of `SORTS`, with a minus before it to descend."""
    rows = matching(actor, wanted, masked_keys=True).select_related("owner", "workflow").defer(*_LARGE)
    return Listing(_sorted(rows, sort), _with_keys)


def _with_keys(sessions: list[Session]) -> list[ListedSession]:
    readers = readers_of([session for session in sessions if session.key])
    return [ListedSession(row, row.key and readers[row.id].text(row.key)) for row in sessions]


def session_table(actor: Actor, wanted: Wanted, sort: str = "") -> Listing[Session]:
    """With their labels, the `reason` of each one's oldest open pause, and whether it is `guarded`."""
    return _table(matching(actor, wanted), sort)


def counted_table(actor: Actor, wanted: Wanted, sort: str) -> tuple[Listing[Session], dict[State, int]]:
    """Also how many would be listed under each state, in place of those that are wanted."""
    rows, states = matching(actor, replace(wanted, state=())), chosen(State, wanted.state)
    return _table(rows.filter(state__in=states) if states else rows, sort), _by_state(rows)


def _by_state(rows: QuerySet[Session]) -> dict[State, int]:
    matched, terms = rows.values("state").query.sql_with_params()
    counts = ", ".join(
        f"(SELECT count(*) FROM (SELECT FROM matched WHERE state = '{state}' LIMIT {MOST_COUNTED}) AS few)"
        for state in State
    )
    with connection.cursor() as cursor:
        cursor.execute(f"WITH matched AS NOT MATERIALIZED ({matched}) SELECT {counts}", terms)
        return dict(zip(State, cursor.fetchone(), strict=True))


def _table(rows: QuerySet[Session], sort: str) -> Listing[Session]:
    asking = Pause.objects.filter(session=OuterRef("id"), closed_at=None).order_by("opened_at")
    whole = (
        _sorted(Session.objects.defer(*_LARGE), sort)
        .annotate(reason=Subquery(asking.values("reason")[:1]), guarded=guarded())
        .prefetch_related("workflow", "owner")
    )
    # Ids alone, with nothing joined, sort several times as fast.
    ordered = _sorted(rows, sort).values_list("id", flat=True)
    return Listing(ordered, lambda ids: load_labels(whole.filter(id__in=ids)))


def count_matching(actor: Actor, wanted: Wanted, as_of: datetime) -> dict[str, int]:
    """The `count` of all, and how many of them have `ended`."""
    rows = matching(actor, wanted).filter(created_at__lte=as_of)
    return rows.aggregate(count=Count("*"), ended=Count("ended_at"))


def matching(actor: Actor, wanted: Wanted, *, masked_keys: bool = False) -> QuerySet[Session]:
    """For other queries to build on."""
    rows = visible_sessions(actor)
    if workflow := wanted.workflow.strip():
        rows = rows.filter(workflow=find_workflow(actor, workflow))
    if wanted.owner.strip():
        rows = rows.filter(owner=find_any_user(wanted.owner))  # disabled users owned sessions too
    if states := chosen(State, wanted.state):
        rows = rows.filter(state__in=states)
    if search := clean(wanted.search).strip():
        rows = rows.filter(_found_by(actor, search, masked_keys))
    if since := given_moment(wanted.since, "Since"):
        rows = rows.filter(created_at__gte=since)
    if until := given_moment(wanted.until, "Until", end_of_day=True):
        rows = rows.filter(created_at__lte=until)
    if ended := given_moment(wanted.ended_since, "Ended since"):
        rows = rows.filter(ended_at__gte=ended)
    if wanted.parent:
        rows = rows.filter(parent=wanted.parent)
    if wanted.without_children:
        rows = rows.filter(parent=None)
    if wanted.incident:
        rows = rows.filter(id__in=Interruption.objects.filter(incident=wanted.incident).values("session"))
    return rows.filter(stall__isnull=False) if wanted.stalled else rows


def _found_by(actor: Actor, search: str, masked_keys: bool) -> Q:
    whole = Q(id__in=names.named(search, visible_sessions(actor), 10_000))
    whole |= Q(id__range=ids) if (ids := id_range(search, 8)) else Q()
    if masked_keys and actor.teams_with(Role.OPERATOR):  # who would learn as much by starting with that key
        whole |= Q(key=search) & in_teams(actor, role=Role.OPERATOR)
    if visible_sessions(actor).filter(whole).exists():
        return whole
    found = names.worded(search)
    return rare.sessions_of(found, "id") or Q(id__in=found.values("session_id"))


def _sorted(rows: QuerySet[Session], sort: str) -> QuerySet[Session]:
    sort = sort.strip().lower() or NEWEST_FIRST
    sign, column = "-" * sort.startswith("-"), sort.removeprefix("-")
    if column not in SORTS:
        raise Invalid(f"Sessions cannot be sorted by {column!r:.60}.{suggest(column, SORTS)}")
    if column == "owner":  # a cursor reads its columns from the row itself
        rows = rows.annotate(owner_name=F("owner__name"))
    return rows.order_by(*dict.fromkeys([sign + SORTS[column], f"{sign}created_at", f"{sign}id"]))
