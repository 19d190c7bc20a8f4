"""What rules have said of calls."""

from datetime import timedelta
from uuid import UUID

from django.db.models import Count, Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from controlplane.contract.rules.approvals import shown_in
from sessions.actors import Actor
from sessions.models import AskedCall, Pause, RuleVersion, Verdict
from sessions.queries.backtest import a_day
from sessions.queries.effect_calls import CallDetail, Wanted, find_calls
from sessions.queries.rules import VersionDetail, find_rule, version_detail, visible_rules
from sessions.queries.scope import about_visible, visible_workflows
from sessions.queries.shape import Shape
from sessions.rules import sheets

_DAYS = 30
_LOOKED_UP = 10_000  # Fewer calls are found sooner one by one. Given a period, PostgreSQL reads all of it.


class RuleRecord(Shape):
    """Of a rule's latest version, in the last 30 days."""

    calls: int
    """How many it applied to."""
    unclear: int
    """How many of those it could not judge."""
    sums: list[str]
    """Of their amounts, for each currency. Masked amounts are left out."""
    questions: int
    """How many approvals it asked for. In shadow mode, how many more there would have been, or fewer."""
    questions_a_day: float
    examples: list[CallDetail]
    """The latest of these calls."""


class Said(Shape):
    rule: int
    version: VersionDetail
    then: str


def record_of(actor: Actor, id: int, *, most: int = 10) -> RuleRecord:
    """What it did to live traffic or, in shadow mode, would have done."""
    rule, now = find_rule(actor, id), timezone.now()
    earliest = now - timedelta(days=_DAYS)
    since = max(rule.versions.get(number=rule.version).at, earliest)
    recent = rule.verdicts.filter(version=rule.version, at__gte=earliest)
    verdicts = recent.filter(about_visible(actor))
    counts = verdicts.aggregate(
        calls=Count("*"), unclear=Count("id", filter=Q(unclear=True)), asked=Count("id", filter=Q(then="ask"))
    )
    questions = counts["asked"] if rule.live else _more_questions(actor, verdicts)
    calls = find_calls(actor, Wanted()).judged(recent)
    latest = calls.since(earliest)
    return RuleRecord(
        calls=counts["calls"],
        unclear=counts["unclear"],
        sums=(calls if counts["calls"] < _LOOKED_UP else latest).sums(),
        questions=questions,
        questions_a_day=a_day(questions, (now - since).total_seconds()),
        examples=latest.listing[:most],
    )


def _more_questions(actor: Actor, shadowed: QuerySet[Verdict]) -> int:
    """As a backtest counts them."""
    asked = Exists(AskedCall.objects.filter(session=OuterRef("session"), key=OuterRef("key")))
    allowed = shadowed.filter(asked, then="allow").values_list("session__workflow", "effect")
    waivable = sheets.waivable(visible_workflows(actor).only("effects"))
    spared = sum(n for workflow, effect, n in allowed.annotate(Count("id")) if (workflow, effect) in waivable)
    return int(shadowed.filter(~asked, then="ask").count() - spared)


def asking(actor: Actor, pause: Pause) -> list[Said]:
    """The rules that an approval shows, each as it was when it asked."""
    return _said(actor, dict.fromkeys(shown_in(pause.details), "ask"))


def said_of(actor: Actor, session: UUID, key: str) -> list[Said]:
    verdicts = Verdict.objects.filter(about_visible(actor), session=session, key=key)
    return _said(actor, {(one.rule_id, one.version): one.then for one in verdicts})


def _said(actor: Actor, thens: dict[tuple[int, int], str]) -> list[Said]:
    if not thens:
        return []
    rows = RuleVersion.objects.filter(rule__in=visible_rules(actor).filter(id__in={id for id, _ in thens}))
    sensitive = sheets.sensitive_fields()
    return [
        Said(rule=row.rule_id, version=version_detail(row, sensitive), then=thens[row.pk])
        for row in rows.order_by("rule", "number")
        if row.pk in thens and actor.sees(row.data.get("team", ""))
    ]
