"""One session: how it stands, its timeline, each step in full, and what an operator can do to it."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path

from controlplane.contract.errors import Invalid, NotFound
from controlplane.contract.values.cuts import ON_ITS_PAGE
from controlplane.contract.words import Role
from controlplane.dashboard import waiting
from controlplane.dashboard.access import Request, refusals, requires
from controlplane.dashboard.forms import Form, NoteField, once, owner_choices
from controlplane.dashboard.frame import Tab
from controlplane.dashboard.paging import whole_number
from controlplane.dashboard.steps import Step, worded
from controlplane.dashboard.waterfall.rows import Waterfall
from controlplane.dashboard.waterfall.tree import grow
from sessions.actions import control, ownership
from sessions.queries import steps, timeline
from sessions.queries.pauses import pauses_of
from sessions.queries.sessions import SessionRow, ShownSession, relatives, show_session, stall_of

_LISTED = 20
_RESULT, _IN_THE_PANE = 30_000, 20_000  # the room for a value
_DONE = {
    "pause": "Paused. A step in progress finishes first.",
    "resume": "Resumed.",
    "cancel": "Cancelled. What was already done stays done.",
    "reassign": "The session has a new owner.",
    "note": "Your note is on the timeline.",
}


def _apply(request: Request, action: str, session_id: UUID, note: str, owner: str = "") -> None:
    actor = request.actor
    if action == "reassign":
        ownership.reassign(actor, session_id, owner, note=note)
    elif action == "note":
        ownership.add_note(actor, session_id, note, once=once(request))
    else:
        {"pause": control.pause, "resume": control.resume, "cancel": control.cancel}[action](
            actor, session_id, note=note
        )


def _forms(request: Request, session: SessionRow) -> dict[str, Form]:
    posted = request.POST.get("action")
    made = {name: Form(request.POST if name == posted else None, auto_id=f"{name}-%s") for name in _DONE}
    others = [choice for choice in owner_choices(session.team) if choice[0] != session.owner.name]
    made["reassign"].fields["owner"] = forms.ChoiceField(label="New owner", choices=[("", "—"), *others])
    for form in made.values():
        form.fields["note"] = NoteField("Reason (optional)")
    made["reassign"].fields["note"] = NoteField("What they should know", required=True)
    made["note"].fields["note"] = NoteField("Note", required=True)
    return made


@requires(Role.VIEWER, post=Role.OPERATOR)
def session(request: Request, session_id: UUID) -> HttpResponse:
    shown = show_session(request.actor, session_id).previewed()
    found = shown.row
    if position := min(whole_number(request.GET.get("find"), 0), found.steps):
        return redirect(f"{request.path}?to={position + timeline.STEPS // 2}#step-{position}")
    controls = _forms(request, found)
    if request.method == "POST":
        if (action := request.POST.get("action", "")) not in controls:
            raise Invalid("That is not something that can be done to a session.")
        if (form := controls[action]).is_valid():
            with refusals(form):
                _apply(request, action, found.id, **form.cleaned_data)
                messages.success(request, _DONE[action])
                return redirect("session", found.id)
            if action in ("pause", "resume") or found.ended:  # no form is drawn that could show it
                raise Invalid(str(form.non_field_errors()[0]))
    context = {"session": found, "forms": controls, **_overview(request, shown), **_timeline(request, shown)}
    return render(request, "sessions/overview.html", context, status=422 if request.method == "POST" else 200)


def _overview(request: Request, shown: ShownSession) -> dict[str, Any]:
    actor = request.actor
    output = steps.last_output(actor, shown)
    undoing = shown.row.rollback and not shown.row.ended
    return {
        "items": [waiting.item(pause) for pause in pauses_of(actor, shown, by_step=True)[:25]],
        "stall": stall_of(actor, shown.row),
        "progress": undoing and steps.rollback_progress(actor, shown.row),
        "has_children": steps.has_children(actor, shown.row),
        "committed": worded(steps.committed(actor, shown, _LISTED)),
        "unsettled": worded(steps.unsettled(actor, shown, _LISTED)),
        "promised": worded(steps.promised(actor, shown, _LISTED)),
        "output": output and Step(output),
        "relatives": relatives(actor, shown.row),
        "input": shown.input,
        "result": shown.previewed(_RESULT).result,
        "key": shown.key or "",
        "error": shown.error,
        "waiting_for": shown.waiting_for,
    }


def _timeline(request: Request, shown: ShownSession) -> dict[str, Any]:
    given = request.GET
    first, last = whole_number(given.get("from"), 0), whole_number(given.get("to"), 0)
    wanted = timeline.Wanted(first, last, given.get("only", ""), given.get("find", "").strip()[:200])
    stretch = timeline.stretch(request.actor, shown, wanted)
    positions = [step.row.position for step in stretch.steps] or [0]
    moving = [id for id, child in stretch.children.items() if not child.session.row.ended]
    return {
        "wanted": wanted,
        "filters": ("effects", "promises", "trouble"),
        "stretch": stretch,
        "waterfall": Waterfall(grow(shown, stretch)),
        "parts": timeline.outline(request.actor, shown),
        "first_shown": positions[0],
        "last_shown": positions[-1],
        "watched": [shown.row.id, *sorted(moving)[:_LISTED]],
    }


@requires(Role.VIEWER)
def step(request: Request, session_id: UUID, position: int) -> HttpResponse:
    room = _IN_THE_PANE if "pane" in request.GET else ON_ITS_PAGE
    session = show_session(request.actor, session_id).previewed(room)
    if not (found := steps.step_at(request.actor, session, position)):
        raise NotFound(f"This session has no step {position}.")
    shown = Step(found)
    facts = [(one["number"], shown.facts_of(one)) for one in found.row.attempts if one.get("facts")]
    context = {"session": session.row, "step": shown, "facts": facts, "room": room}
    if "pane" in request.GET:
        return render(request, "sessions/inspector.html", context | {"pane": True})
    return render(request, "sessions/step.html", context)


urlpatterns = [
    path("sessions/<uuid:session_id>/", session, name="session"),
    path("sessions/<uuid:session_id>/steps/<int:position>/", step, name="step"),
]
tabs = [Tab("Overview", "session", 0)]
