"""Everything that agents did to the world, across sessions. A call counts once, where it was made."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.db.models import Count, Exists, OuterRef, Prefetch, Q, QuerySet, Sum
from pydantic import Field

from controlplane.contract.errors import Invalid, suggest
from controlplane.contract.values import Corrupt, clean
from controlplane.contract.words import Role
from sessions.actors import Actor
from sessions.models import Checkpoint, EffectCall, Session, Verdict
from sessions.models.session import load_labels
from sessions.oversight.users import find_any_user
from sessions.privacy.reader import Reader, previews
from sessions.queries.listing import Listing
from sessions.queries.scope import about_visible, visible_workflows
from sessions.queries.sessions import readers_of
from sessions.queries.shape import Shape
from sessions.queries.workflows import find_workflow
from sessions.search import index, rare, words
from sessions.search.calls import CallState as CallState
from sessions.text.calls import money, sentence
from sessions.text.moments import given_moment

_NEWEST_FIRST = ("-at", "-session_id", "-position")
# The statuses by which a step's own record names these.
_SYNONYMS = {"unknown": CallState.IN_DOUBT, "raised": CallState.FAILED}


@dataclass(frozen=True, kw_only=True)
class Wanted:
    name: str = ""
    workflow: str = ""
    state: Sequence[str] = ()
    search: str = ""  # words in its name, arguments or approvers, or in its session's labels or key
    argument: Sequence[str] = ()  # each is `name=value`
    approver: str = ""
    session: UUID | None = None
    since: str | datetime = ""  # text is read as a person typed it
    until: str | datetime = ""


class CallDetail(Shape):
    session: UUID
    step: int
    workflow: str
    labels: dict[str, str]
    name: str
    state: CallState
    at: datetime
    """When it ended, or else when it began."""
    summary: str
    """Such as "Refund 129.00 for ORD-5123"."""
    arguments: Any
    """As sent, with any edit. Masked."""
    edited: bool
    result: Any
    amount: Decimal | None
    """In whole units, if an argument is named as money and is not masked."""
    currency: str
    approved_by: list[str]
    rejected_by: str | None
    erased: bool
    subject: str = Field("", exclude=True)

    @property
    def money(self) -> str:
        return _money(self.amount, self.currency)


class CallTotal(Shape):
    name: str
    state: CallState
    currency: str
    calls: int
    amount: Decimal | None
    """The sum, in whole units. Null if none of these calls has an amount."""
    without_amount: int
    """How many of the calls have none to add, or one that is masked or erased."""

    @property
    def money(self) -> str:
        return _money(self.amount, self.currency)


def _money(amount: Decimal | None, currency: str) -> str:
    return "" if amount is None else f"{money(amount)} {currency}".strip()


@dataclass(frozen=True)
class Calls:
    _rows: QuerySet[EffectCall]
    unread: bool  # the index has yet to read some sessions, whose calls are left out

    @property
    def listing(self) -> Listing[CallDetail]:
        """Newest first."""
        return Listing(self._rows.defer("words").order_by(*_NEWEST_FIRST), _details)

    def latest(self, most: int) -> list[CallDetail]:
        """With large values cut short."""
        with previews():
            return self.listing[:most]

    def since(self, at: datetime) -> "Calls":
        return Calls(self._rows.filter(at__gte=at), self.unread)

    def judged(self, verdicts: QuerySet[Verdict]) -> "Calls":
        own = verdicts.filter(session=OuterRef("session"), key=OuterRef("key"))
        return Calls(self._rows.filter(Exists(own)), self.unread)

    def sums(self) -> list[str]:
        """As money, for each currency."""
        groups = self._rows.exclude(amount=None).values_list("currency").annotate(Sum("amount"))
        return [_money(_plain(amount), currency) for currency, amount in sorted(groups)]

    def totals(self) -> list[CallTotal]:
        groups = self._rows.values("name", "state", "currency").annotate(
            calls=Count("*"), total=Sum("amount"), counted=Count("amount")
        )
        found = [
            CallTotal(amount=_plain(row["total"]), without_amount=row["calls"] - row["counted"], **row)
            for row in groups
        ]
        return sorted(found, key=lambda one: (one.name, list(CallState).index(one.state), one.currency))


def find_calls(actor: Actor, wanted: Wanted, *, wait: bool = False) -> Calls:
    """With `wait` nothing is left unread, however long that takes after an upgrade."""
    actor.require(Role.VIEWER)
    narrowed, sought = _narrowed(actor, wanted), _sought(wanted)
    unread = index.catch_up(math.inf) if wait else index.catch_up()
    if sought:
        narrowed &= sought & rare.sessions_of(EffectCall.objects.filter(sought), "session")
    return Calls(index.current(EffectCall.objects.filter(about_visible(actor), narrowed), unread), unread)


def totals(actor: Actor, wanted: Wanted) -> list[CallTotal]:
    return find_calls(actor, wanted).totals()


def effect_names(actor: Actor) -> list[str]:
    """Those that the workflows declare."""
    actor.require(Role.VIEWER)
    declared = visible_workflows(actor).values_list("effects", flat=True)
    return sorted({effect["name"] for effects in declared for effect in effects if "name" in effect})


def _sought(wanted: Wanted) -> Q:
    sought = Q(*(words.holding(argument) for argument in wanted.argument if argument.strip()))
    if wanted.search.strip():
        sought &= words.starting(words.gist(wanted.search))
    if wanted.approver.strip():
        sought &= Q(approved_by__contains=[find_any_user(wanted.approver).name])
    return sought


def _narrowed(actor: Actor, wanted: Wanted) -> Q:
    narrowed = Q()
    if name := clean(wanted.name).strip():
        narrowed &= Q(name=name)
    if workflow := wanted.workflow.strip():
        narrowed &= Q(session__workflow=find_workflow(actor, workflow))
    if states := [_state(name) for text in wanted.state for name in text.split(",") if name.strip()]:
        narrowed &= Q(state__in=states)
    if wanted.session:
        narrowed &= Q(session=wanted.session)
    if since := given_moment(wanted.since, "Since"):
        narrowed &= Q(at__gte=since)
    if until := given_moment(wanted.until, "Until", end_of_day=True):
        narrowed &= Q(at__lte=until)
    return narrowed


def _state(typed: str) -> CallState:
    name = "_".join(typed.lower().replace("-", " ").split())
    if name not in list(CallState) and name not in _SYNONYMS:
        raise Invalid(f"A call has no state {name!r:.60}.{suggest(name, map(str, CallState))}")
    return _SYNONYMS.get(name) or CallState(name)


def _plain(amount: Decimal | None) -> Decimal | None:
    """Without the zeros that the column pads it with."""
    return amount if amount is None else Decimal(money(amount.normalize()).replace(",", ""))


def _records(keys: list[tuple[UUID, int]]) -> dict[Any, Checkpoint]:
    sessions = Session.objects.only("root", "workflow", "erased_at")
    steps = Checkpoint.objects.filter(pk__in=keys).prefetch_related(Prefetch("session", sessions))
    return {step.pk: step for step in steps} if keys else {}


def _details(rows: list[EffectCall]) -> Iterator[CallDetail | None]:
    records = _records([row.pk for row in rows])
    readers = readers_of(load_labels({step.session for step in records.values()}))
    texts: dict[UUID, list[str | None]] = defaultdict(list)
    for step in records.values():
        texts[step.session_id] += [step.approved or step.arguments, step.result]
    for session, reader in readers.items():
        reader.preload(texts[session])
    for row in rows:
        yield _detail(row, records[row.pk], readers[row.session_id]) if row.pk in records else None


def _detail(row: EffectCall, step: Checkpoint, reader: Reader) -> CallDetail:
    labels = reader.mask(step.session.labelled)
    try:
        arguments = reader.previewing().value(step.approved or step.arguments)
    except Corrupt:
        arguments = None
    said, call = sentence(step.name, arguments, list(labels.values())), reader.call(step)
    return CallDetail(
        session=row.session_id,
        step=row.position,
        workflow=step.session.workflow_id,
        labels=labels,
        name=row.name,
        state=CallState(row.state),
        at=row.at,
        summary=str(said),
        arguments=call.arguments,
        edited=step.approved is not None,
        result=call.result if row.state in (CallState.DONE, CallState.UNDONE) else None,
        amount=_plain(said.amount),
        currency=said.currency,
        approved_by=row.approved_by,
        rejected_by=row.rejected_by or None,
        erased=step.session.erased_at is not None,
        subject=said.subject,
    )
