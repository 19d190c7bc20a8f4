import threading

import psycopg

from controlplane.worker.presence import Presence
from sessions.models import Worker
from tests.support.waiting import wait_until


def test_a_worker_that_loses_the_database_as_it_joins_still_joins(installation):
    joined = []

    def hang_up_once(worker):
        joined.append(worker)
        if len(joined) == 1:
            pid = presence._connection.info.backend_pid
            with psycopg.connect(installation.postgres.conninfo) as other:
                other.execute("SELECT pg_terminate_backend(%s, 10000)", [pid])

    presence = Presence(["orders"], 1, hang_up_once)
    presence.join()
    try:
        row = Worker.objects.filter(id=joined[-1], stopped_at=None)
        first = row.get().heartbeat_at
        wait_until(row.filter(heartbeat_at__gt=first).exists, "its next heartbeat")
    finally:
        presence.leave()
        wait_until(lambda: all(one.name != "presence" for one in threading.enumerate()), "its thread to end")
        presence._connection.close()
    assert len(joined) == 2
