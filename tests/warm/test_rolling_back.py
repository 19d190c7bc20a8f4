"""A parent stays warm from one child's rollback to the next, and does what a replayed one would."""

from collections import Counter

import pytest

import controlplane as cp
from controlplane.contract.values import loads
from sessions.actions import control, retention
from sessions.actions.decide import decide
from sessions.actions.fork import fork
from sessions.actions.rollback import preview_rollback, rollback
from sessions.actions.signal import signal
from sessions.actions.users import add_user
from sessions.actors import SYSTEM
from sessions.journal import snapshot
from sessions.models import Session
from sessions.privacy.masking import MASK
from tests.support.cli import run
from tests.support.pages import signed_in
from tests.support.sessions import pause_of, reaches

pytestmark = pytest.mark.long
UNDONE = []
either_way = pytest.mark.parametrize("most", [10, 0], ids=["warm", "replayed"])


@pytest.fixture(autouse=True)
def afresh():
    UNDONE.clear()


@cp.effect(idempotent=True, undo=lambda what: UNDONE.append(what))
def book(what):
    return what


@cp.effect(idempotent=True)
def mail():
    return "sent"


@cp.workflow
def leg(n, again=False):
    book(n)
    if again:
        cp.restart(n=n + 0.5)


@cp.workflow
def trip(legs, again=False, mails=False):
    for n in range(legs):
        cp.spawn(leg, n, again).result()
        if n == 1:
            book("hotel")
    if mails:
        mail()


@cp.workflow
def failing_trip(legs):
    for n in range(legs):
        cp.spawn(leg, n).result()
    raise ValueError("No seats")


@cp.workflow
def waiting_leg(n):
    book(n)
    cp.wait_for("never")


@cp.workflow
def fan(legs):
    for child in [cp.spawn(waiting_leg, n) for n in range(legs)]:
        child.result()


def child_of(parent, n):
    return next(child for child in parent.children.all() if loads(child.input)["n"] == n)


def undo_the_last_leg(one, parent, n):
    """Leaves the parent waiting for the rollback of the leg before."""
    rollback(SYSTEM, parent.id)
    for session in (parent, child_of(parent, n), parent):
        assert one.turn(session)
    assert [n] == UNDONE


@either_way
def test_children_chains_and_its_own_effects_are_undone_newest_first(worker, most):
    one = worker(trip, leg, most=most)
    parent = one.start(legs=3, again=True, mails=True)
    rollback(SYSTEM, parent.id)
    one.settle()
    assert UNDONE == [2.5, 2, "hotel", 1.5, 1, 0.5, 0]
    pause = pause_of(parent)
    assert loads(pause.details)["remaining"] == ["mail (step 8): it has no undo"]
    decide(SYSTEM, pause.id, "answer", value="I wrote again.")
    one.settle()
    assert reaches(parent, "cancelled") and len(UNDONE) == 7


@pytest.mark.parametrize("workflow", ["trip", "failing_trip", "fan"])
def test_each_child_costs_as_many_rows_however_many_there_are(worker, monkeypatch, workflow):
    one = worker(trip, failing_trip, leg, fan, waiting_leg)
    load_rest, read, totals = snapshot.load_rest, [], []

    def counted(*terms):
        loaded, bookmark = load_rest(*terms)
        read.extend([*loaded.checkpoints, *loaded.children])
        return loaded, bookmark

    monkeypatch.setattr(snapshot, "load_rest", counted)
    for legs in (3, 4, 5):
        parent = one.start(workflow, legs=legs)
        if workflow == "failing_trip":
            decide(SYSTEM, pause_of(parent).id, "fail")
            one.settle()
        rollback(SYSTEM, parent.id)
        read.clear()
        one.settle()
        totals.append(len(read))
        assert reaches(parent, "cancelled")
    assert totals[2] - totals[1] == totals[1] - totals[0]


@either_way
@pytest.mark.parametrize("meanwhile", [False, True])
def test_a_child_that_is_rolled_back_already_is_passed(worker, most, meanwhile):
    one = worker(trip, leg, most=most)
    parent = one.start(legs=4)
    if meanwhile:
        undo_the_last_leg(one, parent, 3)
    assert one.turn(rollback(SYSTEM, child_of(parent, 0).id))
    rollback(SYSTEM, parent.id)
    one.settle()
    assert reaches(parent, "cancelled")
    assert [*([3, 0] if meanwhile else [0, 3]), 2, "hotel", 1] == UNDONE


