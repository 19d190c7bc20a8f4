"""Each figure against a count by hand."""

import json
from datetime import timedelta
from pathlib import Path

import pytest
from django.db import connection
from django.db.models import F

import sessions
from sessions.actions import rules
from sessions.actions.control import cancel
from sessions.actions.decide import decide
from sessions.actions.fork import fork
from sessions.actions.retention import erase
from sessions.actions.reviews import judge
from sessions.actors import SYSTEM
from sessions.models import AskedCall, Pause, Review
from sessions.queries.oversight import Figures, oversight
from tests.oversight.conftest import paying
from tests.ownership.team import backdate
from tests.rules.conftest import rule
from tests.rules.workflows import crediting, refunding
from tests.support.api import client_for
from tests.support.cli import run
from tests.support.pages import signed_in, text_of

pytestmark = pytest.mark.long
TIMES = {"median_seconds_to_decide", "p95_seconds_to_decide"}


def counts(figures):
    return {name: count for name in Figures.model_fields.keys() - TIMES if (count := getattr(figures, name))}


def after(minutes, session):
    Pause.objects.filter(id=session.pause.id).update(opened_at=F("opened_at") - timedelta(minutes=minutes))
    return session


def test_each_figure_is_what_a_count_by_hand_gives(desk):
    asking = desk.add(rule("ask", "refund", ("cents", "ge", 1000)))
    refusing = desk.add(rule("refuse", "refund", ("cents", "eq", 13)))
    sampling = desk.add(rule("review", "refund", ("cents", "lt", 1000)))
    shadow = desk.add(rule("refuse", "refund", ("cents", "ge", 3000), mode="shadow", name="Large"))
    unasked = [desk.start(refunding, cents=cents) for cents in (1, 2, 3, 4)]
    for review, verdict in zip(Review.objects.order_by("id"), ("fine", "fine", "wrong"), strict=False):
        judge(SYSTEM, review.id, verdict)
    desk.start(refunding, cents=13)
    after(1, desk.start(refunding, cents=1000)).approve(cents=1000)  # an edit that changes nothing
    edited, rejected, twice = (desk.start(refunding, cents=cents) for cents in (2000, 3000, 4000))
    after(2, edited).approve(cents=1500)
    after(10, rejected).reject()
    rules.change(SYSTEM, asking, rule("ask", "refund", ("cents", "ge", 999)), seen=1)
    after(1, twice).approve()
    after(3, twice).approve()  # the changed rule asks again
    desk.start(refunding, cents=5000)
    cancel(SYSTEM, desk.start(refunding, cents=6000).id)
    paid = desk.start(paying, cents=50)
    for person in (desk.team.lead, desk.team.night):
        decide(person, paid.pause.id, "approve")
    desk.run()
    for origin in (unasked[2], edited, twice, paid):
        fork(SYSTEM, origin.id, 2)
    desk.run()
    erase(SYSTEM, edited.id)

    found = oversight(SYSTEM)
    effects, by_rule = {one.effect: one for one in found.effects}, {one.rule: one for one in found.rules}
    asked = {"asked": 6, "unchanged": 2, "edited": 1, "rejected": 1, "waiting": 1, "unanswered": 1}
    reviewed = {"to_review": 1, "reviewed": 3, "wrong": 1}
    assert counts(effects["refund"]) == {"calls": 11, "refused": 1, **asked, **reviewed}
    assert counts(effects["pay_out"]) == {"calls": 1, "asked": 1, "unchanged": 1}
    assert counts(by_rule[asking]) == {"calls": 6, **asked}
    assert counts(by_rule[refusing]) == {"calls": 1, "refused": 1}
    assert counts(by_rule[sampling]) == {"calls": 5, **reviewed}  # it matched the refused call too
    assert counts(by_rule[shadow]) == {
        "calls": 4, "asked": 4, "unchanged": 1, "rejected": 1, "waiting": 1, "unanswered": 1,
    }  # fmt: skip
    for figures in (effects["refund"], by_rule[asking]):  # 1, 2, 1 + 3 and 10 minutes
        assert 3 * 60 <= figures.median_seconds_to_decide < 4 * 60
        assert 9.1 * 60 <= figures.p95_seconds_to_decide < 10 * 60
    assert by_rule[sampling].median_seconds_to_decide is None
    assert oversight(SYSTEM, "0001-01-01").rules == found.rules

    answer = client_for("viewer", "viewer").get("/oversight").json()
    assert answer["effects"] == [one.model_dump() for one in found.effects]
    assert json.loads(run("oversight", "--json").output)["rules"] == answer["rules"]
    assert "54.5% (6 of 11)  50% (2 of 4)" in run("oversight").output
    page = text_of(signed_in(desk.team.viewer.user).get("/oversight/"))
    assert "54.5% 6 of 11 50% 2 of 4 25% 1 of 4 25% 1 of 4" in page
    assert "33.3% 1 of 3" in page
    page = text_of(signed_in(desk.team.admin.user).get("/oversight/rules/?since=1d"))
    assert "100% 6 of 6 50% 2 of 4 25% 1 of 4 25% 1 of 4" in page

    # An upgrade finds the same in what was stored before, the erased edit included.
    kept = list(AskedCall.objects.order_by("session").values_list("choice", "edited", "seconds"))
    AskedCall.objects.all().delete()
    with connection.cursor() as cursor:
        cursor.execute((Path(sessions.__file__).parent / "sql/0013/so_far.sql").read_text())
    assert list(AskedCall.objects.order_by("session").values_list("choice", "edited", "seconds")) == kept

    backdate(AskedCall.objects.filter(session=paid.id), "at", days=31)
    assert [one.effect for one in oversight(SYSTEM).effects] == ["refund"]
    assert oversight(SYSTEM, "40d").effects[0].calls == 1
    rules.make_live(SYSTEM, shadow)
    assert oversight(SYSTEM).rules[-1].calls == 0


def test_a_fork_counts_only_what_it_sends_itself(desk):
    origin = desk.start(crediting, cents=100)
    origin.approve()
    refused = desk.start(crediting, cents=200)
    refused.reject()
    fork(SYSTEM, refused.id, 2)
    for choice in ("reuse", "repeat"):
        again = fork(SYSTEM, origin.id, 1)
        desk.run()
        while pause := again.pauses.filter(closed_at=None).first():
            others = [one for one in pause.choices if one not in ("reuse", "cancel")]
            decide(SYSTEM, pause.id, choice if choice in pause.choices else others[0])
            desk.run()
    [credit] = oversight(SYSTEM).effects
    assert counts(credit) == {"calls": 3, "asked": 3, "unchanged": 2, "rejected": 1}
