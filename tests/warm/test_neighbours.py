"""Two real workers: the keeper has a session warm, and the other gets all its wake-ups."""

import pytest

from sessions.actions.signal import signal
from sessions.actors import SYSTEM
from sessions.lifecycle.recovery import SUSPECT_AFTER
from sessions.models import Session, Worker
from tests.support.sessions import begin, reaches, result_of
from tests.support.waiting import wait_until

pytestmark = pytest.mark.long


class Pair:
    def __init__(self, installation, folder, *keepers_flags, patience=60):
        self.folder, env = folder, {"SWITCHES": folder, "PATIENCE": patience}
        self.keeper = installation.worker("tests.warm.watched_worker", *keepers_flags, env=env)
        self.other = installation.worker("tests.warm.watched_worker", env=env)
        self.deafen(self.other)
        self.session = self.greet()

    def greet(self):
        """A new session, which the keeper has warm."""
        session = begin("watched_chat")
        self.say("hello", session)
        self.other.wait_for(f"heard of {session.id}")
        return reaches(session, "waiting")

    def deafen(self, worker):
        (switch := self.folder / str(worker.pid)).touch()
        wait_until(switch.read_text)

    def swap(self):
        self.deafen(self.keeper)
        (self.folder / str(self.other.pid)).unlink()

    def say(self, value, session=None):
        signal(SYSTEM, reaches(session or self.session, "waiting").id, "message", value)

    def answered_by(self, session=None):
        """After the greeting."""
        session = session or self.session
        self.say(None, session)
        answers = result_of(session)
        assert not session.interruptions.exists()
        return answers[1:]


def test_a_wake_up_goes_to_the_worker_that_keeps_its_session(installation, tmp_path):
    pair = Pair(installation, tmp_path)
    pair.swap()
    for turn in 2, 3, 4:
        pair.say("again")
        pair.other.wait_until(lambda turn=turn: pair.other.output.count("heard of") == turn, "the next rest")
    assert pair.answered_by() == [pair.keeper.pid] * 3
    assert pair.keeper.output.count("from the top") == 2  # the first turn, and the first long one
    assert "from the top" not in pair.other.output


def test_it_still_does_after_the_database_has_restarted(installation, tmp_path):
    pair = Pair(installation, tmp_path)
    pair.swap()
    installation.restart_postgres()
    before = dict(Worker.objects.values_list("pid", "heartbeat_at"))
    wait_until(lambda: all(worker.heartbeat_at > before[worker.pid] for worker in Worker.objects.all()))
    pair.say("again")
    assert pair.answered_by() == [pair.keeper.pid]


def test_the_keeper_leaves_its_last_slot_to_the_broker(installation, tmp_path):
    pair = Pair(installation, tmp_path, "--concurrency", 2)
    errand = begin("errand", how="slowly")
    pair.keeper.wait_for("began slowly")
    pair.swap()
    pair.say("again")
    assert pair.answered_by() == [pair.other.pid]
    (tmp_path / "go on").touch()
    assert result_of(errand) == pair.keeper.pid


def test_a_turn_that_was_passed_on_takes_one_of_the_keepers_slots(installation, tmp_path):
    pair = Pair(installation, tmp_path, "--concurrency", 2)
    second = pair.greet()
    pair.swap()
    pair.keeper.wait_for("idle")
    pair.say("slowly")
    pair.keeper.wait_for("began slowly")
    pair.say("again", second)
    assert pair.answered_by(second) == [pair.other.pid]
    (tmp_path / "go on").touch()
    assert pair.answered_by() == [pair.keeper.pid]


def test_a_session_that_is_no_longer_warm_stays_with_whoever_has_its_wake_up(installation, tmp_path):
    pair = Pair(installation, tmp_path, "--warm", 1)
    second = pair.greet()
    pair.swap()
    pair.say("again")
    assert pair.answered_by() == [pair.other.pid]
    pair.say("again", second)
    assert pair.answered_by(second) == [pair.keeper.pid]


def test_a_session_that_its_keeper_may_not_claim_goes_on_elsewhere(installation, tmp_path):
    pair = Pair(installation, tmp_path)
    errand = begin("errand", how="slowly")
    pair.keeper.wait_for("began slowly")
    pair.swap()
    Session.objects.update(crashes=SUSPECT_AFTER)  # a worker runs one of these at a time
    pair.say("again")
    assert pair.answered_by() == [pair.other.pid]
    (tmp_path / "go on").touch()
    assert result_of(errand) == pair.keeper.pid


def test_a_draining_keeper_declines(installation, tmp_path):
    pair = Pair(installation, tmp_path)
    begin("errand", how="slowly")
    pair.keeper.wait_for("began slowly")
    pair.swap()
    pair.keeper.terminate()
    wait_until(Worker.objects.filter(draining=True).exists)
    pair.say("again")
    assert pair.answered_by() == [pair.other.pid]


@pytest.mark.parametrize("trouble", ["kill", "freeze"])
def test_a_keeper_that_does_not_answer_is_passed_over(installation, tmp_path, trouble):
    pair = Pair(installation, tmp_path, patience=0.1)
    pair.swap()
    getattr(pair.keeper, trouble)()
    pair.say("again")
    assert pair.answered_by() == [pair.other.pid]
