"""The four measures, and the rows behind each number."""

from datetime import datetime, time, timedelta
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.urls import path
from django.utils import timezone

from controlplane import config
from controlplane.contract.words import Reason, Role
from controlplane.dashboard import figures
from controlplane.dashboard.access import Request, refusals, requires
from controlplane.dashboard.forms import DateField, Form
from controlplane.dashboard.frame import Nav
from controlplane.dashboard.paging import Page, whole_number
from controlplane.web.downloads import download
from sessions.actions.exports import note_export
from sessions.actors import Actor
from sessions.measures import behind
from sessions.measures.resumes import MEASURES
from sessions.measures.scope import CAUSES, INTERRUPTIONS, PAUSES, Scope
from sessions.queries import metrics as queries
from sessions.queries.people import everybodys_name
from sessions.queries.workflows import workflow_names
from sessions.text.wording import words

PERIODS = {
    "hour": "Last hour",
    "1": "Last 24 hours",
    "7": "Last 7 days",
    "30": "Last 30 days",
    "90": "Last 90 days",
    "all": "All time",
}
GROUPS = ("workflow", "owner", "cause", "time")
MEANINGS = (
    "Went on from its checkpoints, with no effect doubled or in doubt.",
    "The last promise to the customer could still be read, unchanged.",
    "Resumed under the owner that it had when it was interrupted.",
    "Reached its end, without a rollback.",
)
TITLES = MEASURES | {
    "interrupted": "Interrupted sessions",
    "went_on": "Sessions that went on",
    "not_resumed": "Neither resumed nor repaired",
    "not_preserved": "Checkpoint not preserved",
    "no_promise": "No promise made",
    "not_same_owner": "Not resumed under the same owner",
    "not_completed": "Not completed",
    "hit_later": "Sessions that met this cause after another",
    "acknowledged": "Acknowledged pauses",
    "deploys": "Clean deploys",
}
_CAUSES = {
    "First interrupted by": INTERRUPTIONS,
    "Paused for (no interruption)": [c for c in CAUSES if c not in INTERRUPTIONS and c != Reason.OPERATOR],
}
_ROWS = 50


class Filters(Form):
    days = forms.ChoiceField(label="Period", required=False, choices=[*PERIODS.items(), ("dates", "Dates…")])
    first = DateField("From")
    last = DateField("To")
    workflow = forms.ChoiceField(required=False)
    owner = forms.ChoiceField(required=False)
    cause = forms.ChoiceField(
        required=False,
        choices=[
            ("", "All"),
            *((group, [(c, words(c)) for c in causes]) for group, causes in _CAUSES.items()),
        ],
    )

    def __init__(self, actor: Actor, given: dict[str, Any]) -> None:
        super().__init__(given)
        self.actor = actor
        self.offer("workflow", [("", "All"), *((name, name) for name in workflow_names(actor))])
        self.offer("owner", [("", "All"), *((name, name) for name in everybodys_name(actor))])

    def scope(self) -> Scope:
        given, now = self.cleaned_data, timezone.localtime()
        since = now - timedelta(days=int(given["days"])) if given["days"].isdecimal() else None
        until = None
        if given["days"] == "hour":
            since = now - timedelta(hours=1)
        if given["days"] == "dates":
            since = given["first"] and datetime.combine(given["first"], time(), now.tzinfo)
            until = given["last"] and datetime.combine(given["last"] + timedelta(days=1), time(), now.tzinfo)
        scope = queries.checked_scope(
            self.actor, since, until, given["workflow"], given["owner"], given["cause"]
        )
        back = urlencode({name: value for name in (*self.fields, "by") if (value := self.data.get(name))})
        return figures.Filtered(**vars(scope) | {"offset": now.utcoffset() or timedelta()}, back=back)


