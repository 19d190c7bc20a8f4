"""Take back the sessions of workers whose lock is gone, and those whose lease ran out."""

from datetime import timedelta
from functools import partial
from typing import Any

from django.conf import settings
from django.db import connection

from sessions import changes
from sessions.models.worker import WORKER_LOCK
from sessions.recovery import Lost, take_back
from sessions.sweeper import in_batches

EVERY = 0.0
GONE_FOR = timedelta(seconds=0.8)
# After the database starts, the living need a moment to connect and take their locks again.
TIME_TO_RETURN = timedelta(seconds=5)

_HELD = f"""
    SELECT objid::bigint AS id FROM pg_locks
    WHERE locktype = 'advisory' AND classid = {WORKER_LOCK} AND objsubid = 2 AND granted
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
WHEN = [
    f"""SELECT FROM agent_sessions_worker
        WHERE stopped_at IS NULL AND NOT remote AND (missing_since IS NOT NULL OR id NOT IN ({_HELD}))""",
    """SELECT FROM agent_sessions_session s WHERE worker_id IS NOT NULL AND (lease_until < now()
        OR (SELECT stopped_at IS NOT NULL FROM agent_sessions_worker WHERE id = s.worker_id))""",
]
_WATCH_LOCKS = f"""
    WITH held AS MATERIALIZED ({_HELD}), unlocked AS (
        SELECT id, id NOT IN (SELECT id FROM held) AS missing,
               now() > missing_since + %(gone_for)s
               AND now() > pg_postmaster_start_time() + %(to_return)s AS overdue
        FROM agent_sessions_worker WHERE stopped_at IS NULL AND NOT remote
    )
    UPDATE agent_sessions_worker w
    SET missing_since = CASE WHEN missing THEN coalesce(missing_since, now()) END,
        stopped_at = CASE WHEN missing AND overdue THEN now() END,
        lost = missing AND overdue IS TRUE
    FROM unlocked WHERE w.id = unlocked.id AND stopped_at IS NULL AND (missing OR missing_since IS NOT NULL)
    RETURNING lost
"""
_ABANDONED = """
    SELECT s.id, s.token, coalesce(w.missing_since, w.stopped_at, s.lease_until - %(lease)s),
           w.stopped_at IS NULL
    FROM agent_sessions_session s JOIN agent_sessions_worker w ON w.id = s.worker_id
    WHERE s.worker_id IS NOT NULL AND (
        w.stopped_at IS NOT NULL
        OR (s.lease_until < now() AND now() > pg_postmaster_start_time() + %(to_return)s))
    LIMIT 1000
"""


def run() -> None:
    terms: dict[str, Any] = {
        "gone_for": GONE_FOR,
        "to_return": TIME_TO_RETURN,
        "lease": timedelta(seconds=settings.LEASE_SECONDS),
    }
    with connection.cursor() as cursor:
        cursor.execute(_WATCH_LOCKS, terms)
        if (True,) in cursor.fetchall():
            changes.announce()
        cursor.execute(_ABANDONED, terms)
        abandoned = cursor.fetchall()
    for frozen in (False, True):
        claims = [Lost(*row[:3]) for row in abandoned if row[3] == frozen]
        in_batches(claims, partial(take_back, only_if_expired=frozen))
