"""Workers that die, freeze and drain, with real processes and signals."""

from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from django.db import connection
from django.utils import timezone

from controlplane.contract.errors import Conflict
from sessions.actions.control import cancel, pause, resume
from sessions.actions.decide import decide
from sessions.actions.signal import signal
from sessions.actions.start import start
from sessions.actors import SYSTEM
from sessions.lifecycle.recovery import Lost, take_back
from sessions.models import LateResult, Session, Worker
from tests.support.sessions import begin, pause_of, reaches, result_of
from tests.support.waiting import wait_until


def script(*calls):
    return begin("script", calls=[list(call) for call in calls])


def causes(session):
    return list(session.interruptions.order_by("id").values_list("cause", flat=True))


def at_once(function, times):
    def call(_):
        try:
            return function()
        finally:
            connection.close()

    with ThreadPoolExecutor(times) as pool:
        return list(pool.map(call, range(times)))


def test_a_kill_after_the_effect_commits_leaves_one_effect(worker, target):
    first, sessions = worker(), {}
    for kind in ("keyed", "findable", "bare"):
        target.hold(kind)
        sessions[kind] = script(("read", f"before {kind}"), (kind, kind))
        target.await_call(kind)
    first.kill()
    for kind in sessions:
        target.release(kind)
    worker()
    assert result_of(sessions["keyed"]) == result_of(sessions["findable"]) == [1, 1]
    doubt = pause_of(sessions["bare"])
    assert doubt.reason == "in_doubt"
    decide(SYSTEM, doubt.id, "happened", value=1)
    assert result_of(sessions["bare"]) == [1, 1]
    assert set(target.ledger.values()) == {1}
    assert causes(sessions["bare"]) == ["worker_lost", "in_doubt"]


def test_an_approved_effect_that_commits_and_times_out_is_unknown(worker, target):
    worker()
    target.hold("pay")
    session = script(("gated", "pay"))
    decide(SYSTEM, pause_of(session).id, "approve")
    assert pause_of(session).reason == "in_doubt"
    target.release("pay")
    assert (result_of(session), target.ledger) == ([1], {"pay": 1})


@pytest.mark.long
def test_each_answer_is_used_once_across_restarts(worker):
    running, session = worker(), begin("insist")
    for answer in ("bad", "worse", "good"):
        asked = pause_of(session)
        running.kill()
        decide(SYSTEM, asked.id, "answer", value=answer)
        running = worker()
    assert result_of(session) == ["bad", "worse", "good"]


@pytest.mark.long
def test_a_step_that_blocks_for_five_leases_beside_an_idle_worker_runs_once(installation, worker, target):
    installation.environment["CONTROLPLANE_LEASE_SECONDS"] = "1.5"
    worker(), worker()
    target.hold("slow")
    session, clock = script(("read", "slow")), script(("sleep", 7.5), ("read", "woke"))
    target.await_call("slow")
    result_of(clock)
    target.release("slow")
    assert (result_of(session), target.ledger, causes(session)) == ([1], {"slow": 1, "woke": 1}, [])


@pytest.mark.long
def test_a_thawed_worker_starts_nothing_and_its_result_is_only_evidence(installation, worker, target):
    frozen = worker(env={"CONTROLPLANE_LEASE_SECONDS": "1"})
    target.hold("pay")
    session = script(("keyed", "pay"), ("bare", "mail"))
    target.await_call("pay")
    frozen.freeze()
    target.release("pay")
    other = worker()
    assert result_of(session) == [1, 1]
    frozen.thaw()
    frozen.wait_for("has passed to another worker")
    assert (target.ledger, target.callers["mail"]) == ({"pay": 1, "mail": 1}, [other.pid])
    assert LateResult.objects.get().outcome == "ok"
    assert [a["outcome"] for a in session.checkpoints.get(position=1).attempts] == ["lost", "ok"]


def test_twenty_starts_share_a_key_and_many_sweepers_take_a_session_back_once(worker, target):
    running = worker()
    target.hold("slow")
    started = at_once(lambda: start(SYSTEM, "script", {"calls": [["read", "slow"]]}, key="one")[0].id, 20)
    target.await_call("slow")
    running.kill()
    session = Session.objects.get()
    at_once(lambda: take_back(Lost(session.id, session.token, timezone.now())), 5)
    assert (set(started), causes(session)) == ({session.id}, ["worker_lost"])
    assert reaches(session, "queued").crashes == 1


def test_sigterm_finishes_the_step_hands_back_and_takes_nothing(installation, worker, target):
    installation.environment["CONTROLPLANE_WORKER_NAME"] = "same"
    old = worker()
    target.hold("pay")
    working, waiting = script(("bare", "pay"), ("read", "next")), script(("wait_for", "go"))
    target.await_call("pay")
    reaches(waiting, "waiting")
    old.terminate()
    old.wait_for("Draining")
    late = script(("read", "late"))
    new = worker()
    signal(SYSTEM, waiting.id, "go", 5)
    assert (result_of(waiting), result_of(late)) == ([5], [1])
    target.release("pay")
    assert (result_of(working), causes(working)) == ([1, 1], ["deploy"])
    assert target.callers == {"pay": [old.pid], "next": [new.pid], "late": [new.pid]}
    assert old.process.wait(30) == 0
    assert Worker.objects.filter(pid=old.pid, lost=False).exclude(stopped_at=None).exists()


