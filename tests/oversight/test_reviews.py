import json
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest
from django.db import connection

import controlplane as cp
from audit.models import Note
from controlplane.contract.errors import Conflict
from controlplane.contract.words import MASK
from sessions.actions import rules, teams
from sessions.actions.fork import fork
from sessions.actions.retention import erase, prune
from sessions.actions.reviews import judge
from sessions.actors import SYSTEM
from sessions.models import Review, Session
from sessions.queries.reviews import list_reviews, show_review
from sessions.rules.drafts import allowing_up_to, asking_about
from tests.ownership.team import backdate, events
from tests.rules.conftest import rule
from tests.rules.workflows import TROUBLE, Declined, charging, refunding, team_refunding
from tests.support.api import client_for
from tests.support.cli import run
from tests.support.pages import signed_in, text_of

long = pytest.mark.long


def waiting():
    return list_reviews(SYSTEM)[:]


@long
def test_a_call_that_was_sent_is_queued_once_and_blocks_nothing(desk):
    first = desk.add(rule("review"))
    second = desk.add(rule("review", "*", ("cents", "gt", 1000)))
    desk.add(rule("review", "charge", mode="shadow"))
    desk.add(rule("review", "charge", sample=0, name="None"))
    desk.add(rule("refuse", "refund", ("cents", "gt", 9000)))
    desk.add(rule("ask", "refund", ("cents", "eq", 5000)))
    small, large = desk.start(refunding, cents=100), desk.start(refunding, cents=2000)
    assert (small.state, large.state) == ("completed", "completed")
    desk.start(charging, cents=1)
    desk.start(refunding, cents=9001)
    TROUBLE.append(Declined())
    desk.start(refunding, cents=7)
    TROUBLE.append(cp.NotApplied())
    desk.start(refunding, cents=8)
    asked = desk.start(refunding, cents=5000)
    fork(SYSTEM, large.id, 2)
    desk.run()
    assert [(one.session, [r.id for r in one.rules]) for one in waiting()] == [
        (small.id, [first]),
        (large.id, [first, second]),
    ]
    asked.approve(cents=4000)
    assert (waiting()[2].arguments["cents"], waiting()[2].approved_by) == (4000, [SYSTEM.name])
    assert [one.session for one in list_reviews(SYSTEM, rule=second)[:]] == [large.id, asked.id]

    TROUBLE.append(TimeoutError())
    desk.start(charging, cents=3000)  # in doubt, and sent again under its key
    assert [one.effect for one in waiting()].count("charge") == 1


@long
def test_a_row_has_its_sessions_labels_as_masked(desk):
    desk.add(rule("review"))
    session = desk.start(refunding, cents=4900, who="kim@example.com")
    for name, value in {"ticket": "T-1006", "name": "Kim Lee", "mail": "kim@example.com"}.items():
        session.row.labels.create(name=name, value=value)
    page = signed_in(desk.team.viewer.user).get("/reviews/").text
    [(title, beside)] = re.findall(r'class="what"><b>(.*?)</b> <span class="muted">(.*?)<', page)
    assert {title, *beside.split(" · ")} == {"Refund 49.00 for T-1006", "Kim Lee", MASK}


@long
def test_a_verdict_is_given_once_by_an_operator_and_is_audited_and_masked(desk):
    desk.add(rule("review"))
    session = desk.start(refunding, cents=4900, who="kim@example.com")
    viewer, operator = client_for("viewer", "viewer"), client_for("lead")
    [item] = viewer.get("/reviews").json()["items"]
    assert (item["arguments"]["customer"]["id"], item["verdict"], item["draft"]) == (MASK, None, None)
    path = f"/reviews/{item['id']}"
    assert viewer.post(path, {"verdict": "fine"}).status_code == 403
    assert signed_in(desk.team.viewer.user).post(f"{path}/", {"verdict": "fine"}).status_code == 403
    assert operator.post(path, {"verdict": "maybe"}).status_code in (400, 422)
    assert operator.post(f"/reviews/{10**30}", {"verdict": "fine"}).status_code == 404
    assert operator.get("/reviews", show="wrng").status_code in (400, 422)

    judged = operator.post(path, {"verdict": "wrong", "note": "kim@example.com was paid before"}).json()
    assert (judged["verdict"], judged["judged_by"]) == ("wrong", "lead")
    assert judged["note"] == f"{MASK} was paid before"
    assert judged["draft"]["when"] == [{"field": "cents", "op": "ge", "value": 4900}]
    assert viewer.get("/reviews").json()["items"] == []
    assert viewer.get("/reviews", show="wrong").json()["items"] == [judged]
    [event] = events(session, "review.judged")
    assert (event.actor, event.facts["verdict"], event.facts["step"]) == ("lead", "wrong", 1)
    assert (session.state, session.row.rollback) == ("completed", False)

    late = signed_in(desk.team.night.user).post(f"{path}/", {"verdict": "fine", "note": "Looks right"})
    assert late.status_code == 409
    assert "lead has already found this call wrong" in text_of(late)
    assert "You wrote: “Looks right”" in text_of(late)
    assert "kim@" not in late.text

    offered = run("reviews", "show", str(item["id"])).output.splitlines()[-1].partition("controlplane ")[2]
    assert run(*shlex.split(offered)).exit_code == 0
    assert desk.start(refunding, cents=4900).state == "paused"
    assert desk.start(refunding, cents=4899).state == "completed"
    [other] = json.loads(run("reviews", "list", "--json").output)
    assert "fine" in run("reviews", "judge", str(other["id"]), "fine", "--as", "night").output
    assert show_review(SYSTEM, other["id"]).judged_by == "night"


