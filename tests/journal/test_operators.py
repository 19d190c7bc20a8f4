"""What the engine may assume of every journal while people and the clock act on its sessions."""

import uuid
from dataclasses import replace

import pytest

from controlplane.contract.errors import Conflict, Invalid
from controlplane.contract.protocol import Checkpoint, Child, Ending, Late, Question, Suspension, Write
from controlplane.contract.values import dumps, loads
from controlplane.contract.words import UNDO, Kind, Reason, State, Status, Stop

LONG_AGO = 1_700_000_000.5


def write(key="read#1", kind=Kind.STEP, status=Status.RUNNING, position=1, revision=1, **beside):
    return Write(Checkpoint(position, key, "read", kind, status, "{}", LONG_AGO, revision), **beside)


def finished(begun):
    return Write(replace(begun.checkpoint, status=Status.DONE, revision=2, result="1"))


def let_go(world, claim, **suspension):
    assert world.journal.suspend(claim, Suspension(world.journal.claim(claim).wakeups, **suspension))


def ask(world, reason=Reason.QUESTION, choices=("answer",), status=Status.PENDING, **more):
    """Leave the session paused, and give the pause's id."""
    claim, _ = world.claim()
    asked = Question(str(uuid.uuid4()), "read#1", reason, "Well?", list(choices), **more)
    world.journal.begin(claim, write(kind=Kind.EFFECT, status=status, opens=asked))
    let_go(world, claim)
    return asked.id


def spawning(position=1):
    child = str(uuid.uuid4())
    spawn = write(f"spawn#{position}", Kind.SPAWN, Status.DONE, position, child=Child(child, "flow"))
    spawn.checkpoint.result, spawn.checkpoint.facts = dumps(child), {"child": child}
    return spawn


def spawn(world, claim, position=1):
    made = spawning(position)
    assert world.journal.begin(claim, made) is None
    return made.child.id


def complete(world, claim):
    world.journal.end(claim, Ending(State.COMPLETED, dumps(1)))


def test_a_signal_says_when_it_was_sent(world):
    claim, before = world.claim()
    world.signal("go", 1)
    between = world.journal.claim(claim)
    world.signal("go", 2)
    after = world.journal.claim(claim)
    first, second = after.signals
    assert before.now < first.at < between.now < second.at < after.now


def test_a_pause_stops_a_begin_but_not_a_finish_and_only_resuming_lifts_it(world):
    claim, _ = world.claim()
    world.journal.begin(claim, begun := write())
    for _ in range(2):
        world.pause()
    assert world.state() == "running"
    world.journal.finish(claim, finished(begun))
    assert world.journal.begin(claim, write("read#2", position=2)) == Stop.PAUSE
    let_go(world, claim, stop=Stop.PAUSE, wake_at=LONG_AGO)
    world.signal("go", 1)
    world.sweep()
    assert (world.state(), world.claim()[1]) == ("paused", None)
    world.resume()
    claim, snapshot = world.claim()
    assert (snapshot.decisions, len(snapshot.signals)) == ([], 1)
    assert world.journal.begin(claim, write("read#2", position=2)) is None


def test_a_decision_is_kept_through_a_pause_and_resuming_makes_none(world):
    asked = ask(world)
    with pytest.raises(Conflict):
        world.resume()
    world.pause()
    world.decide(asked, "answer", "yes")
    assert world.state() == "paused"
    world.resume()
    assert [decision.choice for decision in world.claim()[1].decisions] == ["answer"]


def test_a_paused_session_may_still_complete_and_then_takes_no_request(world):
    claim, _ = world.claim()
    world.pause()
    complete(world, claim)
    for request in (world.pause, world.resume, world.cancel, lambda: world.signal("go", 1)):
        with pytest.raises(Conflict, match="already ended: it is completed"):
            request()


@pytest.mark.parametrize("effects_only", [False, True])
def test_a_hold_stops_a_begin_until_it_is_lifted(world, effects_only):
    claim, _ = world.claim()
    world.journal.begin(claim, begun := write(kind=Kind.EFFECT))
    world.hold_effects() if effects_only else world.hold()
    assert world.journal.begin(claim, begun) is None
    world.journal.finish(claim, finished(begun))
    assert world.journal.begin(claim, write("pay#1", Kind.EFFECT, position=3)) == Stop.HOLD
    assert world.journal.begin(claim, write("read#2", position=2)) == (None if effects_only else Stop.HOLD)
    let_go(world, claim, stop=Stop.HOLD)
    world.sweep()
    assert world.state() == "waiting"
    world.release_effects() if effects_only else world.release()
    world.sweep()
    assert world.journal.begin(world.claim()[0], write("pay#1", Kind.EFFECT, position=3)) is None


def test_a_cancel_comes_before_a_pause_and_a_pause_before_a_hold(world):
    claim, _ = world.claim()
    for request, stop in [(world.hold, Stop.HOLD), (world.pause, Stop.PAUSE), (world.cancel, Stop.CANCEL)]:
        request()
        assert world.journal.begin(claim, write()) == stop
    with pytest.raises(Conflict, match="being cancelled"):
        world.pause()


def test_a_session_at_rest_is_cancelled_without_a_worker(world):
    ask(world)
    world.pause()
    for _ in range(2):
        world.cancel()
        assert (world.state(), world.claim()[1]) == ("cancelled", None)


def test_a_cancel_keeps_a_doubt_open(world):
    asked = ask(world, Reason.IN_DOUBT, ["happened"], Status.UNKNOWN)
    world.cancel()
    _, snapshot = world.claim()
    assert (snapshot.cancel, [(d.id, d.choice) for d in snapshot.decisions]) == (True, [(asked, "")])


