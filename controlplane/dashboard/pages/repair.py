"""Forking and rolling back, each behind its preview."""

import json
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path

from controlplane.contract.values.cuts import ON_ITS_PAGE, is_cut
from controlplane.contract.words import Reason, Role
from controlplane.dashboard.access import Request, refusals, requires
from controlplane.dashboard.forms import Form, NoteField, TextField, once
from controlplane.dashboard.frame import Panel
from controlplane.dashboard.paging import paginate, whole_number
from controlplane.json_input import parse_json
from sessions.actions.decide import NO_VALUE
from sessions.actions.fork import fork, preview_fork
from sessions.actions.rollback import preview_rollback, rollback
from sessions.lifecycle.corrections import CORRECTABLE
from sessions.privacy.reader import previews
from sessions.queries.conversations import has_conversation
from sessions.queries.scope import find_session
from sessions.queries.sessions import show_session
from sessions.queries.steps import step_at

_LONGEST_PREFILLED = 20_000


class WhyForm(Form):
    note = NoteField("Why", help_text="For the audit trail.")


class ForkForm(WhyForm):
    result = TextField(label="Corrected result, as JSON", required=False, widget=forms.Textarea({"rows": 6}))
    correct = forms.BooleanField(label="Use this result, and do not run the step again", required=False)
    instruction = NoteField("An instruction for the agent")
    model = TextField(label="Another model", required=False, help_text="As provider:name.")


@requires(Role.VIEWER, post=Role.OPERATOR)
def fork_page(request: Request, session_id: UUID) -> HttpResponse:
    shown = show_session(request.actor, session_id)
    session = shown.row
    from_step = whole_number(request.GET.get("from_step"), max(session.steps, 1))
    with previews():
        preview = preview_fork(request.actor, session, from_step)
    found = step_at(request.actor, shown, from_step)
    step = found.row if found else None
    recorded = ""
    if step and step.result and step.kind in CORRECTABLE:
        result = shown.previewed(ON_ITS_PAGE).reader.json(step.result)
        recorded = "" if is_cut(result) else json.dumps(result, indent=2, ensure_ascii=False)
        recorded = (
            recorded.encode(errors="backslashreplace").decode() if len(recorded) < _LONGEST_PREFILLED else ""
        )
    form = ForkForm(request.POST if request.method == "POST" else None, initial={"result": recorded})
    if form.is_valid():
        given = dict(form.cleaned_data)
        correct, typed = given.pop("correct"), given.pop("result")
        with refusals(form):
            if not correct and typed.split() not in ([], recorded.split()):
                form.add_error("correct", "You changed the result. Tick this to use it, or empty the field.")
            else:
                result = parse_json(typed, "The corrected result") if correct else NO_VALUE
                new = fork(request.actor, session.id, from_step, result=result, once=once(request), **given)
                messages.success(request, f"This is the fork. It goes on from step {from_step}.")
                return redirect("session", new.id)
    context = {
        "session": session,
        "preview": preview,
        "step": step,
        "form": form,
        "correctable": step and step.kind in CORRECTABLE,
        "has_agent": has_conversation(request.actor, session),
        "last": session.steps + 1,
    }
    return render(request, "review/fork.html", context)


@requires(Role.VIEWER, post=Role.OPERATOR)
def rollback_page(request: Request, session_id: UUID) -> HttpResponse:
    session = find_session(request.actor, session_id)
    form = WhyForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        with refusals(form):
            rollback(request.actor, session.id, note=form.cleaned_data["note"])
            return redirect("session", session.id)
    with previews():
        preview = preview_rollback(request.actor, session)
    count = sum(effect.fate == "undo" for effect in preview.effects)
    page = paginate(request, preview.effects, 100)
    context = {"session": session, "preview": preview, "page": page, "form": form, "count": count}
    context["by_hand"] = sum(effect.fate == "by_hand" for effect in preview.effects)
    return render(request, "review/rollback.html", context)


urlpatterns = [
    path("sessions/<uuid:session_id>/fork/", fork_page, name="fork"),
    path("sessions/<uuid:session_id>/rollback/", rollback_page, name="rollback"),
]
panels = [
    Panel(
        "pause",
        "review/pause_panel.html",
        lambda request, pause: (
            {"stuck": pause} if pause.reason in (Reason.DRIFT, Reason.STALE) and not pause.closed_at else None
        ),
    )
]
