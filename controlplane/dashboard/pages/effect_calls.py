"""Everything that agents did to the world, across sessions."""

from datetime import time
from typing import Any

from django import forms
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.urls import path

from controlplane.contract.errors import Invalid
from controlplane.contract.words import Role
from controlplane.dashboard.access import Request, refusals, requires
from controlplane.dashboard.effect_totals import by_effect
from controlplane.dashboard.forms import DateField, Form, TextField, on_day
from controlplane.dashboard.frame import Nav
from controlplane.dashboard.paging import paginate
from controlplane.web.downloads import download
from sessions.actions.export_calls import export_calls
from sessions.actions.exports import FORMATS
from sessions.queries.effect_calls import CallState, Wanted, effect_names, find_calls
from sessions.queries.people import everybodys_name
from sessions.queries.workflows import workflow_names
from sessions.text.wording import words


class Filters(Form):
    q = TextField(
        label="Search", required=False, widget=forms.SearchInput({"placeholder": "Such as: refund 5123"})
    )
    name = TextField(label="Effect", required=False, widget=forms.Select)
    state = TextField(required=False, widget=forms.Select)
    approver = TextField(required=False, widget=forms.Select)
    workflow = TextField(required=False, widget=forms.Select)
    argument = TextField(required=False, widget=forms.TextInput({"placeholder": "name=value"}))
    since = DateField("From")
    until = DateField("To")

    def __init__(self, request: Request) -> None:
        super().__init__(request.GET)
        offered: dict[str, list[str]] = {
            "name": effect_names(request.actor),
            "state": list(CallState),
            "approver": everybodys_name(request.actor),
            "workflow": workflow_names(request.actor),
        }
        for field, names in offered.items():
            # An effect that the code no longer has can still be chosen by its total.
            choices = filter(None, dict.fromkeys([*names, request.GET.get(field, "")]))
            said = str if field == "approver" else words
            self.fields[field].widget.choices = [("", "Any"), *((name, said(name)) for name in choices)]

    def wanted(self) -> Wanted:
        given = self.cleaned_data
        return Wanted(
            search=given["q"],
            state=[given["state"]] if given["state"] else (),
            argument=[given["argument"]] if given["argument"] else (),
            since=on_day(given["since"], time.min),
            until=on_day(given["until"], time.max),
            **{name: given[name] for name in ("name", "approver", "workflow")},
        )


@requires(Role.VIEWER)
def effect_calls(request: Request) -> HttpResponse:
    filters = Filters(request)
    used = [name for name in filters.fields if request.GET.get(name)]
    context: dict[str, Any] = {"filters": filters, "filtered": used, "more": set(used) - {"q"}}
    if filters.is_valid():
        with refusals(filters):
            calls = find_calls(request.actor, filters.wanted())
            totals = by_effect(calls.totals())
            context |= {"page": paginate(request, calls.listing), "totals": totals, "unread": calls.unread}
    return render(request, "effects/calls.html", context)


@requires(Role.VIEWER)
def export(request: Request) -> HttpResponseBase:
    filters = Filters(request)
    if not filters.is_valid():
        raise Invalid("Give each date with the year first, such as 2026-03-31.")
    return download(request, export_calls(request.actor, filters.wanted()), "effects.csv", FORMATS["csv"])


urlpatterns = [
    path("effects/calls/", effect_calls, name="effect_calls"),
    path("effects/calls/export/", export, name="effect_calls_export"),
]
nav = [Nav("Effects", "effect_calls", 25, "bolt")]