@requires(Role.VIEWER)
def metrics(request: Request) -> HttpResponse:
    period = "hour" if config.demo_folder() else "7"  # by day, the demo's charts would be one dot
    filters = Filters(request.actor, {"days": period, **request.GET.dict()})
    by = request.GET["by"] if request.GET.get("by") in GROUPS else GROUPS[0]
    context = {"filters": filters, "by": by, "groups": GROUPS}
    if filters.is_valid():
        with refusals(filters):
            context |= _measured(request.actor, filters.scope(), by)
    return render(request, "metrics/metrics.html", context)


def _measured(actor: Actor, scope: Scope, by: str) -> dict[str, Any]:
    recovery, answers = queries.recovery(actor, scope, by), queries.answers(actor, scope, by)
    apart = queries.counted_apart(actor, scope)
    interrupts, pauses = scope.cause in (None, *INTERRUPTIONS), scope.cause in (None, *PAUSES)
    total, link = recovery.total, figures.link
    *four, repaired, to_resume = figures.of_resumes(scope, total)
    misses = [
        (
            total.interrupted - getattr(total, name) - (total.repaired if name == "resumed" else 0),
            link(scope, miss),
        )
        for name, miss in figures.MISSES.items()
    ]
    return {
        "scope": scope,
        "total": total,
        "interrupts": interrupts,
        "pauses": pauses,
        "interrupted": link(scope, "interrupted"),
        "later": (queries.hit_later(actor, scope), link(scope, "hit_later")),
        "query": figures.query(scope, "interrupted"),
        "measures": list(zip(four, MEANINGS, misses, strict=True)) if interrupts else [],
        "repaired": repaired,
        "no_promise": link(scope, "no_promise"),
        "speeds": [to_resume] * interrupts + figures.of_responses(scope, answers.total)[1:] * pauses,
        "apart": [(TITLES.get(n) or words(n), count, link(scope, n)) for n, count in vars(apart).items()],
        "charts": figures.charts(scope, recovery, answers),
        "recovery": [(n, figures.of_resumes(s, t)) for n, s, t in figures.groups(scope, recovery, by)],
        "answers": [(n, figures.of_responses(s, t)) for n, s, t in figures.groups(scope, answers, by)],
    }


def _asked_for(request: Request) -> tuple[Scope, str]:
    terms = (request.GET.get(name, "") for name in ("since", "until", "workflow", "owner", "cause"))
    return queries.typed_scope(request.actor, *terms), request.GET.get("count", "interrupted")


@requires(Role.VIEWER)
def metric_rows(request: Request) -> HttpResponse:
    scope, count = _asked_for(request)
    number = whole_number(request.GET.get("page"), 1)
    rows = list(
        queries.rows_behind(request.actor, scope, count, limit=_ROWS + 1, offset=(number - 1) * _ROWS)
    )
    sessions = queries.sessions_behind(request.actor, rows)
    filters = {"workflow": scope.workflow, "owner": scope.owner, "cause": scope.cause}
    context = {
        "back": request.GET.get("back") or urlencode({name: text for name, text in filters.items() if text}),
        "title": TITLES.get(count) or words(count),
        "kind": behind.COUNTS[count].__name__,
        "scope": scope,
        "query": figures.query(scope, count),
        "page": Page([(row, sessions.get(row.session)) for row in rows[:_ROWS]], number, len(rows) > _ROWS),
    }
    return render(request, "metrics/rows.html", context)


@requires(Role.VIEWER)
def metric_export(request: Request) -> HttpResponseBase:
    scope, count = _asked_for(request)
    lines = queries.csv_behind(request.actor, scope, count)
    note_export(request.actor, "metrics", count=count)
    return download(request, lines, f"{count}.csv", behind.CSV)


urlpatterns = [
    path("metrics/resumes/", metrics, name="metrics"),
    path("metrics/resumes/rows/", metric_rows, name="metric_rows"),
    path("metrics/resumes/export/", metric_export, name="metric_export"),
]
nav = [Nav("Metrics", "metrics", 40, "chart")]
