import csv
import io
import json
from datetime import timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from audit.models import Event
from controlplane.contract.errors import Invalid
from controlplane.contract.values import dumps
from sessions.actions import retention
from sessions.models import EffectCall, Session, SessionWords
from sessions.queries import session_lists, trail
from sessions.queries.effect_calls import Wanted, find_calls, totals
from sessions.search import index, rare
from sessions.sweeper.duties import search
from sessions.trail.search import Search
from tests.ownership.team import backdate
from tests.ownership.test_visibility import Member
from tests.support.api import client_for
from tests.support.cli import run
from tests.support.pages import signed_in
from tests.support.sweeping import sweep


def found(actor, **wanted):
    return [call.summary for call in find_calls(actor, Wanted(**wanted)).listing[:50]]


def sums(actor, **wanted):
    return [(t.name, t.state, t.calls, t.money) for t in totals(actor, Wanted(**wanted))]


def test_filters_and_totals(shop):
    jorg, kim = shop.order("ORD-5123 Jörg Müller"), shop.order("ORD-6000")
    old = {"started_at": timezone.now() - timedelta(days=3)}
    shop.call(jorg, order_id="ORD-5123", cents=129_000, record=old)
    shop.call(kim, order_id="ORD-6000", cents=1, record={"approved": dumps({"order_id": "R-7", "cents": 10})})
    shop.call(kim, order_id="ORD-6000", amount=Decimal("0.125"), currency="kwd")
    shop.call(kim, "send_mail", status="unknown", to={"name": "O'Neil\\\0", "tags": ["vip"]})
    first, who = ["Refund 1,290.00 for ORD-5123"], shop.viewer
    for text in ("refund 5123", "#ord-51", "MULLER", "1290.00", "1,290"):
        assert found(who, search=text) == first, text
    for text in ("Who approved the refund for order 5123?", "refund of 1,290 to Jörg"):
        assert found(who, search=text) == first, text
    assert found(who, search="refund the") == found(who, search="who approved") == []
    assert found(who, search="123") == found(who, search="%") == found(who, argument=["cents=1"]) == []
    assert found(who, argument=["order_id=r-7"]) == ["Refund 0.10 for R-7"]
    assert found(who, until="2d") == first and len(found(who, since="2d")) == 3
    for wanted in ({"argument": ["to.name=O'Neil\\\0", "tags=vip"]}, {"state": ["in doubt,failed"]}):
        assert found(who, **wanted) == found(who, name="send_mail") == ["Send mail for ORD-6000"]
    assert sums(who) == [
        ("refund", "done", 2, "1,290.10"),
        ("refund", "done", 1, "0.125 KWD"),
        ("send_mail", "in_doubt", 1, ""),
    ]
    assert sums(Member("member", who.role, workflows=("refund_ticket",))) == []
    for wanted in ({"state": ["dnoe"]}, {"argument": ["cents"]}, {"since": "whenever"}):
        with pytest.raises(Invalid):
            found(who, **wanted)


def test_the_effect_that_a_search_names_comes_first(shop):
    session = shop.order("ORD-5123")
    shop.call(session, "issue_refund", order_id="ORD-5123", cents=100)
    shop.call(session, "send_mail", text="Your refund is on its way.")
    browser = signed_in(shop.viewer.user)
    for text, first in {"5123": "send_mail", "Refund 5123": "issue_refund", "refun": "issue_refund"}.items():
        calls = browser.get("/search/", {"q": text}).context["calls"]
        assert (len(calls), calls[0].name) == (2, first), text


def test_a_value_is_neither_found_nor_totalled_once_it_is_masked(shop):
    session = shop.order("ORD-1", key="ticket 55501234")
    shop.call(session, memo="paid by 55501234", iban="AT611904", cents=4200)
    assert found(shop.viewer, search="5550") and found(shop.viewer, search="AT61")

    shop.call(session, "look_up", record={"kind": "step", "result": dumps({"card": "55501234"})})
    assert not found(shop.viewer, search="5550")
    assert not found(shop.viewer, argument=["memo=paid by 55501234"])
    assert sums(shop.viewer) == [("refund", "done", 1, "42.00")]

    shop.deploy("card", "iban", "cents")
    assert not any(found(shop.viewer, search=text) for text in ("AT61", "4200", "42"))
    assert sums(shop.viewer) == [("refund", "done", 1, "")]


def test_what_the_index_has_yet_to_read_again_is_left_out(shop, monkeypatch):
    for n in range(3):
        shop.call(shop.order(f"ORD-{n}"), iban="AT611904")
    sweep(search)
    assert EffectCall.objects.count() == 3
    shop.deploy("iban")
    monkeypatch.setattr(index, "_BATCH", 1)
    monkeypatch.setattr(index.catch_up, "__defaults__", (0,))
    calls = find_calls(shop.viewer, Wanted(search="AT61"))
    assert calls.unread and calls.totals() == []
    assert len(find_calls(shop.viewer, Wanted(), wait=True).listing[:9]) == 3


def test_erasing_and_pruning_reach_the_index(shop):
    session = shop.order("ORD-5123")
    shop.call(session, to="Kim", cents=4200)
    shop.end(session)
    assert found(shop.viewer, search="kim")
    retention.erase(shop.admin, session.id)
    assert not EffectCall.objects.exists() and not SessionWords.objects.exists()
    assert sums(shop.viewer) == [("refund", "done", 1, "")]
    assert list(EffectCall.objects.values_list("words", flat=True)) == ["'refund'"]

    backdate(Session.objects.all(), "created_at", "ended_at", days=2)
    assert retention.prune(shop.admin, session.id, age=timedelta(days=1))
    assert not EffectCall.objects.exists() and sums(shop.viewer) == []


