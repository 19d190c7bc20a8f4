import threading
from dataclasses import dataclass

import pytest

import controlplane as cp
from controlplane import testing


class OutOfStock(Exception):
    def __init__(self, item, *, left):
        super().__init__(f"no {item}")
        self.left = left


def failing(times, error=ConnectionError("down"), then="fine"):  # noqa: B008
    left = iter(range(times))

    def function():
        if next(left, None) is not None:
            raise error
        return then

    return function


def flow_of(step):
    @cp.workflow
    def flow():
        return step()

    return flow


def test_a_finished_step_is_replayed_and_not_run():
    @cp.step
    def read(n):
        return n * 2

    @cp.workflow
    def flow():
        first = read(1)
        cp.wait_for("go")
        return [first, read(2)]

    session = testing.start(flow)
    session.signal("go")
    assert session.result == [2, 4]
    assert session.calls(read) == [{"n": 1}, {"n": 2}]


def test_retries_are_spent_and_then_it_pauses_with_the_traceback():
    session = testing.start(flow_of(cp.step(retries=2)(failing(4))))
    assert (session.pause.reason, session.steps[0].attempts) == ("error", 3)
    assert "ConnectionError: down" in session.pause.details["traceback"]
    session.decide("retry")
    assert (session.result, session.steps[0].attempts) == ("fine", 5)


def test_a_person_can_supply_the_result_or_fail_the_session():
    flow = flow_of(cp.step(retries=0)(failing(9)))
    supplied, failed = testing.start(flow), testing.start(flow)
    supplied.decide("supply", {"total": 5})
    failed.decide("fail", note="hopeless")
    assert supplied.result == {"total": 5}
    assert (failed.state, failed.error) == ("failed", "tester ended it: hopeless")


def test_a_listed_error_reaches_the_workflow_and_replays_alike():
    seen = []

    @cp.step(raises=OutOfStock)
    def reserve():
        raise OutOfStock("tea", left=0)

    @cp.workflow
    def flow():
        try:
            reserve()
        except OutOfStock as error:
            seen.append((type(error), str(error), error.left))
        cp.sleep(5)

    session = testing.start(flow)
    session.skip()
    assert seen == [(OutOfStock, "no tea", 0)] * 2
    assert len(session.calls(reserve)) == 1


def test_a_builtin_error_keeps_its_fields():
    @cp.step(raises=OSError)
    def read():
        open("/nowhere/at/all")  # noqa: SIM115

    @cp.workflow
    def flow():
        try:
            read()
        except FileNotFoundError as error:
            return [error.errno, error.filename]

    assert testing.start(flow).result == [2, "/nowhere/at/all"]


def test_an_unlisted_error_is_not_the_workflows_to_catch():
    step = cp.step(retries=0)(failing(1))

    @cp.workflow
    def flow():
        try:
            return step()
        except Exception:
            return "swallowed"

    assert testing.start(flow).pause.reason == "error"


def test_retry_after_spends_no_retries_and_pause_spends_all():
    assert testing.start(flow_of(cp.step(retries=0)(failing(5, cp.RetryAfter(600))))).result == "fine"
    session = testing.start(flow_of(cp.step(failing(5, cp.Pause("The key is wrong.")))))
    assert session.steps[0].attempts == 1
    assert "The key is wrong." in session.pause.message


def test_retrying_beyond_a_minute_is_one_interruption_dated_at_its_onset():
    session = testing.start(flow_of(cp.step(retries=9, backoff=10)(failing(6))))
    short, long = session._stored.interruptions
    assert (short.cause, long.cause, long.onset) == ("short_retry", "retrying", short.onset)


def test_a_step_that_times_out_is_tried_again():
    release, calls = threading.Event(), []

    @cp.step(timeout=0.2, retries=50)
    def slow():
        calls.append(1)
        return release.wait() if len(calls) == 1 else "second"

    assert testing.start(flow_of(slow)).result == "second"
    release.set()


