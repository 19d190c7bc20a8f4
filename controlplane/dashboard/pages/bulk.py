"""Acting on all the sessions that match the list's filters, and the progress of long actions."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils import timezone

from controlplane.contract.errors import Invalid
from controlplane.contract.words import Role
from controlplane.dashboard.access import Request, refusals, requires
from controlplane.dashboard.frame import Panel
from controlplane.dashboard.pages.sessions import DONE, Bulk, Filters, tell_outcome
from sessions.actions.bulk import apply_to_matching
from sessions.queries.jobs import own_jobs
from sessions.queries.session_lists import count_matching

_DOING = {
    "pause": "Pausing",
    "resume": "Resuming",
    "retry": "Retrying",
    "reassign": "Reassigning",
    "cancel": "Cancelling",
    "hand_over": "Handing over",
    "rollback": "Stopping for a rollback",
}
_SAID = {"q": "Search", "since": "From", "until": "To", "ended": "Ended since"}


class AllThatMatch(Bulk):
    as_of = forms.DateTimeField(widget=forms.HiddenInput)
    needs_ticks = False


@requires(Role.OPERATOR)
def all_that_match(request: Request) -> HttpResponse:
    """It is not live, so the buttons' count holds no session that began after the page was opened."""
    filters = Filters(request)
    if not filters.is_valid():
        raise Invalid("One of the filters in this address cannot be read. Choose them again in the list.")
    form = AllThatMatch(
        request.POST or None, initial={"as_of": timezone.now().isoformat()}, auto_id="bulk-%s"
    )
    back = f"{reverse('sessions')}?{request.GET.urlencode()}"
    if form.is_valid():
        given = form.cleaned_data
        with refusals(form):
            progress = apply_to_matching(
                request.actor,
                given["action"],
                filters.wanted(),
                as_of=given["as_of"],
                owner=given["owner"] if given["action"] == "reassign" else "",
                note=given["note"],
            )
            if progress.ended:
                tell_outcome(request, progress.action, progress.changed, progress.unchanged)
            else:
                messages.info(request, "This takes a while, and goes on if you leave the page.")
            return redirect(back)
    as_of = getattr(form, "cleaned_data", {}).get("as_of") or timezone.now()
    context = {
        "bulk": form,
        **count_matching(request.actor, filters.wanted(), as_of),
        "filters": [
            (_SAID.get(name, name.capitalize()), value)
            for name, value in filters.cleaned_data.items()
            if value and name != "sort"
        ],
        "back": back,
    }
    return render(request, "sessions/all_that_match.html", context, status=422 if form.errors else 200)


def _under_way(request: Request, _: Any) -> dict[str, Any] | None:
    jobs = [(job, _DOING[job.action], DONE.get(job.action)) for job in own_jobs(request.actor)]
    return {"jobs": jobs} if jobs else None


urlpatterns = [path("sessions/all/", all_that_match, name="all_that_match")]
panels = [Panel("banner", "sessions/jobs.html", _under_way)]
