"""One search for sessions and effects: the page of results, and what the box in the menu suggests."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from controlplane.contract.words import Role
from controlplane.dashboard.access import Request, requires
from controlplane.dashboard.frame import gathered
from controlplane.dashboard.templatetags.dashboard import can
from sessions.queries import effect_calls, session_lists
from sessions.search.words import gist, words_in

_SUGGESTED = 5
_SHOWN = 15


@requires(Role.VIEWER)
def search(request: Request) -> HttpResponse:
    text, suggesting = request.GET.get("q", "").strip(), "suggest" in request.GET
    context: dict[str, Any] = {"q": text}
    if text:
        most = _SUGGESTED if suggesting else _SHOWN
        calls = effect_calls.find_calls(request.actor, effect_calls.Wanted(search=text))
        sessions = session_lists.session_table(request.actor, session_lists.Wanted(search=text))
        named = [link for link in gathered("nav") if link.label.lower().startswith(text.lower())]
        context |= {
            "sessions": sessions[:most],
            "calls": _named_first(text, calls.latest(most)),
            "unread": calls.unread,
            "pages": [link for link in named if can(request, link.role)],
        }
    return render(request, "search/suggestions.html" if suggesting else "search/page.html", context)


def _named_first(text: str, calls: list[effect_calls.CallDetail]) -> list[effect_calls.CallDetail]:
    """A mail about a refund matches "refund" too, but the refund is what was asked for."""
    sought = tuple(words_in(gist(text)))
    return sorted(calls, key=lambda call: not any(word.startswith(sought) for word in words_in(call.name)))


urlpatterns = [path("search/", search, name="search")]
