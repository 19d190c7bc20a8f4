import threading

import pytest

import controlplane as cp
from controlplane import testing
from controlplane.sdk.marking.sheet import describe_effect
from tests.support.waiting import wait_until


class Target:
    """Its script says what each request comes to. `ledger` is what really happened."""

    def __init__(self, *script):
        self.script, self.ledger, self.keys = list(script), [], []
        self.release = threading.Event()

    def pay(self, cents: int) -> dict:
        fate = self.script.pop(0) if self.script else "ok"
        self.keys.append(cp.idempotency_key())
        if fate == "hang":
            self.release.wait()
        if fate in ("refused", "dropped"):
            raise cp.NotApplied("refused") if fate == "refused" else ConnectionError("dropped")
        self.ledger.append(cents)
        if fate == "answer lost":
            raise ConnectionError("answer lost")
        return {"lock": threading.Lock()} if fate == "lock" else {"paid": cents}

    def find(self, cents):
        if cents not in self.ledger:
            raise cp.NotApplied
        return {"paid": cents, "found": True}

    def start(self, **options):
        pay = cp.effect(**options)(self.pay)

        @cp.workflow
        def flow():
            return pay(100)

        return testing.start(flow)


def test_with_neither_key_nor_look_up_an_error_is_a_doubt():
    target = Target("answer lost")
    session = target.start(link="https://shop.example/{cents}")
    assert session.pause.reason == "in_doubt"
    assert session.pause.details["key"] == target.keys[0]
    assert session.pause.details["link"] == "https://shop.example/100"
    session.decide("check_again")
    session.decide("happened", {"paid": 100})
    assert (session.result, target.ledger) == ({"paid": 100}, [100])


def test_not_happened_sends_it_again():
    target = Target("dropped")
    session = target.start()
    session.decide("not_happened")
    assert (session.result, target.ledger) == ({"paid": 100}, [100])


def test_an_idempotent_effect_is_sent_again_under_the_same_key():
    target = Target("dropped", "dropped")
    assert target.start(idempotent=True).result == {"paid": 100}
    assert len(target.keys) == 3
    assert len(set(target.keys)) == 1


def test_once_the_target_may_have_forgotten_the_key_retry_is_no_way_round():
    target = Target("answer lost")
    session = target.start(idempotent=3600, retries=0)
    assert session.pause.reason == "error"
    session.skip(3601)
    session.decide("retry")
    assert (session.pause.reason, len(target.keys)) == ("in_doubt", 1)


def test_found_is_believed_at_once():
    target = Target("answer lost")
    session = target.start(reconcile=target.find)
    assert (session.result, target.ledger) == ({"paid": 100, "found": True}, [100])
    assert session._journal.skipped == 0


def test_not_found_counts_only_after_settle():
    target, looks = Target("dropped"), []

    def find(cents):
        looks.append(cp.idempotency_key())
        if len(looks) == 1:
            target.ledger.append(cents)  # the request lands just after the first look
            raise cp.NotApplied
        return target.find(cents)

    session = target.start(reconcile=find, settle=45)
    assert (session.result["found"], target.ledger) == (True, [100])
    assert looks == target.keys * 2
    assert session._journal.skipped > 40


def test_an_effect_that_is_never_found_is_sent_again_until_its_retries_end():
    target = Target(*["dropped"] * 3)
    session = target.start(reconcile=target.find, retries=1)
    assert (session.pause.reason, len(target.keys)) == ("error", 2)
    session.decide("retry")
    assert (session.result, target.ledger) == ({"paid": 100}, [100])


@pytest.mark.parametrize("find", [lambda cents: None, lambda cents: 1 / 0])
def test_a_look_up_without_a_clear_answer_leaves_the_doubt(find):
    target = Target("dropped")
    assert target.start(reconcile=find).pause.reason == "in_doubt"
    assert len(target.keys) == 1


