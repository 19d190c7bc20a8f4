from dataclasses import dataclass

import controlplane as cp
from controlplane import testing


@cp.step
def read(what):
    return what


@cp.effect
def pay(cents):
    return cents


@cp.effect
def mail():
    return "sent"


def after_deploy(before, after):
    """A session that ran `before`, waited, and woke up under `after`."""

    def version(body):
        @cp.workflow
        def flow():
            value = body()
            cp.wait_for("go")
            return [value, mail()]

        return flow

    session = testing.start(version(before))
    session.deploy(version(after))
    session.signal("go")
    return session


def test_other_arguments_pause_and_continue_goes_on_with_the_record():
    session = after_deploy(lambda: pay(5), lambda: pay(6))
    assert session.pause.details == {"recorded": {"cents": 5}, "requested": {"cents": 6}}
    session.decide("retry")
    assert session.pause.reason == "drift"
    session.decide("continue")
    assert (session.result, session.calls(pay)) == ([5, "sent"], [{"cents": 5}])


def test_how_arguments_are_spelled_is_no_drift():
    assert (
        after_deploy(lambda: read({"a": 1, "b": 2}), lambda: read(what={"b": 2, "a": 1})).state == "completed"
    )


def test_added_and_removed_reads_are_no_drift():
    other = cp.step(name="other")(lambda: 7)
    assert after_deploy(lambda: [read(1), pay(5)], lambda: [other(), pay(5)]).result == [[7, 5], "sent"]


def test_a_new_parameter_with_a_default_is_no_drift():
    wider = cp.effect(name="pay")(lambda cents, currency="EUR": cents)
    assert after_deploy(lambda: pay(5), lambda: wider(5)).state == "completed"


def test_a_renamed_effect_is_not_sent_again_unasked():
    renamed = cp.effect(name="pay_out")(lambda cents: cents)
    session = after_deploy(lambda: pay(5), lambda: renamed(5))
    assert "no longer reaches" in session.pause.message
    assert session.calls(renamed) == []
    session.decide("continue")
    assert session.result == [5, "sent"]


def test_ending_without_a_recorded_effect_is_drift():
    @cp.workflow
    def old():
        pay(5)
        cp.sleep(9)

    session = testing.start(old)
    session.deploy(cp.workflow(name="new")(lambda: "done"))
    session.skip()
    assert session.pause.reason == "drift"
    session.decide("continue")
    assert session.result == "done"


def test_an_effect_in_doubt_that_became_a_step_is_not_run():
    session = testing.start(cp.workflow(name="old")(lambda: pay(5)), stubs={pay: ConnectionError})
    as_step = cp.step(name="pay")(lambda cents: cents)
    session.deploy(cp.workflow(name="new")(lambda: as_step(5)))
    session.decide("check_again")
    assert (session.pause.reason, session.pause.choices, len(session.calls(pay))) == ("drift", ["retry"], 1)


def test_a_key_declared_after_the_send_does_not_cover_it():
    session = testing.start(cp.workflow(name="old")(lambda: pay(5)), stubs={pay: ConnectionError})
    keyed = cp.effect(name="pay", idempotent=True)(lambda cents: cents)
    session.deploy(cp.workflow(name="new")(lambda: keyed(5)))
    session.decide("check_again")
    assert (session.pause.reason, len(session.calls(pay))) == ("in_doubt", 1)


def test_a_stored_value_that_no_longer_fits_pauses_with_the_reason():
    @dataclass
    class Order:
        total: int
        currency: str

    @cp.step(name="read")
    def typed(what) -> Order: ...

    session = after_deploy(lambda: read({"total": 1}), lambda: typed({"total": 1}))
    assert "result lacks the field 'currency' of Order" in session.pause.message


def test_changed_keeps_old_sessions_on_their_course():
    def new():
        return read("new") if cp.changed("read-first") else pay(5)

    assert after_deploy(lambda: pay(5), new).result == [5, "sent"]
    assert after_deploy(new, new).result == ["new", "sent"]
