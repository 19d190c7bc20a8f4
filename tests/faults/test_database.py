"""The database drops its connections, or crashes."""

from django.db import connection

from sessions.models import Worker
from tests.support.sessions import begin, result_of
from tests.support.waiting import wait_until


def test_dropped_connections_during_a_long_step_lose_nothing(worker, target):
    worker()
    target.hold("pay")
    session = begin("script", calls=[["bare", "pay"]])
    target.await_call("pay")
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT now(), count(pg_terminate_backend(pid)) FROM pg_stat_activity"
            " WHERE pid <> pg_backend_pid() AND backend_type = 'client backend'"
        )
        dropped_at, _ = cursor.fetchone()
    wait_until(Worker.objects.filter(heartbeat_at__gt=dropped_at).exists)
    target.release("pay")
    assert (result_of(session), target.ledger) == ([1], {"pay": 1})


def test_a_result_that_comes_while_the_database_is_down_is_saved_on_its_return(installation, worker, target):
    running = worker()
    target.hold("pay")
    session = begin("script", calls=[["bare", "pay"]])
    target.await_call("pay")
    installation.stop_postgres(crash=True)
    target.release("pay")
    running.wait_for("Waiting for the database")
    installation.start_postgres()
    assert (result_of(session), target.ledger) == ([1], {"pay": 1})
    assert session.interruptions.get().cause == "database_lost"


def test_a_crash_in_the_middle_of_recovering_fifty_sessions(installation, worker, target):
    first = worker()
    target.hold("slow")
    calls = [[["bare", f"pay {n}"], ["read", "slow"], ["keyed", f"mail {n}"]] for n in range(50)]
    sessions = [begin("script", calls=each) for each in calls]
    target.await_call("slow", 50)
    first.kill()
    target.release("slow")
    worker()
    target.await_call("slow", 55)
    installation.restart_postgres(crash=True)
    for session in sessions:
        assert result_of(session)[::2] == [1, 1]
    assert len(target.ledger) == 101