def test_not_applied_clears_its_own_attempt_and_never_an_earlier_one():
    assert Target("refused", "refused").start().result == {"paid": 100}
    target = Target("answer lost", "refused")
    session = target.start(idempotent=True, retries=1)
    session.decide("fail")
    assert (session.state, session.pause.reason) == ("paused", "in_doubt")
    session.decide("happened", {})
    assert (session.state, target.ledger) == ("failed", [100])


def test_an_approved_effect_that_times_out_is_unknown_until_its_late_result():
    target = Target("hang")
    session = target.start(approval=True, timeout=0.05, reconcile=target.find)
    session.approve()
    assert "may still be running" in session.pause.message
    target.release.set()
    wait_until(lambda: session._stored.late)
    session.skip(0)
    assert (session.result, target.ledger, session.pauses) == ({"paid": 100}, [100], [])


def test_a_late_result_outranks_a_person_who_said_it_did_not_happen():
    target = Target("hang")
    session = target.start(timeout=0.05)
    pause = session.pause
    target.release.set()
    wait_until(lambda: session._stored.late)
    session.decide("not_happened", pause=pause)
    assert (session.result, target.ledger) == ({"paid": 100}, [100])


def test_a_result_that_cannot_be_stored_names_its_path_and_is_not_sent_again():
    target = Target("lock")
    session = target.start(idempotent=True)
    assert session.pause.reason == "bad_output"
    assert "result['lock'] is a lock" in session.pause.message
    session.decide("supply", {"paid": 100})
    assert (session.result, target.ledger) == ({"paid": 100}, [100])


def test_retry_verifies_a_returned_result_again():
    target, verdicts = Target(), iter([False, True])
    session = target.start(verify=lambda result: next(verdicts))
    session.decide("retry")
    assert (session.result, target.ledger) == ({"paid": 100}, [100])


def test_an_edit_reaches_the_call_the_look_up_and_the_promise():
    target = Target("answer lost")
    session = target.start(approval=lambda cents: cents > 50, reconcile=target.find, promise="{cents} back")
    assert (session.pause.arguments, session.pause.details["promise"]) == ({"cents": 100}, "100 back")
    session.approve(cents=40)
    assert (session.result["paid"], target.ledger, session.steps[0].promise) == (40, [40], "40 back")


def test_rejection_and_expiry_send_nothing():
    target = Target()
    rejected, expired = target.start(approval=True), target.start(approval=True, approval_expires=60)
    rejected.reject("Too much")
    expired.skip(61)
    assert (rejected.state, rejected.error) == ("failed", "tester rejected pay: Too much")
    assert (expired.state, expired.error) == ("failed", "Nobody approved pay in time.")
    assert target.keys == []


def test_each_call_needs_its_own_approval_which_shows_the_earlier_one():
    pay = cp.effect(approval=True)(Target().pay)

    @cp.workflow
    def flow():
        return [pay(100), pay(100)]

    session = testing.start(flow)
    session.approve(cents=40)
    assert session.pause.details["earlier"] == [
        {"step": 1, "arguments": {"cents": 40}, "result": {"paid": 40}}
    ]


def test_a_predicate_that_raises_sends_nothing():
    target = Target()
    assert "ZeroDivisionError" in target.start(approval=lambda cents: 1 / 0).pause.message
    assert target.keys == []


def test_cancel_waits_for_the_doubt_and_sends_nothing_again():
    target = Target("dropped")
    session = target.start(idempotent=True, retries=0)
    session.cancel()
    assert session.pause.reason == "in_doubt"
    session.decide("not_happened")
    assert (session.state, len(target.keys)) == ("cancelled", 1)


def stale_flow(prices, **options):
    target = Target()
    pay = cp.effect(approval=True)(target.pay)

    @cp.step(fresh_for=60, **options)
    def price():
        return prices.pop(0)

    @cp.workflow
    def flow():
        return pay(price()["cents"])

    return testing.start(flow), target


def test_a_fresh_or_unchanged_reading_pauses_nothing():
    fresh, _ = stale_flow([{"cents": 5}])
    fresh.approve()
    unchanged, _ = stale_flow(
        [{"cents": 5, "views": 1}, {"cents": 5, "views": 2}], compare=lambda p: p["cents"]
    )
    unchanged.skip(61)
    unchanged.approve()
    assert fresh.result == unchanged.result == {"paid": 5}
    assert [step.name for step in unchanged.steps] == ["price", "pay", "price"]


