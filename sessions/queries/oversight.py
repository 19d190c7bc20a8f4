"""Whether the oversight is working: figures for each effect and rule."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from controlplane.contract.rules.rule import Mode, Then, parse
from controlplane.contract.words import Role
from sessions.actors import Actor
from sessions.measures import oversight as measured
from sessions.models import Rule
from sessions.queries.rules import find_rule, visible_rules
from sessions.queries.shape import Shape
from sessions.search import index
from sessions.text.moments import parse_moment

PERIOD = "30d"


class Figures(Shape):
    """Each is a number of calls, but for the times."""

    calls: int = 0
    refused: int = 0
    """By a rule, with nobody asked."""
    asked: int = 0
    """The sum of the next five."""
    unchanged: int = 0
    edited: int = 0
    rejected: int = 0
    waiting: int = 0
    unanswered: int = 0
    """The approval expired, or its session no longer needed it."""
    median_seconds_to_decide: float | None = None
    p95_seconds_to_decide: float | None = None
    to_review: int = 0
    reviewed: int = 0
    wrong: int = 0
    """Of those reviewed."""

    @property
    def decided(self) -> int:
        return self.unchanged + self.edited + self.rejected

    @property
    def shares(self) -> dict[str, tuple[int, int]]:
        """Each count, with what it is a share of."""
        wholes = {"refused": self.calls, "asked": self.calls, "wrong": self.reviewed}
        wholes |= dict.fromkeys(("unchanged", "edited", "rejected"), self.decided)
        return {name: (getattr(self, name), of) for name, of in wholes.items()}


class EffectFigures(Figures):
    effect: str


class RuleFigures(Figures):
    """Of the calls that the rule applied to, in the mode that it has now."""

    rule: int
    name: str
    effect: str
    then: Then
    mode: Mode


class Oversight(Shape):
    since: datetime
    effects: list[EffectFigures]
    rules: list[RuleFigures]
    incomplete: bool
    """The index of calls is still being built, so some calls that ran unasked are missing."""


def teams_seen(actor: Actor) -> list[str] | None:
    """None if nothing is hidden."""
    actor.require(Role.VIEWER)
    return None if actor.teams is None else sorted(actor.teams_with(Role.VIEWER))


def oversight(actor: Actor, since: str = PERIOD) -> Oversight:
    found = of_effects(actor, since)
    found.rules = of_rules(actor, found.since)
    return found


def start_of(since: str) -> datetime:
    return parse_moment(since.strip() or PERIOD, "Since")


def of_effects(actor: Actor, since: str) -> Oversight:
    """Without the rules."""
    teams, start = teams_seen(actor), start_of(since)
    incomplete, counted = index.catch_up(), measured.by_effect(start, teams)
    effects = [EffectFigures(effect=name, **counted[name]) for name in sorted(counted)]
    return Oversight(since=start, effects=effects, rules=[], incomplete=incomplete)


def of_rules(actor: Actor, since: datetime) -> list[RuleFigures]:
    return _figures(actor, visible_rules(actor).filter(removed=False).order_by("id"), since)


def rule_figures(actor: Actor, id: int) -> RuleFigures:
    return _figures(actor, [find_rule(actor, id)], start_of(PERIOD))[0]


def _figures(actor: Actor, rows: Iterable[Rule], since: datetime) -> list[RuleFigures]:
    rules = {row.id: parse(row.data) for row in rows}
    counted: dict[int, Any] = measured.by_rule(
        since, teams_seen(actor), {id: rule.live for id, rule in rules.items()}
    )
    return [
        RuleFigures(rule=id, name=r.name, effect=r.effect, then=r.then, mode=r.mode, **counted.get(id, {}))
        for id, r in rules.items()
    ]
