"""Finding sessions, acting on several, and starting one."""

from datetime import time
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils import timezone

from controlplane.contract.words import Role, State
from controlplane.dashboard.access import Request, may, refusals, requires
from controlplane.dashboard.forms import DateField, Form, NoteField, TextField, on_day, once, owner_choices
from controlplane.dashboard.frame import Nav
from controlplane.dashboard.paging import paginate
from controlplane.dashboard.schema_form import SchemaForm
from sessions.actions import bulk as bulk_actions
from sessions.actions.start import start
from sessions.queries.jobs import by_reason
from sessions.queries.people import default_owner, everybodys_name
from sessions.queries.session_lists import NEWEST_FIRST, SORTS, Wanted, counted_table
from sessions.queries.workflows import find_workflow, workflow_names, workflows
from sessions.text.wording import words

_STATES = sorted(State, key=lambda state: state != State.PAUSED)
DONE = {
    "pause": "Paused",
    "resume": "Resumed",
    "retry": "Retried",
    "reassign": "Reassigned",
    "cancel": "Cancelled",
}


class Filters(Form):
    q = TextField(
        label="Search",
        required=False,
        widget=forms.SearchInput({"placeholder": "Order, customer, key or id"}),
    )
    workflow = TextField(required=False, widget=forms.Select)
    owner = TextField(required=False, widget=forms.Select)
    children = forms.ChoiceField(required=False, choices=[("", "Shown"), ("hidden", "Hidden")])
    since = DateField("From")
    until = DateField("To")
    state = TextField(required=False, widget=forms.HiddenInput)
    sort = TextField(required=False, widget=forms.HiddenInput)
    incident = forms.IntegerField(required=False, widget=forms.HiddenInput)
    parent = forms.UUIDField(required=False, widget=forms.HiddenInput)
    ended = forms.DateField(required=False, widget=forms.HiddenInput, input_formats=["%Y-%m-%d"])
    stalled = forms.BooleanField(required=False, widget=forms.HiddenInput)

    def __init__(self, request: Request) -> None:
        super().__init__(request.GET)
        named = [(name, words(name)) for name in workflow_names(request.actor)]
        people = [(name, name) for name in everybodys_name(request.actor)]
        self.fields["workflow"].widget.choices = [("", "Any"), *named]
        self.fields["owner"].widget.choices = [("", "Any"), *people]

    def wanted(self) -> Wanted:
        given = self.cleaned_data
        return Wanted(
            state=[given["state"]],
            search=given["q"],
            without_children=bool(given["children"]),
            since=on_day(given["since"], time.min),
            until=on_day(given["until"], time.max),
            ended_since=on_day(given["ended"], time.min),
            **{name: given[name] for name in ("workflow", "owner", "incident", "parent", "stalled")},
        )


class Bulk(Form):
    action = forms.ChoiceField(choices=list(DONE.items()))
    owner = forms.ChoiceField(label="New owner", required=False)
    note = NoteField()
    needs_ticks = True

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.offer("owner", [("", "—"), *owner_choices()])

    def clean(self) -> None:
        if self.cleaned_data.get("action") == "reassign":
            for name, advice in (("owner", "Choose who takes them."), ("note", "Tell the new owner why.")):
                if self.cleaned_data.get(name) == "":
                    self.add_error(name, advice)
        if self.needs_ticks and not self.data.get("session"):
            self.add_error(None, "Tick at least one session first.")


@requires(Role.VIEWER, post=Role.OPERATOR)
def sessions(request: Request) -> HttpResponse:
    sent = request.POST if request.method == "POST" else None
    bulk = Bulk(sent, auto_id="bulk-%s") if may(request, Role.OPERATOR) else None
    if bulk and bulk.is_valid():
        _apply_to_each(request, bulk.cleaned_data)
        return redirect(request.get_full_path())
    filters, sort = Filters(request), request.GET.get("sort", "")
    sort = sort if sort.removeprefix("-") in SORTS else NEWEST_FIRST
    page, counts = paginate(request, []), dict.fromkeys(State, 0)
    if filters.is_valid():
        with refusals(filters):
            table, counts = counted_table(request.actor, filters.wanted(), sort)
            page = paginate(request, table)
    context = {
        "filters": filters,
        "filtered": any(value for name, value in request.GET.items() if name != "sort"),
        "states": [(state, counts[state]) for state in _STATES],
        "page": page,
        "sort": sort,
        "bulk": bulk,
        "selected": request.POST.getlist("session"),
    }
    return render(request, "sessions/list.html", context, status=422 if bulk and bulk.errors else 200)


def _apply_to_each(request: Request, given: dict[str, Any]) -> None:
    action, chosen = given["action"], request.POST.getlist("session")
    owner = given["owner"] if action == "reassign" else ""
    outcome = bulk_actions.apply(request.actor, action, chosen, owner=owner, note=given["note"])
    tell_outcome(request, action, outcome.changed, by_reason((outcome.refused | outcome.unchanged).values()))


def tell_outcome(request: Request, action: str, changed: int, unchanged: dict[str, int]) -> None:
    if changed:
        messages.success(request, f"{DONE[action]} {changed:,} session{'s' * (changed > 1)}.")
    for reason, count in unchanged.items():
        messages.warning(request, f"{count:,} left unchanged. {reason}")


@requires(Role.OPERATOR)
def start_session(request: Request) -> HttpResponse:
    if not (name := request.GET.get("workflow")):
        return render(request, "sessions/start.html", {"workflows": workflows(request.actor)})
    workflow = find_workflow(request.actor, name)
    schema = {"type": "object", **workflow.schema}
    form = SchemaForm(request.POST if request.method == "POST" else None, schema, label="Input")
    owners = [("", f"The default: {default_owner(request.actor, workflow)}"), *owner_choices(workflow.team)]
    form.fields["owner"] = forms.ChoiceField(required=False, choices=owners)
    form.fields["key"] = TextField(
        label="Key (optional)",
        required=False,
        help_text="Starting again with the same key gives the same session.",
    )
    form.fields["at"] = forms.DateTimeField(
        label="Start later (optional)",
        required=False,
        widget=forms.DateTimeInput({"type": "datetime-local"}),
        help_text=f"In your time zone, {timezone.get_current_timezone_name()}.",
    )
    if form.is_valid():
        with refusals(form):
            key, owner = form.cleaned_data["key"] or None, form.cleaned_data["owner"]
            session, new = start(
                request.actor,
                workflow.name,
                form.value,
                key=key,
                owner=owner,
                at=form.cleaned_data["at"],
                once=once(request),
            )
            known = key and not new
            done = "It will start at that time." if session.start_at and session.wake_at else "Started."
            messages.success(request, "A session with that key exists already: this one." if known else done)
            return redirect("session", session.id)
    context = {"workflow": workflow, "form": form}
    return render(request, "sessions/start.html", context, status=422 if form.errors else 200)


urlpatterns = [
    path("sessions/", sessions, name="sessions"),
    path("sessions/new/", start_session, name="start"),
]
nav = [Nav("Sessions", "sessions", 20, "list")]
