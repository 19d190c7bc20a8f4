"""The calls that `review` rules drew for a look afterwards."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import Any, Literal, get_args
from uuid import UUID

from django.db.models import Exists, OuterRef, Prefetch, QuerySet
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from audit.models import Event
from controlplane.contract.errors import Invalid, NotFound, suggest
from controlplane.contract.rules.rule import Rule
from controlplane.contract.values import Corrupt, clean
from controlplane.contract.words import Reason, Role, Status
from sessions.actors import Actor
from sessions.models import Checkpoint, Pause, Review, Session, Verdict
from sessions.models.session import load_labels
from sessions.privacy.reader import Reader
from sessions.queries import counts
from sessions.queries.listing import Listing
from sessions.queries.rules import visible_rules
from sessions.queries.scope import in_teams
from sessions.queries.sessions import readers_of
from sessions.queries.shape import Shape
from sessions.queries.workflows import find_workflow
from sessions.rules.drafts import Names, asking_about, names_taken
from sessions.text.calls import Sentence, sentence
from sessions.trail import notes

Finding = Literal["fine", "wrong"]
VERDICTS: tuple[str, ...] = get_args(Finding)
VIEWS = ("waiting", "wrong", "fine", "all")


class DrawnBy(Shape):
    id: int
    name: str
    why: str


class ReviewDetail(Shape):
    id: int
    session: UUID
    step: int
    workflow: str
    team: str | None
    labels: dict[str, str]
    effect: str
    status: Status
    """That of its step."""
    at: datetime
    """When it was sent."""
    summary: str
    """Such as "Refund 129.00 for ORD-5123"."""
    arguments: Any
    """As sent. Masked."""
    result: Any
    promise: str | None
    approved_by: list[str]
    """Empty if it ran unasked."""
    rules: list[DrawnBy]
    verdict: Finding | None
    judged_by: str | None
    judged_at: datetime | None
    note: str
    draft: Rule | None
    """For a call that was found wrong: a rule that would have asked about it. Nothing adds it by itself."""
    erased: bool
    said: SkipJsonSchema[Sentence] = Field(exclude=True, default=Sentence(""))


def visible_reviews(actor: Actor) -> QuerySet[Review]:
    actor.require(Role.VIEWER)
    return Review.objects.filter(in_teams(actor))


def find_review(actor: Actor, id: int) -> Review:
    if found := visible_reviews(actor).filter(id=id).first():
        return found
    raise NotFound(f"There is no review {id}. Its session may have been erased or removed.")


def count_reviews(actor: Actor, verdict: str = "") -> int:
    """Those that wait, or have this verdict. It stops at 1,000."""
    return counts.count(_with_verdict, actor, verdict)


def _with_verdict(actor: Actor, verdict: str) -> QuerySet[Review, Any]:
    return visible_reviews(actor).filter(verdict=verdict).order_by("id").values("id")


def list_reviews(
    actor: Actor, *, show: str = "waiting", effect: str = "", workflow: str = "", rule: int | None = None
) -> Listing[ReviewDetail]:
    """Those that wait come oldest first, and any other list newest first."""
    rows, show = visible_reviews(actor), show.strip().lower()
    if show not in VIEWS:
        raise Invalid(f"Show {', '.join(VIEWS[:-1])} or all, not {show!r:.60}.{suggest(show, VIEWS)}")
    if show != "all":
        rows = rows.filter(verdict="" if show == "waiting" else show)
    if effect := clean(effect).strip():
        rows = rows.filter(effect=effect)
    if workflow := workflow.strip():
        rows = rows.filter(session__workflow=find_workflow(actor, workflow))
    if rule is not None:
        drawn = _drawing(actor).filter(rule=rule, session=OuterRef("session"), key=OuterRef("key"))
        rows = rows.filter(Exists(drawn))
    return Listing(rows.order_by("id" if show == "waiting" else "-id"), partial(_details, actor))


def show_review(actor: Actor, id: int) -> ReviewDetail:
    for found in filter(None, _details(actor, [find_review(actor, id)])):
        return found
    raise NotFound(f"There is no review {id}.")


def sampling_rules(actor: Actor) -> dict[int, str]:
    """The names of the rules that fill the queue, by id."""
    rows = visible_rules(actor).filter(removed=False, live=True, data__then="review").order_by("id")
    return {row.id: row.data["name"] for row in rows}


def _drawing(actor: Actor) -> QuerySet[Verdict]:
    return Verdict.objects.filter(live=True, sampled=True, rule__in=visible_rules(actor))


def _details(actor: Actor, rows: list[Review]) -> Iterator[ReviewDetail | None]:
    near = {"session__in": {row.session_id for row in rows}, "key__in": {row.key for row in rows}}
    sessions = Session.objects.only("root", "workflow", "team", "erased_at")
    found = Checkpoint.objects.filter(**near).prefetch_related(Prefetch("session", sessions))
    steps = {(step.session_id, step.key): step for step in found}
    readers = readers_of(load_labels({step.session for step in steps.values()}))
    rules: dict[tuple[UUID, str], dict[int, DrawnBy]] = defaultdict(dict)
    drawn = _drawing(actor).filter(**near).order_by("rule", "version")
    for session, key, rule, data, why in drawn.values_list("session", "key", "rule", "rule__data", "why"):
        rules[session, key][rule] = DrawnBy(id=rule, name=data["name"], why=why)
    granted = Pause.objects.filter(**near, reason=Reason.APPROVAL, choice="approve").order_by("opened_at")
    approvers = {(s, key): names for s, key, names in granted.values_list("session", "key", "approved_by")}
    written = _notes([row for row in rows if row.verdict], readers)
    taken = names_taken()
    return (
        _detail(
            row,
            steps[call],
            readers[row.session_id],
            taken,
            rules=list(rules[call].values()),
            approved_by=approvers.get(call, []),
            note=written.get(row.id, ""),
        )
        if (call := (row.session_id, row.key)) in steps
        else None  # it has just been pruned
        for row in rows
    )


def _notes(judged: list[Review], readers: dict[UUID, Reader]) -> dict[int, str]:
    events = list(Event.objects.filter(chain__in={row.session_id for row in judged}, action="review.judged"))
    texts = notes.masked(events, readers)
    return {notes.facts_of(event).get("review", 0): texts.get(event.pk, "") for event in events}


def _detail(row: Review, step: Checkpoint, reader: Reader, taken: Names, **more: Any) -> ReviewDetail:
    session, call = step.session, reader.call(step)
    labels = reader.mask(session.labelled)
    source = reader.in_full if row.verdict == "wrong" else reader.previewing()  # a draft needs all of it
    try:
        arguments = source.value(step.approved or step.arguments)
    except Corrupt:
        arguments = None
    said, erased = sentence(step.name, arguments, list(labels.values())), session.erased_at is not None
    return ReviewDetail(
        id=row.id,
        session=session.id,
        step=step.position,
        workflow=session.workflow_id,
        team=session.team or None,
        labels=labels,
        effect=row.effect,
        status=Status(step.status),
        at=row.at,
        summary=str(said),
        said=said,
        arguments=call.arguments,
        result=call.result,
        promise=call.promise,
        verdict=row.verdict or None,  # type: ignore[arg-type]
        judged_by=row.judged_by or None,
        judged_at=row.judged_at,
        draft=asking_about(row.effect, arguments, session.team, taken)
        if row.verdict == "wrong" and not erased
        else None,
        erased=erased,
        **more,
    )
