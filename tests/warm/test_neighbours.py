"""Two real workers: the keeper has a session warm, and the other gets all its wake-ups."""

import pytest

from sessions.actions.signal import signal
from sessions.actors import SYSTEM
from sessions.models import Worker
from tests.support.sessions import begin, reaches, result_of
from tests.support.waiting import wait_until

pytestmark = pytest.mark.long


class Pair:
    def __init__(self, installation, folder, slots=10, patience=60):
        self.folder, env = folder, {"SWITCHES": folder, "PATIENCE": patience}
        self.keeper = installation.worker("tests.warm.watched_worker", concurrency=slots, env=env)
        self.other = installation.worker("tests.warm.watched_worker", env=env)
        self.deafen(self.other)
        self.session = begin("watched_chat")
        self.say("hello")
        self.other.wait_for(f"heard of {self.session.id}")

    def deafen(self, worker):
        (switch := self.folder / str(worker.pid)).touch()
        wait_until(switch.read_text)

    def let_hear(self, worker):
        (self.folder / str(worker.pid)).unlink()

    def swap(self):
        self.deafen(self.keeper)
        self.let_hear(self.other)

    def say(self, value):
        signal(SYSTEM, reaches(self.session, "waiting").id, "message", value)

    def answered_by(self):
        """After the greeting."""
        self.say(None)
        answers = result_of(self.session)
        assert not self.session.interruptions.exists()
        return answers[1:]


def test_a_wake_up_goes_to_the_worker_that_keeps_its_session(installation, tmp_path):
    pair = Pair(installation, tmp_path)
    pair.swap()
    pair.say("again")
    assert pair.answered_by() == [pair.keeper.pid]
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


def test_a_full_keeper_leaves_the_session_to_the_other(installation, tmp_path):
    pair = Pair(installation, tmp_path, slots=1)
    errand = begin("errand", how="slowly")
    wait_until((tmp_path / "began").exists)
    pair.let_hear(pair.other)
    pair.say("again")
    assert pair.answered_by() == [pair.other.pid]
    (tmp_path / "go on").touch()
    assert result_of(errand) == pair.keeper.pid


def test_a_turn_that_was_passed_on_takes_one_of_the_keepers_slots(installation, tmp_path):
    pair = Pair(installation, tmp_path, slots=1)
    second = begin("watched_chat")
    signal(SYSTEM, reaches(second, "waiting").id, "message", "hello")
    pair.other.wait_for(f"heard of {second.id}")
    pair.swap()
    pair.say("slowly")
    wait_until((tmp_path / "began").exists)
    for said in "again", None:
        signal(SYSTEM, reaches(second, "waiting").id, "message", said)
    assert result_of(second) == [pair.keeper.pid, pair.other.pid]
    (tmp_path / "go on").touch()
    assert pair.answered_by() == [pair.keeper.pid]


@pytest.mark.parametrize("trouble", ["kill", "freeze"])
def test_a_keeper_that_does_not_answer_is_passed_over(installation, tmp_path, trouble):
    pair = Pair(installation, tmp_path, patience=0.1)
    pair.swap()
    getattr(pair.keeper, trouble)()
    pair.say("again")
    assert pair.answered_by() == [pair.other.pid]