@pytest.mark.parametrize("first", [cp.NotApplied("closed"), ConnectionError("lost")])
def test_a_reading_is_taken_again_before_a_retry_of_what_did_not_happen(first):
    prices, errors, sent = [5, 9], [first], []

    @cp.effect(retries=0)
    def pay(cents):
        if errors:
            raise errors.pop()
        sent.append(cents)

    price = cp.step(name="price", fresh_for=60)(lambda: prices.pop(0))
    session = testing.start(cp.workflow(name="flow")(lambda: pay(price())))
    session.skip(61)
    session.decide("retry" if session.pause.reason == "error" else "not_happened")
    if session.pause.reason == "error":  # it had no retry left
        session.decide("retry")
    assert (session.pause.reason, session.pause.details["after"], sent) == ("stale", 9, [])
    session.decide("continue")
    assert (session.state, sent) == ("completed", [5])


def test_a_send_that_may_have_landed_is_repeated_under_its_key_whatever_the_reading():
    prices, sent = [5, 9], []

    @cp.effect(idempotent=True, backoff=600)
    def pay(cents):
        sent.append(cents)
        if len(sent) == 1:
            raise ConnectionError("lost")

    price = cp.step(name="price", fresh_for=60)(lambda: prices.pop(0))
    session = testing.start(cp.workflow(name="flow")(lambda: pay(price())))
    session.skip(601)
    assert (session.state, sent, prices) == ("completed", [5, 5], [9])


def test_a_changed_reading_pauses_before_the_effect():
    session, target = stale_flow([{"cents": 5}, {"cents": 9}, {"cents": 8}, {"cents": 8}])
    session.skip(61)
    session.approve()
    assert (session.pause.reason, session.pause.details["after"]) == ("stale", {"cents": 9})
    session.decide("retry")
    assert (session.pause.details["before"], session.pause.details["after"]) == ({"cents": 5}, {"cents": 8})
    assert target.ledger == []
    session.skip(61)
    session.decide("continue")
    assert (session.result, len(session.calls("price"))) == ({"paid": 5}, 4)


def test_rollback_undoes_newest_first_and_lists_the_rest():
    undone = []
    book = cp.effect(name="book", undo=lambda result: undone.append(result))(lambda what: what)
    mail = cp.effect(name="mail")(lambda: "sent")

    @cp.workflow
    def car():
        return book("car")

    @cp.workflow
    def trip():
        return [book("flight"), cp.spawn(car).result(), mail(), book("hotel")]

    session = testing.start(trip)
    session.rollback()
    assert undone == ["hotel", "car", "flight"]
    assert session.pause.details["remaining"] == ["mail (step 4): it has no undo"]
    session.answer("Apologised.")
    assert (session.state, len(undone)) == ("cancelled", 3)


def documented(cents):
    """Large refunds are checked."""
    return True


@pytest.mark.parametrize(
    ("approval", "why"),
    [
        (True, "Every call of pay needs approval."),
        (lambda cents: cents > 50, "pay needs approval when cents > 50."),
        (documented, "Large refunds are checked."),
        (eval("lambda cents: True"), "The workflow's own check picked out this call of pay."),
    ],
)
def test_an_approval_says_why_it_is_asked_for(approval, why):
    @cp.effect(approval=approval)
    def pay(cents): ...

    @cp.workflow
    def paying():
        pay(90)

    assert testing.start(paying).pause.details["because"] == [why]


def test_a_sheet_names_hooks_but_no_lambda():
    def find_payment(cents):
        return None

    pay = cp.effect(name="pay", reconcile=find_payment, promise=lambda cents: "Soon")(lambda cents: cents)
    sheet = describe_effect(pay.definition)
    assert (sheet["reconcile"], sheet["promise"]) == ("find_payment", "a function")