@pytest.mark.parametrize("root_has_ended", [False, True])
def test_a_cancel_reaches_past_a_child_that_has_ended(world, root_has_ended):
    root, _ = world.claim()
    child, _ = world.claim(spawn(world, root))
    idle, (busy, _) = spawn(world, child), world.claim(spawn(world, child, 2))
    complete(world, child)
    complete(world, root) if root_has_ended else let_go(world, root)
    world.cancel()
    assert world.journal.begin(busy, spawning()) == Stop.CANCEL
    complete(world, busy)
    assert [world.state(one) for one in (world.id, child.session, idle, busy.session)] == [
        "completed" if root_has_ended else "cancelled",
        "completed",
        "cancelled",
        "cancelled",
    ]


def test_a_rollback_lets_only_undos_begin_and_outlasts_a_completion(world):
    claim, _ = world.claim()
    world.pause()
    world.rollback()
    assert world.journal.begin(claim, write()) == Stop.CANCEL
    complete(world, claim)
    claim, snapshot = world.claim()
    assert (snapshot.rollback, snapshot.cancel, snapshot.decisions) == (True, False, [])
    assert world.journal.begin(claim, write(f"{UNDO}pay#1")) is None
    world.journal.end(claim, Ending(State.CANCELLED, rolled_back=True))
    world.rollback()
    assert world.state() == "cancelled"


def test_asking_for_a_rollback_again_keeps_its_question_or_goes_on_after_a_cancel(world):
    complete(world, world.claim()[0])
    world.rollback()
    claim, _ = world.claim()
    asked = Question(str(uuid.uuid4()), f"{UNDO}rest", Reason.QUESTION, "By hand?", ["answer"])
    world.journal.begin(claim, write(asked.key, Kind.QUESTION, Status.PENDING, opens=asked))
    let_go(world, claim)
    world.rollback()
    assert world.state() == "paused"
    world.cancel()
    assert world.state() == "cancelled"
    world.rollback()
    _, snapshot = world.claim()
    assert (snapshot.rollback, snapshot.cancel) == (True, False)


def order_rollback(world, claim, child, position=2):
    order = Child(child, "flow", rollback=True)
    ordering = write(f"{UNDO}spawn#{position - 1}", Kind.CHILD, Status.PENDING, position, child=order)
    ordering.checkpoint.facts = {"child": child}
    assert world.journal.begin(claim, ordering) is None


def awaiting_a_childs_rollback(world):
    claim, _ = world.claim()
    child = spawn(world, claim)
    complete(world, world.claim(child)[0])
    world.rollback()
    order_rollback(world, claim, child)
    return claim, child


def test_a_rollback_brings_an_ended_child_back(world):
    _, child = awaiting_a_childs_rollback(world)
    assert world.claim(child)[1].rollback


def test_an_order_for_a_finished_rollback_is_news_to_its_sender(world):
    claim, child = awaiting_a_childs_rollback(world)
    world.journal.end(world.claim(child)[0], Ending(State.CANCELLED, rolled_back=True))
    wakeups = world.journal.claim(claim).wakeups
    order_rollback(world, claim, child, 3)
    assert world.state(child) == "cancelled"
    assert not world.journal.suspend(claim, Suspension(wakeups))


def test_a_parent_learns_that_its_childs_rollback_was_cancelled(world):
    claim, child = awaiting_a_childs_rollback(world)
    assert world.journal.claim(claim).not_undone == {}
    world.cancel(child)
    assert world.journal.claim(claim).not_undone == {child: [child]}


def test_a_childs_rollback_that_was_cancelled_with_its_parents_goes_on_with_it(world):
    claim, child = awaiting_a_childs_rollback(world)
    let_go(world, claim)
    world.cancel()
    assert world.state(child) == "cancelled"
    world.rollback()
    _, snapshot = world.claim(child)
    assert (snapshot.rollback, snapshot.cancel) == (True, False)


def test_a_pause_past_its_time_takes_no_decision_even_before_the_sweep(world):
    asked = ask(world, Reason.APPROVAL, ["approve"], expires=LONG_AGO)
    with pytest.raises(Conflict, match="expired"):
        world.decide(asked, "approve")
    world.sweep()
    assert [decision.choice for decision in world.claim()[1].decisions] == ["expired"]


def test_a_decision_is_checked_and_an_approval_keeps_only_what_was_edited(world):
    schema = {"properties": {"cents": {"type": "integer"}, "to": {"type": "string"}}, "type": "object"}
    choices, arguments = ["approve", "reject"], dumps({"cents": 5, "to": "kim"})
    asked = ask(world, Reason.APPROVAL, choices, arguments=arguments, schema=schema)
    for choice, value in [("approve", {"cents": "x"}), ("approve", 4), ("reject", {})]:
        with pytest.raises(Invalid):
            world.decide(asked, choice, value)
    world.decide(asked, "approve", {"cents": 4, "to": "kim"})
    assert [loads(decision.value) for decision in world.claim()[1].decisions] == [{"cents": 4}]


def test_an_answer_of_nothing_is_checked_like_any_other(world):
    asked = ask(world, schema={"type": "string"})
    with pytest.raises(Invalid, match="does not fit"):
        world.decide(asked, "answer", None)
    assert world.state() == "paused"


def test_a_late_result_needs_its_step_and_is_dated_by_the_journal(world):
    claim, before = world.claim()
    world.journal.begin(claim, write(kind=Kind.EFFECT))
    for key in ("read#1", "other#1"):
        world.journal.report_late(claim, Late(key, 1, "ok", LONG_AGO, "1"))
    (late,) = world.journal.claim(claim).late
    assert late.key == "read#1"
    assert late.at > before.now
