"""Rules, their versions, and how much of their limits is used."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Any

from django.db.models import Count, F, QuerySet, Sum
from django.db.models.functions import Now

from controlplane.contract.errors import Invalid, NotFound
from controlplane.contract.rules import wording
from controlplane.contract.rules.comparing import MISSING, Fields
from controlplane.contract.rules.fitting import Fit
from controlplane.contract.rules.rule import Condition, Limit, Mode, Then, parse
from controlplane.contract.rules.rule import Rule as Written
from controlplane.contract.values import Corrupt, clean
from controlplane.contract.words import MASK, Role
from sessions.actors import Actor
from sessions.models import Checkpoint, Counted, Rule, RuleVersion, Team, Workflow
from sessions.privacy.reader import Reader
from sessions.queries.listing import Listing
from sessions.queries.scope import about_visible, hidden_workflows, in_teams, visible_workflows
from sessions.queries.shape import Shape
from sessions.rules import sheets


class RuleAsWritten(Shape):
    name: str
    effect: str
    workflow: str | None
    team: str | None
    when: list[Condition]
    """The values that it looks for in sensitive fields are masked."""
    limit: Limit | None
    then: Then
    sample: float | None
    approvers: int
    starter_may_approve: bool
    approved_by: str | None
    mode: Mode
    sentence: str
    version: int
    changed_by: str
    changed_at: datetime


class RuleDetail(RuleAsWritten):
    id: int
    removed: bool
    warnings: list[str]
    """Where it does not fit the code that is registered now."""


class VersionDetail(RuleAsWritten):
    change: str
    """added, changed, made_live, reverted or removed."""


class Total(Shape):
    per: str | None
    """The value of the limit's `per`. It is masked if it is sensitive, and null if it is erased."""
    used: float | None
    """Null if the field that it adds up is masked."""
    calls: int


class Usage(Shape):
    limit: Limit
    count: int
    """How many totals there are."""
    totals: list[Total]
    """The fullest first."""


@dataclass(frozen=True)
class Code:
    """What there is for a rule to name."""

    _sheets: list[Workflow]
    teams: list[str]

    @property
    def workflows(self) -> list[str]:
        return [sheet.name for sheet in self._sheets if sheet.effects]

    @property
    def effects(self) -> list[dict[str, Any]]:
        return [effect for sheet in self._sheets for effect in sheet.effects if "name" in effect]

    def fit(self, rule: Written) -> Fit:
        return sheets.fit_of(rule, self._sheets)


def code_of(actor: Actor) -> Code:
    actor.require(Role.VIEWER)
    workflows = list(visible_workflows(actor).only("team", "effects").order_by("name"))
    teams = {*Team.objects.filter(in_teams(actor, "name")).values_list("name", flat=True)}
    return Code(workflows, sorted(teams | {one.team for one in workflows if one.team}))


def visible_rules(actor: Actor) -> QuerySet[Rule]:
    actor.require(Role.VIEWER)
    return Rule.objects.filter(in_teams(actor)).exclude(team="", workflow__in=hidden_workflows(actor))


def any_rule(actor: Actor) -> bool:
    return visible_rules(actor).filter(removed=False).exists()


def find_rule(actor: Actor, id: int) -> Rule:
    if found := visible_rules(actor).filter(id=id).first():
        return found
    raise NotFound(f"There is no rule {id}.")


def rule_listing(actor: Actor, *, effect: str = "", removed: bool = False) -> Listing[RuleDetail]:
    """Oldest first. With `effect`, those that name it or `*`."""
    rows = visible_rules(actor).filter(removed=removed).order_by("id")
    rows = rows.filter(effect__in=(clean(effect), "*")) if effect else rows
    return Listing(rows, partial(_details, actor))


def show_rule(actor: Actor, id: int) -> RuleDetail:
    return _details(actor, [find_rule(actor, id)])[0]


def versions(actor: Actor, id: int) -> list[VersionDetail]:
    """Newest first."""
    rows, sensitive = find_rule(actor, id).versions.order_by("-number"), sheets.sensitive_fields()
    return [version_detail(row, sensitive) for row in rows if actor.sees(row.data.get("team", ""))]


def version_detail(row: RuleVersion, sensitive: set[str]) -> VersionDetail:
    return VersionDetail(**_written(row, sensitive), change=row.change)


def usage(actor: Actor, id: int, *, most: int = 50) -> Usage:
    """It counts only the sessions that the actor may see."""
    if (limit := parse(find_rule(actor, id).data).limit) is None:
        raise Invalid("This rule has no limit.")
    counted = Counted.objects.filter(about_visible(actor), rule=id, until__gt=Now())
    buckets = counted.values("bucket").annotate(used=Sum("amount"), calls=Count("*"))
    fullest = list(buckets.order_by("-used", "bucket")[:most])
    shown = counted.filter(bucket__in=[b["bucket"] for b in fullest])
    names, amounts = (_values_of(path, shown) if path else {} for path in (limit.per, limit.sum))
    secret = not sheets.sensitive_fields().isdisjoint((limit.sum or "").casefold().split("."))
    totals = [
        Total(
            per=names.get(b["bucket"]),
            used=None if secret or amounts.get(b["bucket"]) == MASK else b["used"],
            calls=b["calls"],
        )
        for b in fullest
    ]
    return Usage(limit=limit, count=buckets.count(), totals=totals)


def _values_of(path: str, counted: QuerySet[Counted]) -> dict[str, str]:
    """A total keeps no value, so each is read from its latest call."""
    latest = counted.filter(session__erased_at=None).order_by("bucket", "-until").distinct("bucket")
    buckets = {
        (session, key): bucket for bucket, session, key in latest.values_list("bucket", "session", "key")
    }
    near = Checkpoint.objects.filter(session__in={s for s, _ in buckets}, key__in={key for _, key in buckets})
    calls = [
        call
        for call in near.select_related("session").defer("session__input", "session__result")
        if (call.session_id, call.key) in buckets
    ]
    readers, found = Reader.of_each({call.session for call in calls}), {}
    for call in calls:
        try:
            value = Fields(readers[call.session_id].value(call.approved or call.arguments))[path]
        except Corrupt:
            continue
        text = f"{value:g}" if isinstance(value, Decimal) else str(value)
        found[buckets[call.session_id, call.key]] = MASK if value is MISSING else text[:200]
    return found


def _details(actor: Actor, rules: list[Rule]) -> list[RuleDetail]:
    rows = RuleVersion.objects.filter(rule__in=rules, number=F("rule__version")).select_related("rule")
    workflows, sensitive = list(visible_workflows(actor).only("team", "effects")), sheets.sensitive_fields()
    found = []
    for row in rows.order_by("rule"):
        fit = sheets.fit_of(parse(row.data), workflows)
        standing = {"id": row.rule.id, "removed": row.rule.removed, "warnings": fit.errors + fit.warnings}
        found.append(RuleDetail(**_written(row, sensitive) | standing))
    return found


def _written(row: RuleVersion, sensitive: set[str]) -> dict[str, Any]:
    rule = parse(sheets.masked(row.data, sensitive))
    made = {"version": row.number, "changed_by": row.by, "changed_at": row.at}
    return dict(rule) | made | {"sentence": wording.sentence(rule)}
