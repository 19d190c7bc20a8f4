"""Whether the oversight is working, and the rules that would spare needless approvals."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from controlplane.contract.words import Role
from controlplane.dashboard.access import Request, requires
from controlplane.dashboard.frame import Nav, Panel
from controlplane.dashboard.rule_words import draft_url, plainly
from sessions.measures.breakdown import percent
from sessions.queries import oversight as queries
from sessions.queries import suggestions as suggesting
from sessions.queries.rules import RuleDetail, any_rule

_PERIODS = {"1d": "24 hours", "7d": "7 days", "30d": "30 days", "90d": "90 days"}
_SHARES = {
    "refused": "Refused",
    "asked": "Asked",
    "unchanged": "Approved unchanged",
    "edited": "Edited",
    "rejected": "Rejected",
    "wrong": "Wrong in review",
}


@requires(Role.VIEWER)
def oversight(request: Request) -> HttpResponse:
    since = request.GET.get("since", queries.PERIOD)
    found = queries.of_effects(request.actor, since)
    context = {
        "found": found,
        "periods": _PERIODS,
        "since": since,
        "effects": list(map(_row, found.effects)),
        "any_rule": any_rule(request.actor),
    }
    return render(request, "oversight/page.html", context)


@requires(Role.VIEWER)
def by_rule(request: Request) -> HttpResponse:
    """The oversight page loads this after itself, since it reads every verdict of the period."""
    since = queries.start_of(request.GET.get("since", ""))
    rows = list(map(_row, queries.of_rules(request.actor, since)))
    return render(request, "oversight/by_rule.html", {"rows": rows, "since": since})


def _row(figures: queries.Figures) -> dict[str, Any]:
    shares = figures.shares.items()
    return {"of": figures} | {
        n: {"count": c, "whole": of, "percent": percent(c, of)} for n, (c, of) in shares
    }


@requires(Role.VIEWER)
def suggestions(request: Request) -> HttpResponse:
    """The oversight page loads this after itself, since a backtest reads every call."""
    context = {
        "suggestions": [
            {
                "of": one,
                "sentence": plainly(one.rule),
                "url": draft_url(one.rule.data()),
                "may_add": request.actor.can(Role.ADMIN, one.rule.team or ""),
            }
            for one in suggesting.suggestions(request.actor)
        ],
        "fewest": suggesting.FEWEST,
        "days": suggesting.SHORTEST.days,
    }
    return render(request, "oversight/suggestions.html", context)


def _of_rule(request: Request, rule: RuleDetail) -> dict[str, Any] | None:
    figures = queries.rule_figures(request.actor, rule.id)
    row = _row(figures)
    return (
        {"of": figures, "shares": {text: row[name] for name, text in _SHARES.items()}}
        if figures.calls
        else None
    )


urlpatterns = [
    path("oversight/", oversight, name="oversight"),
    path("oversight/rules/", by_rule, name="oversight_by_rule"),
    path("oversight/suggestions/", suggestions, name="suggestions"),
]
nav = [Nav("Oversight", "oversight", 42, "check")]
panels = [Panel("rule", "oversight/of_rule.html", _of_rule), Panel("rules", "oversight/pointer.html")]
