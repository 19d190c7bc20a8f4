"""The review queue, triaged like the inbox."""

from collections import Counter
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from controlplane.contract.errors import Conflict, Forbidden, Invalid, NotFound
from controlplane.contract.validation import MAX_NOTE
from controlplane.contract.words import Role
from controlplane.dashboard import triage, wording
from controlplane.dashboard.access import Request, came_from, local_url, requires
from controlplane.dashboard.frame import Nav
from controlplane.dashboard.paging import paginate, whole_number
from controlplane.dashboard.rule_words import draft_url
from sessions.actions.reviews import judge
from sessions.actors import Actor
from sessions.privacy.reader import previews
from sessions.queries.effect_calls import effect_names
from sessions.queries.reviews import (
    VIEWS,
    ReviewDetail,
    count_reviews,
    list_reviews,
    sampling_rules,
    show_review,
)
from sessions.queries.sessions import show_session

_MOST_TICKED = 200


@requires(Role.VIEWER)
def reviews(request: Request) -> HttpResponse:
    actor, asked = request.actor, request.GET
    show, effect = asked["show"] if asked.get("show") in VIEWS else "waiting", asked.get("effect", "")
    rule = whole_number(asked.get("rule"), 0) or None
    page = paginate(request, list_reviews(actor, show=show, effect=effect, rule=rule))
    back = asked.copy()
    back.pop("item", None)
    context: dict[str, Any] = {
        "show": show,
        "views": VIEWS,
        "waiting": count_reviews(actor),
        "effect": effect,
        "effects": sorted({*effect_names(actor), effect} - {""}),
        "rule": rule,
        "rules": sampling_rules(actor),
        "first_rule_url": draft_url({"then": "review", "sample": 0.1}),
        "page": page,
        "rows": [_row(actor, one) for one in page],
        "here": f"{request.path}?{back.urlencode()}".rstrip("?"),
    }
    if page.rows and triage.draws_pane(request):
        named = next((one for one in page if str(one.id) == asked.get("item")), page.rows[0])
        context |= _facts(request, named) | {"in_pane": True}
    return render(request, "reviews/page.html", context)


def _row(actor: Actor, one: ReviewDetail) -> tuple[ReviewDetail, str, bool]:
    may_tick = not one.verdict and actor.can(Role.OPERATOR, one.team or "")
    return one, wording.beside(one.summary, one.workflow, one.labels), may_tick


@requires(Role.VIEWER, post=Role.OPERATOR)
def review(request: Request, review_id: int) -> HttpResponse:
    note, refusal = "", None
    if request.method == "POST":
        note = request.POST.get("note", "")
        try:
            judge(request.actor, review_id, request.POST.get("verdict", ""), note=note)
        except (Conflict, Invalid) as error:
            refusal = error
    with previews():
        found, in_pane = show_review(request.actor, review_id), triage.in_pane(request)
    if request.method == "POST" and not refusal and (response := _move_on(request, found)):
        return response
    context = _facts(request, found) | {"in_pane": in_pane, "refusal": refusal, "typed": note}
    template = "reviews/item.html" if in_pane else "reviews/one.html"
    return render(request, template, context, status=refusal.status if refusal else 200)


def _move_on(request: Request, found: ReviewDetail) -> HttpResponse | None:
    """A wrong call stays open, since it now offers what to do about it."""
    if found.verdict == "wrong":
        return None if triage.in_pane(request) else redirect(request.get_full_path())
    said = f"You found this fine: {found.summary}."
    if triage.in_pane(request):
        return triage.done(said)
    messages.success(request, said)
    return redirect(local_url(request, request.GET.get("next"), "") or "reviews")


def _facts(request: Request, found: ReviewDetail) -> dict[str, Any]:
    shown = show_session(request.actor, found.session).previewed()
    return {
        "review": found,
        "session": shown.row,
        "input": shown.input,
        "may_judge": request.actor.can(Role.OPERATOR, found.team or ""),
        "longest_note": MAX_NOTE,
        "draft_url": found.draft and draft_url(found.draft.data()),
    }


@requires(Role.OPERATOR)
@require_POST
def judge_ticked(request: Request) -> HttpResponse:
    ids = [whole_number(tick, 0) for tick in request.POST.getlist("ticked")]
    if not 0 < len(ids) <= _MOST_TICKED:
        raise Invalid(f"Tick from 1 to {_MOST_TICKED} calls, then say whether they were fine or wrong.")
    verdict, refusals = request.POST.get("verdict", ""), Counter[str]()
    for id in ids:
        try:
            judge(request.actor, id, verdict, note=request.POST.get("note", ""))
        except (Conflict, Forbidden, NotFound) as refusal:
            refusals[str(refusal)] += 1
    judged = len(ids) - refusals.total()
    said = [f"You found {judged:,} {verdict}."] if judged else []
    sentence = " ".join(said + [f"{count:,} not judged: {why}" for why, count in refusals.items()])
    if triage.in_pane(request):
        return triage.stay(sentence, status=409) if refusals else triage.done(sentence)
    (messages.error if refusals else messages.success)(request, sentence)
    return redirect(came_from(request))


urlpatterns = [
    path("reviews/", reviews, name="reviews"),
    path("reviews/verdicts/", judge_ticked, name="judge_ticked"),
    path("reviews/<int:review_id>/", review, name="review"),
]
nav = [Nav("Reviews", "reviews", 12, "eye", count=count_reviews)]