def test_verify_retries_and_then_pauses_with_the_output():
    answers = iter([-1, -2, 7])

    @cp.step(verify=lambda total: total >= 0, retries=1)
    def total():
        return next(answers)

    session = testing.start(flow_of(total))
    assert (session.pause.reason, session.pause.details["output"]) == ("bad_output", -2)
    session.decide("retry")
    assert session.result == 7


def test_a_supplied_value_becomes_the_annotated_class():
    @dataclass
    class Order:
        total: int

    @cp.step(retries=0)
    def fetch() -> Order:
        raise ConnectionError

    @cp.workflow
    def flow():
        return fetch().total

    session = testing.start(flow)
    session.decide("supply", {"total": 4})
    assert session.result == 4


def test_a_bug_in_the_body_pauses_and_a_fix_goes_on():
    @cp.step
    def read():
        return 3

    @cp.workflow
    def broken():
        return read() / 0

    @cp.workflow
    def mended():
        return read() / 3

    session = testing.start(broken)
    assert "ZeroDivisionError" in session.pause.details["traceback"]
    session.deploy(mended)
    session.decide("retry")
    assert (session.result, len(session.calls(read))) == (1, 1)


def test_fail_is_the_deliberate_end():
    @cp.workflow
    def flow():
        raise cp.Fail("Not eligible.")

    session = testing.start(flow)
    assert (session.state, session.error) == ("failed", "Not eligible.")


def test_inside_a_step_a_step_is_plain_and_an_effect_or_wait_is_refused():
    inner, pay = cp.step(name="inner")(lambda: 1), cp.effect(name="pay")(lambda: 1)
    session = testing.start(flow_of(cp.step(name="outer")(lambda: inner())))
    assert (session.result, len(session.steps)) == (1, 1)
    for misuse in (lambda: pay(), lambda: cp.sleep(1)):
        session = testing.start(flow_of(cp.step(name="outer")(misuse)))
        assert "cannot be used inside the step outer" in session.pause.message
        assert session.steps[0].attempts == 1


def test_outside_a_session_a_step_is_plain_and_an_effect_is_refused():
    assert cp.step(name="read")(lambda: 1)() == 1
    with pytest.raises(cp.UsageError, match="needs a session"):
        cp.effect(name="pay")(lambda: 1)()


def test_methods_ignored_arguments_and_variadics():
    class Shop:
        @cp.step(ignore="client")
        def find(self, client, *ids, deep=False, **filters):
            return [client.locked(), ids, deep, filters]

    @cp.workflow
    def flow():
        return Shop().find(threading.Lock(), 1, 2, colour="red")

    session = testing.start(flow)
    assert session.result == [False, (1, 2), False, {"colour": "red"}]
    assert session.steps[0].arguments == {"ids": (1, 2), "colour": "red"}


def test_secrets_of_the_environment_stay_out_of_errors(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "sk-marker-123")
    session = testing.start(flow_of(cp.step(retries=0)(failing(1, ValueError("bad key sk-marker-123")))))
    assert "bad key [SHOP_API_KEY]" in session.pause.message
    assert "sk-marker" not in repr(session._stored)


@pytest.mark.parametrize(
    ("decorator", "options", "complaint"),
    [
        (cp.step, {"retrys": 1}, "no option `retrys`"),
        (cp.step, {"retries": -1}, "whole number"),
        (cp.step, {"timeout": "30"}, "seconds or a timedelta"),
        (cp.step, {"promise": "Order {id}"}, "not one of its arguments"),
        (cp.step, {"ignore": "client"}, "not a parameter"),
        (cp.effect, {"fresh_for": 1}, "belongs on the step"),
        (cp.effect, {"approvers": 2}, "need `approval`"),
        (cp.effect, {"reconcile": "find"}, "must be a function"),
        (cp.workflow, {"labels": ["customer"]}, "not one of its arguments"),
    ],
)
def test_a_wrong_option_is_refused_at_import(decorator, options, complaint):
    with pytest.raises(cp.UsageError, match=complaint):
        decorator(**options)(lambda order_id: None)