@long
def test_of_two_people_who_judge_at_once_one_is_told_of_the_other(desk):
    desk.add(rule("review"))
    session = desk.start(refunding, cents=1)
    id, together = waiting()[0].id, Barrier(2)

    def attempt(actor, verdict):
        try:
            together.wait()
            judge(actor, id, verdict)
        except Conflict as refusal:
            return str(refusal)
        finally:
            connection.close()

    with ThreadPoolExecutor(2) as pool:
        answers = set(pool.map(attempt, [desk.team.lead, desk.team.night], ["fine", "wrong"]))
    stands = show_review(SYSTEM, id)
    assert answers == {None, f"{stands.judged_by} has already found this call {stands.verdict}."}
    assert len(events(session, "review.judged")) == 1


@long
def test_a_teams_calls_are_its_own(desk):
    teams.add_team(SYSTEM, "payments")
    teams.set_member(SYSTEM, "payments", "lead")
    teams.set_member(SYSTEM, "payments", "manager", "viewer")
    desk.add(rule("review"))
    desk.start(team_refunding, cents=1)
    path, outsider = f"/reviews/{waiting()[0].id}", client_for("night")
    assert outsider.get("/reviews").json()["items"] == []
    assert outsider.get(path).status_code == outsider.post(path, {"verdict": "fine"}).status_code == 404
    figures = outsider.get("/oversight").json()
    assert (figures["effects"], figures["rules"][0]["calls"]) == ([], 0)
    assert client_for("manager").post(path, {"verdict": "fine"}).status_code == 403
    assert client_for("lead").post(path, {"verdict": "wrong"}).json()["draft"]["team"] == "payments"
    assert client_for("manager").get("/oversight").json()["effects"][0]["wrong"] == 1


@long
def test_erasure_keeps_only_the_verdict_and_pruning_nothing(desk):
    desk.add(rule("review"))
    sessions = [desk.start(refunding, cents=cents) for cents in (4242, 2)]
    id = waiting()[0].id
    judge(SYSTEM, id, "wrong", note="She rang twice")
    for session in sessions:
        erase(SYSTEM, session.id)
    [kept] = list_reviews(SYSTEM, show="all")[:]
    assert (kept.verdict, kept.arguments, kept.draft, kept.erased) == ("wrong", {}, None, True)
    assert not Note.objects.filter(text__contains="rang").exists()
    page = text_of(signed_in(desk.team.lead.user).get(f"/reviews/{id}/"))
    assert "has been erased" in page
    assert not any(word in page for word in ("rang", "42.42", "Roll back"))
    backdate(Session.objects.all(), "created_at", "ended_at", days=2)
    assert prune(SYSTEM, sessions[0].id, age=timedelta(days=1))
    assert not Review.objects.exists()


@pytest.mark.parametrize(
    ("arguments", "when"),
    [
        ({"fee_cents": 5, "cents": 900}, [("cents", "ge", 900)]),
        ({"order": {"total": 12.5}}, [("order.total", "ge", 12.5)]),
        ({"to": "kim@example.com", "body": "Hello"}, [("to", "eq", "kim@example.com")]),
        ({"to": MASK, "cents": MASK}, []),
        (None, []),
    ],
)
def test_a_draft_goes_by_the_amount_or_the_subject_and_never_by_a_mask(db, arguments, when):
    assert [(one.field, one.op, one.value) for one in asking_about("pay", arguments, "").when] == when


def test_no_allow_is_drafted_without_a_bound_for_an_amount_that_is_masked(db):
    assert allowing_up_to("pay", {"cents": MASK}, "flow", "") is None
    assert allowing_up_to("tag", {"word": "vip"}, "flow", "").when == []


def test_a_draft_has_a_name_that_is_free(db):
    added = [rules.add(SYSTEM, asking_about("mail", {"order": order}, "")) for order in ("A-1", "A-2")]
    assert [one.data["name"] for one in added] == ["Ask about mail", "Ask about mail (2)"]
