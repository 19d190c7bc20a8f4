"""Send wake-ups again for queued sessions, but no more than the living workers have room for."""

from django.db import connection

from controlplane.contract.words import State
from sessions.lifecycle import transitions
from sessions.lifecycle.recovery import SUSPECT_AFTER
from sessions.models import Session

EVERY = 1.0
WHEN = [Session.objects.filter(state=State.QUEUED)]

# A stalled or frozen worker offers no room. As a join, `due` may be worked out anew for each queued session,
# since after a burst the statistics still say that there are none.
_REPEAT = """
    WITH running AS (
        SELECT worker_id, workflow_id, count(*) AS sessions FROM agent_sessions_session
        WHERE worker_id IS NOT NULL GROUP BY 1, 2
    ), free AS (
        SELECT unnest(workflows) AS name,
               concurrency - coalesce((SELECT sum(sessions) FROM running WHERE worker_id = w.id), 0) AS slots
        FROM agent_sessions_worker w
        WHERE stopped_at IS NULL AND NOT draining AND NOT remote AND polled_at > now() - interval '10 seconds'
    ), room AS (
        SELECT f.name, least(
            sum(greatest(free.slots, 0)), 500,
            f.concurrency - coalesce((SELECT sum(sessions) FROM running WHERE workflow_id = f.name), 0)
        )::integer AS slots
        FROM agent_sessions_workflow f JOIN free USING (name) GROUP BY f.name
    ), due AS (
        SELECT oldest.id FROM room, LATERAL (
            SELECT id, woken_at FROM agent_sessions_session
            WHERE state = 'queued' AND workflow_id = room.name ORDER BY crashes >= %(suspect)s, queued_at
            LIMIT greatest(room.slots, 0)
        ) oldest WHERE oldest.woken_at < now() - interval '2 seconds'
    )
    UPDATE agent_sessions_session SET woken_at = now()
    WHERE id = ANY(ARRAY(
        SELECT id FROM agent_sessions_session WHERE id = ANY(ARRAY(SELECT id FROM due)) AND state = 'queued'
        FOR NO KEY UPDATE SKIP LOCKED))
    RETURNING id, workflow_id
"""


def run() -> None:
    with connection.cursor() as cursor:
        cursor.execute(_REPEAT, {"suspect": SUSPECT_AFTER})
        repeated = cursor.fetchall()
    transitions.send_wakeups(repeated)