@either_way
def test_a_child_whose_own_rollback_was_cancelled_is_undone_as_the_preview_says(worker, most):
    one = worker(trip, leg, most=most)
    parent = one.start(legs=3)
    control.cancel(SYSTEM, rollback(SYSTEM, child_of(parent, 2).id).id)
    assert [effect.fate for effect in preview_rollback(SYSTEM, parent).effects] == ["undo"] * 4
    rollback(SYSTEM, parent.id)
    one.settle()
    assert reaches(parent, "cancelled") and UNDONE == [2, "hotel", 1, 0]


@either_way
@pytest.mark.parametrize("links_undone", [0, 1])
def test_the_owner_is_told_of_a_rollback_that_is_cancelled_while_the_parent_waits(worker, most, links_undone):
    one = worker(trip, leg, most=most)
    parent = one.start(legs=2, again=True)
    links = [child_of(parent, 1.5), child_of(parent, 1)]
    rollback(SYSTEM, parent.id)
    for session in (parent, *links[:links_undone]):
        assert one.turn(session)
    left = links[links_undone:]
    control.cancel(SYSTEM, left[0].id)
    one.settle()
    assert loads(pause_of(parent).details)["remaining"] == [
        f"leg (step 3): its rollback was cancelled, which leaves session {link.id}" for link in left
    ]
    previewed = [effect for effect in preview_rollback(SYSTEM, parent).effects if effect.fate != "undone"]
    assert [(effect.fate, effect.why) for effect in previewed] == [
        ("by_hand", f"This rollback has passed session {link.id} by. Roll that back to undo it.")
        for link in left
    ]
    assert [effect.fate for effect in preview_rollback(SYSTEM, left[0]).effects] == ["undo"]
    for link in left:
        rollback(SYSTEM, link.id)
    decide(SYSTEM, pause_of(parent).id, "answer", value="I rolled them back.")
    one.settle()
    assert reaches(parent, "cancelled") and Counter(UNDONE) == Counter([1.5, 1, "hotel", 0.5, 0])


@either_way
@pytest.mark.parametrize(("stop", "go_on"), [(control.cancel, rollback), (control.pause, control.resume)])
def test_it_can_be_stopped_half_way_and_go_on(worker, most, stop, go_on):
    one = worker(trip, leg, most=most)
    parent = one.start(legs=4)
    undo_the_last_leg(one, parent, 3)
    assert one.keeps(parent) == bool(most)
    stop(SYSTEM, parent.id)
    one.settle()
    assert ([3] if stop is control.cancel else [3, 2]) == UNDONE
    go_on(SYSTEM, parent.id)
    one.settle()
    assert reaches(parent, "cancelled") and UNDONE == [3, 2, "hotel", 1, 0]


def test_a_cancel_that_comes_while_the_parent_loads_leaves_the_child_to_be_asked_again(worker, monkeypatch):
    one, add_children = worker(trip, leg), snapshot._add_children
    parent = one.start(legs=4)
    undo_the_last_leg(one, parent, 3)
    signal(SYSTEM, parent.id, "message", "Wake up")

    def after_a_cancel(*terms):
        monkeypatch.setattr(snapshot, "_add_children", add_children)
        control.cancel(SYSTEM, parent.id)
        add_children(*terms)

    monkeypatch.setattr(snapshot, "_add_children", after_a_cancel)
    one.settle()
    rollback(SYSTEM, reaches(parent, "cancelled").id)
    one.settle()
    assert reaches(parent, "cancelled") and UNDONE == [3, 2, "hotel", 1, 0]


def test_an_erased_child_is_left_to_a_person(worker):
    one = worker(trip, leg)
    parent = one.start(legs=2)
    (erased,) = retention.erase(SYSTEM, child_of(parent, 1).id)
    assert [effect.fate for effect in preview_rollback(SYSTEM, parent).effects] == ["undo", "by_hand", "undo"]
    rollback(SYSTEM, parent.id)
    one.settle()
    control.cancel(SYSTEM, reaches(erased, "paused").id)
    one.settle()
    assert str(erased.id) in pause_of(parent).message and UNDONE == ["hotel", 0]


@pytest.mark.parametrize("erased", [False, True])
def test_the_page_counts_what_a_finished_rollback_left_in_a_child(worker, erased):
    one = worker(trip, leg)
    parent = one.start(legs=1)
    if erased:
        retention.erase(SYSTEM, child_of(parent, 0).id)
    child = parent.children.get()
    assert one.turn(rollback(SYSTEM, parent.id))
    control.cancel(SYSTEM, child.id)
    one.settle()
    decide(SYSTEM, pause_of(parent).id, "answer", value="It stays.")
    one.settle()
    page = signed_in(add_user(SYSTEM, "olga", "operator")).get(f"/sessions/{parent.id}/rollback/")
    assert "Its rollback could not undo 1 effect" in page.text


