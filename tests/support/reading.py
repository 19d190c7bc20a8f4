"""Counting the rows that PostgreSQL reads, which tells how work grows without timing it."""

from contextlib import contextmanager

from django.db import connection, transaction

_READ = """
    SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables
    WHERE relname ~ '^(agent_sessions|audit)_'
"""


@contextmanager
def reading_at_most(rows):
    with transaction.atomic(), connection.cursor() as cursor:
        (before,) = cursor.execute(_READ).fetchone()
        yield
        assert 0 < cursor.execute(_READ).fetchone()[0] - before <= rows