def test_pause_and_cancel_let_the_effect_in_progress_be_recorded(worker, target):
    worker()
    target.hold("first"), target.hold("second")
    session = script(("bare", "first"), ("bare", "second"), ("bare", "third"))
    target.await_call("first")
    pause(SYSTEM, session.id)
    target.release("first")
    assert (pause_of(session).reason, target.ledger) == ("operator", {"first": 1})
    resume(SYSTEM, session.id)
    target.await_call("second")
    cancel(SYSTEM, session.id)
    target.release("second")
    assert list(reaches(session, "cancelled").checkpoints.values_list("status", flat=True)) == [
        "done",
        "done",
    ]
    assert "third" not in target.ledger


def test_cancel_races_with_completion_and_a_late_approval_is_refused(worker, target):
    worker()
    for n in range(15):
        session = script(("read", f"race {n}"))
        target.await_call(f"race {n}")
        try:
            cancel(SYSTEM, session.id)
        except Conflict:
            reaches(session, "completed")
        else:
            reaches(session, "cancelled")
    session = script(("approved", "pay"))
    asked = pause_of(session)
    cancel(SYSTEM, session.id)
    with pytest.raises(Conflict, match="no longer needs a decision"):
        decide(SYSTEM, asked.id, "approve")
    assert "pay" not in target.ledger


@pytest.mark.long
def test_a_step_that_always_kills_its_worker_is_paused_and_bystanders_go_on(worker, target):
    running = worker()
    target.hold("slow")
    bystander = script(("read", "slow"))
    target.await_call("slow")
    killer = script(("die",))

    def is_paused():
        nonlocal running
        killer.refresh_from_db()
        if killer.crashes >= 3 and "slow" in target.gates:
            target.release("slow")
        if not running.is_alive():
            running = worker(wait=False)
        return killer.state == "paused"

    wait_until(is_paused, timeout=180)
    assert (pause_of(killer).reason, result_of(bystander)[0] > 1) == ("crash_loop", True)
    decide(SYSTEM, pause_of(killer).id, "supply", value="skipped")
    assert result_of(killer) == ["skipped"]


def test_a_forked_child_does_not_hide_its_parents_death(worker, target):
    first = worker(env={"CONTROLPLANE_LEASE_SECONDS": "3600"})
    target.hold("slow")
    session = script(("fork",), ("read", "slow"))
    target.await_call("slow")
    parent = psutil.Process(first.pid)
    (child,) = [one for one in parent.children() if one.cmdline() == parent.cmdline()]
    try:
        parent.kill()
        target.release("slow")
        worker()
        assert result_of(session) == [None, 2]
    finally:
        child.kill()


def test_a_worker_that_heartbeats_but_takes_no_work_is_shown_and_passed_over(installation, worker, tmp_path):
    (tmp_path / "stuck.py").write_text(
        "import threading\n"
        "from tests.faults.workflows import script\n"
        "from controlplane.worker.consumer import Consumer\n"
        "Consumer.last_poll -= 60\n"
        "Consumer.await_free_thread = lambda self: threading.Event().wait()\n"
    )
    stuck = installation.worker(tmp_path / "stuck.py")
    session = script(("read", "work"))
    wait_until(lambda: Worker.objects.get(pid=stuck.pid).stalled)
    worker()
    assert result_of(session) == [1]


def test_a_session_that_waits_on_old_code_says_why_not_and_offers_a_way_on(
    installation, worker, target, tmp_path
):
    old = worker()
    session = script(("bare", "pay"), ("wait_for", "go"))
    reaches(session, "waiting")
    old.stop()
    (tmp_path / "sessions.py").write_text(
        "import controlplane as cp\n@cp.workflow\ndef script(calls):\n    return cp.wait_for('go')\n"
    )
    installation.worker(tmp_path / "sessions.py")
    signal(SYSTEM, session.id, "go", "new")
    assert "no longer reaches what this session has on record: bare (step 1)" in pause_of(session).message
    decide(SYSTEM, pause_of(session).id, "continue")
    assert result_of(session) == "new"


def test_an_effect_runs_once_beside_a_pause_and_a_child_wakes_its_parent(worker, target):
    worker()
    session = begin("together", calls=[["bare", "pay"], ["ask", "Well?"]])
    decide(SYSTEM, pause_of(session).id, "answer", value="yes")
    assert result_of(session) == [1, "yes"]
    assert result_of(begin("parent", calls=[["bare", "mail"], ["sleep", 1.1]])) == [1, None]
    assert target.ledger == {"pay": 1, "mail": 1}


def test_three_parallel_steps_match_by_identity_after_a_kill_and_the_reverse_timing(worker, target):
    first, names = worker(), ["a", "b", "c"]
    for name in names:
        target.hold(name), target.hold(f"after {name}")
    session = begin("staggered", names=names)
    for name in names:
        target.await_call(name)
        target.release(name)
        target.await_call(f"after {name}")
    first.kill()
    worker()
    for name in reversed(names):
        target.await_call(f"after {name}", 2)
        target.release(f"after {name}")
        wait_until(session.checkpoints.filter(result=f'"after {name}"').exists)
    assert result_of(session) == [[name, f"after {name}"] for name in names]
    assert [target.ledger[name] for name in names] == [1, 1, 1]
