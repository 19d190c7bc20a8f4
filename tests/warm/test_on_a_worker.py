import pytest

from sessions.actions.rollback import rollback
from sessions.actions.signal import signal
from sessions.actors import SYSTEM
from tests.support.sessions import begin, reaches, result_of
from tests.support.waiting import wait_until

pytestmark = pytest.mark.long
MODULE = "tests.warm.workflows"


def say(sessions, value):
    for session in sessions:
        signal(SYSTEM, reaches(session, "waiting").id, "message", value)
    for session in sessions:
        reaches(session, "completed" if value is None else "waiting")


def test_warm_sessions_take_no_slot_and_outlive_their_worker(installation, tmp_path):
    worker = installation.worker(MODULE, concurrency=1)
    tallies = [tmp_path / name for name in "ab"]
    sessions = [begin("long_chat", tally=str(tally)) for tally in tallies]
    for n in range(5):
        say(sessions, n)
    assert [tally.read_text() for tally in tallies] == ["xx", "xx"]  # the first turn, and the first long one

    worker.kill()
    installation.await_worker(installation.start("worker", MODULE, "--warm", "0"))
    say(sessions, 5)
    say(sessions, None)
    assert [tally.read_text() for tally in tallies] == ["xxxx", "xxxx"]
    for session in sessions:
        assert result_of(session) == [0, 1, 2, 3, 4, 5] and not session.interruptions.exists()


def test_a_warm_rollback_outlives_its_worker(installation, tmp_path):
    worker, ledger = installation.worker(MODULE, concurrency=1), tmp_path / "ledger"
    ledger.touch()
    parent = reaches(begin("party", ledger=str(ledger), seats=40), "completed")
    rollback(SYSTEM, parent.id)
    wait_until(lambda: ledger.read_text().count("\n") >= 3, "the first undos", interval=0.005)
    worker.kill()
    installation.worker(MODULE, concurrency=1)
    reaches(parent, "cancelled")
    sent = dict.fromkeys(ledger.read_text().splitlines())  # one may be sent again, under its key
    assert [int(line.split()[0]) for line in sent] == list(range(40))[::-1]