def test_the_route_the_command_and_the_export_agree(shop):
    session = shop.order("=1+1")
    for cents in (100, 250, 4000):
        shop.call(session, cents=cents, card="4111111111111111")
    api = client_for("viewer")
    first = api.get("/effects/calls", limit=2).json()
    rest = api.get("/effects/calls", cursor=first["next"]).json()
    assert [call["amount"] for call in first["items"] + rest["items"]] == ["40.00", "2.50", "1.00"]
    assert first["complete"] and first["totals"][0]["amount"] == "43.50"
    assert json.loads(run("effects", "calls", "--totals", "--json").stdout) == first["totals"]
    assert "Refund 40.00" in run("effects", "calls", "refund", "40").stdout

    exported = b"".join(api.get("/effects/calls/export", search="refund").streaming_content).decode()
    assert exported == run("effects", "calls", "--csv").stdout_bytes.decode() and "4111" not in exported
    rows = list(csv.DictReader(io.StringIO(exported)))
    assert [(row["amount"], row["labels"]) for row in rows[:2]] == [("40.00", "'=1+1"), ("2.50", "'=1+1")]
    assert Event.objects.filter(action="effects.exported").earliest("number").facts == {"filters": ["search"]}


def test_sessions_are_found_whole_or_else_by_their_words(shop):
    jorg = shop.order("ORD-5123 Jörg Müller", key="ticket-77")
    short = shop.order("ORD-51", key="for 4111222233334444", card="4111222233334444")
    api = client_for("viewer")

    def ids(text, **more):
        return {item["id"] for item in api.get("/sessions", search=text, **more).json()["items"]}

    for text in ("5123", "#ORD-5123", "müller", "MU\u0308LL", "jorg 77", "tick"):
        assert ids(text) == {str(jorg.id)}, text
    assert ids("ord-51") == ids(str(short.id)[:8]) == {str(short.id)}
    assert ids("51") == {str(jorg.id), str(short.id)}
    shop.end(short)
    assert ids("ord-51", state="queued") == ids("4111") == ids("123") == ids("':*&\0") == set()


def test_each_state_and_odd_arguments(shop):
    session, tried = shop.order("ORD-1"), [{"number": 1}]
    for status, attempts, facts in (
        ("raised", [], {"by": "the rule “Large”"}),
        ("raised", tried, {}),
        ("pending", [], {"gated": True}),
        ("pending", tried, {}),
        ("unverified", tried, {}),
        ("done", tried, {"corrected": True}),
    ):
        shop.call(session, status=status, record={"attempts": attempts, "facts": facts})
    odd = {"cents": 10**400, "price": 1e-19, "currency": "\0\ud83d", "": "ﷺ" * 9000, "\ud83d": {b"\xff", 1}}
    shop.call(session, status="running", **odd)

    def states():
        return [call.state for call in find_calls(shop.viewer, Wanted()).listing[:9]][::-1]

    assert states() == ["rejected", "failed", "needs_approval", "pending", "done", "running"]
    assert len(found(shop.viewer, search="large", state=["rejected"])) == 1
    api = client_for("viewer")
    assert len(api.get("/effects/calls").json()["items"]) == 6
    assert b"".join(api.get("/effects/calls/export").streaming_content).count(b"\n") == 7
    assert not found(shop.viewer, search="𠀀" * 5000, argument=["𠀀" * 999 + "=" + "𠀀" * 999])
    session.checkpoints.filter(status="running").update(status="done", revision=2)
    shop.end(session)
    assert states() == ["rejected", "failed", "not_sent", "failed", "done", "done"]


@pytest.mark.parametrize("place", ["label", "key"])
def test_a_whole_label_or_key_is_not_found_once_it_is_masked(shop, place):
    session = shop.order(**{"label": "ORD-1", place: "55501234"})

    def finds(who):
        wanted = session_lists.Wanted(search="55501234")
        lists = (session_lists.session_table(who, wanted), session_lists.list_sessions(who, wanted))
        return [bool(one[:1]) for one in (*lists, trail.events(who, Search(text="55501234")))]

    assert finds(shop.viewer) == [True, True, True]
    shop.call(session, "look_up", record={"kind": "step", "result": dumps({"card": "55501234"})})
    assert finds(shop.viewer) == [False, False, False]
    assert finds(shop.lead) == [False, place == "key", False]


@pytest.mark.parametrize("few", [0, 2, 3, 5000])
def test_a_search_finds_the_same_however_many_count_as_few(shop, monkeypatch, few):
    monkeypatch.setattr(rare, "_FEW", few)
    orders = [shop.order(label) for label in ("ORD-51", "ORD-512", "ORD-5123", "ORD-6")]
    for order in orders:
        shop.call(order, cents=100)
    shop.end(orders[0])
    wanted = session_lists.Wanted(search="51", state=["completed"])
    table, counts = session_lists.counted_table(shop.viewer, wanted, "")
    assert [session.id for session in table[:9]] == [orders[0].id]
    assert (counts["completed"], sum(counts.values())) == (1, 3)
    assert found(shop.viewer, search="51") == [f"Refund 1.00 for ORD-{n}" for n in (5123, 512, 51)]
    assert sums(shop.viewer, search="51") == [("refund", "done", 3, "3.00")]
