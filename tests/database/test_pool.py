from contextlib import ExitStack

import psycopg
from django.db import connection


def test_connections_that_the_server_dropped_are_not_handed_out(transactional_db, postgres):
    connection.ensure_connection()
    connection.close()
    with ExitStack() as stack:
        pids = [stack.enter_context(connection.pool.connection()).info.backend_pid for _ in range(8)]
    with psycopg.connect(postgres.conninfo) as other:
        other.execute("SELECT pg_terminate_backend(pid, 30000) FROM unnest(%s::int[]) pid", [pids])
    with connection.cursor() as cursor:
        assert cursor.execute("SELECT pg_backend_pid()").fetchone()[0] not in pids