def test_the_pages_and_show_tell_how_far_it_is(worker):
    one, browser = worker(trip, leg), signed_in(add_user(SYSTEM, "olga", "operator"))
    parent = one.start(legs=4, mails=True)
    undo_the_last_leg(one, parent, 3)

    def read(page=""):
        return " ".join(browser.get(f"/sessions/{parent.id}/{page}").text.split())

    assert "Its effects are being undone: 1 of 4 children rolled back." in read()
    assert "It is being rolled back: 4 left to undo, 1 by hand" in read("rollback/")
    assert "under way, 1 of 4 children rolled back" in run("show", str(parent.id)).stdout
    control.cancel(SYSTEM, child_of(parent, 2).id)
    one.settle()
    assert "3 of 4 children rolled back, 1 cancelled." in read()
    control.cancel(SYSTEM, parent.id)
    assert "Its rollback was cancelled." in read() and "children rolled back" not in read()


def test_one_who_may_not_see_a_child_is_given_no_count(worker, monkeypatch):
    parent = rollback(SYSTEM, worker(trip, leg).start(legs=1).id)
    monkeypatch.setattr("sessions.actions.rollback.beyond_reach", lambda *terms: "A child is another team's.")
    page = signed_in(add_user(SYSTEM, "olga", "operator")).get(f"/sessions/{parent.id}/rollback/").text
    assert "It is being rolled back" in page and "left to undo" not in page


def test_a_parents_card_does_not_say_that_nothing_was_changed(worker):
    parent, browser = worker(trip, leg).start(legs=1), signed_in(add_user(SYSTEM, "olga", "operator"))
    page = browser.get(f"/sessions/{parent.id}/").text
    assert "Nothing of its own." in page and "Nothing has been changed" not in page
    assert "Nothing of its own." not in browser.get(f"/sessions/{parent.children.get().id}/").text


def test_two_workers_take_turns(worker):
    workers = [worker(trip, leg), worker(trip, leg)]
    parent = workers[0].start(legs=6)
    rollback(SYSTEM, parent.id)
    while queued := Session.objects.filter(state="queued").first():
        assert workers[len(UNDONE) // 2 % 2].turn(queued)
    assert reaches(parent, "cancelled") and UNDONE == [5, 4, 3, 2, "hotel", 1, 0]


def test_it_is_replayed_once_a_child_has_been_forked(worker):
    one = worker(trip, leg)
    parent = one.start(legs=4)
    undo_the_last_leg(one, parent, 3)
    fork(SYSTEM, child_of(parent, 0).id, 1)
    assert one.turn(child_of(parent, 2)) and one.turn(parent)
    assert not one.keeps(parent)


@cp.effect(idempotent=True, approval=True)
def give_back(payment):
    UNDONE.append(payment)


@cp.effect(idempotent=True, approval=True, undo=give_back)
def charge(card, cents):
    return {"card": card, "cents": cents}


@cp.workflow
def paid_leg(n, source):
    charge(source, 100 + n)


@cp.workflow(sensitive=["card"])
def paid_trip(card):
    for n in range(2):
        cp.spawn(paid_leg, n, card).result()


@either_way
def test_an_undo_gets_what_was_approved_and_no_page_shows_a_masked_value(worker, most):
    one, card = worker(paid_trip, paid_leg, most=most), "4000-1234-5678"
    parent = one.start(card=card)
    for n in range(2):
        decide(SYSTEM, pause_of(child_of(parent, n)).id, "approve", value={"cents": 50 + n})
        one.settle()
    rollback(SYSTEM, reaches(parent, "completed").id)
    one.settle()
    browser = signed_in(add_user(SYSTEM, "olga", "operator"))
    control.cancel(SYSTEM, child_of(parent, 1).id)
    one.settle()
    undo = pause_of(child_of(parent, 0))
    paths = [f"/pauses/{undo.id}/", f"/sessions/{parent.id}/rollback/", f"/sessions/{undo.session_id}/"]
    shown = [browser.get(path).text for path in paths]
    assert [(MASK in text, card in text) for text in shown] == [(True, False)] * 3
    decide(SYSTEM, undo.id, "approve")
    one.settle()
    assert [{"card": card, "cents": 50}] == UNDONE
    assert str(child_of(parent, 1).id) in pause_of(parent).message
    rollback(SYSTEM, child_of(parent, 1).id)
    one.settle()
    decide(SYSTEM, pause_of(child_of(parent, 1)).id, "approve")
    one.settle()
    assert [{"card": card, "cents": cents} for cents in (50, 51)] == UNDONE
