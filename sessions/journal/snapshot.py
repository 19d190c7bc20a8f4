"""Loading a session's journal."""

import json
from typing import Any
from uuid import UUID

import psycopg
from django.db import connection

from sessions.errors import NotFound
from sessions.journal.verification import damage
from sessions.protocol import Checkpoint, Child, Claim, Decision, Inherited, Late, Signal, Snapshot
from sessions.values import Blob, Store
from sessions.words import FINISHED, Kind, Reason, State, Status

_SESSION = """
    SELECT workflow_id, input, extract(epoch FROM clock_timestamp())::float8, wakeups, cancel_requested,
        rollback, overrides::text, inherited::text, steps, worker_id,
        EXISTS (SELECT FROM agent_sessions_checkpoint WHERE session_id = s.id),
        (SELECT json_agg(json_build_array(id, key, reason, choice, value, note, decided_by, position)
                         ORDER BY opened_at)::text
         FROM agent_sessions_pause WHERE session_id = s.id AND NOT applied),
        (SELECT json_agg(json_build_array(id, name, value) ORDER BY id)::text
         FROM agent_sessions_signal WHERE session_id = s.id AND taken_by IS NULL),
        (SELECT json_agg(json_build_array(key, attempt, outcome, extract(epoch FROM at), result, error))::text
         FROM agent_sessions_lateresult WHERE session_id = s.id)
    FROM agent_sessions_session s WHERE id = %s
"""
_CHECKPOINTS = """
    SELECT position, key, name, kind, status, arguments, date_part('epoch', started_at), revision, approved,
           result, promise, date_part('epoch', ended_at), attempts::text, facts::text
    FROM agent_sessions_checkpoint WHERE session_id = %s ORDER BY position
"""
_BLOBS = "SELECT digest, data, base, keep FROM agent_sessions_blob WHERE session_id = %s"
_EVENTS = """
    SELECT number, (extract(epoch FROM at) * 1000000)::bigint, actor, action, details, hash
    FROM audit_event WHERE chain = %s ORDER BY number
"""
_CHILDREN = """
    SELECT id::text, workflow_id, state, CASE WHEN id <> ALL(%s::uuid[]) THEN result END, error, rollback
    FROM agent_sessions_session
    WHERE id = ANY(%s::uuid[]) AND root = (SELECT root FROM agent_sessions_session WHERE id = %s)
"""
_DEATHS = """
    SELECT id, date_part('epoch', stopped_at) FROM agent_sessions_worker
    WHERE id = ANY(%s) AND stopped_at IS NOT NULL AND NOT remote
"""
_KINDS = {kind.value: kind for kind in Kind}
_STATUSES = {status.value: status for status in Status}


def _rows(sql: str, *parameters: Any) -> list[Any]:
    connection.ensure_connection()
    with connection.wrap_database_errors, psycopg.Cursor(connection.connection) as cursor:
        return cursor.execute(sql, parameters, binary=True).fetchall()


def load(session_id: UUID | str, token: str = "") -> Snapshot:
    """A session's journal, verified. Without its claim, call this under the row lock for a steady view."""
    session = UUID(str(session_id))
    if not (found := _rows(_SESSION, session)):
        raise NotFound(f"There is no session {session}.")
    workflow, input, now, wakeups, cancel, rollback, overrides, inherited, steps, worker, begun, *news = (
        found[0]
    )
    pauses, signals, late = (json.loads(text or "[]") for text in news)
    snapshot = Snapshot(
        Claim(str(session), token), workflow, input, now, worker or 0, wakeups, cancel, rollback
    )
    snapshot.overrides = json.loads(overrides)
    snapshot.inherited = [
        Inherited(**entry | {"kind": Kind(entry["kind"])}) for entry in json.loads(inherited)
    ]
    snapshot.decisions = [Decision(id, key, Reason(reason), *rest) for id, key, reason, *rest in pauses]
    snapshot.signals = [Signal(*row) for row in signals]
    snapshot.late = [Late(*row) for row in late]
    if begun or steps or snapshot.inherited:
        snapshot.checkpoints = _checkpoints(session)
        snapshot.blobs = [Blob(*row) for row in _rows(_BLOBS, session)]
        snapshot.children = _children(session, snapshot)
        snapshot.deaths = _deaths(snapshot.checkpoints)
    snapshot.damage = damage(snapshot, _rows(_EVENTS, session))
    return snapshot


def _checkpoints(session: UUID) -> list[Checkpoint]:
    rows = _rows(_CHECKPOINTS, session)
    parsed = json.loads(f"[{','.join([f'[{row[12]},{row[13]}]' for row in rows])}]")  # far quicker as one
    return [
        Checkpoint(row[0], row[1], row[2], _KINDS[row[3]], _STATUSES[row[4]], *row[5:12], *both)
        for row, both in zip(rows, parsed, strict=True)
    ]


def _children(session: UUID, snapshot: Snapshot) -> list[Child]:
    named = [c for c in snapshot.checkpoints if "child" in c.facts]
    ids = [c.facts["child"] for c in named]
    ids += [Store().unpack(entry.result) for entry in snapshot.inherited if entry.kind == Kind.SPAWN]
    read = [c.facts["child"] for c in named if c.kind == Kind.CHILD and c.status in FINISHED]
    return [
        Child(id, workflow, state=State(state), result=result, error=error, rollback=rollback)
        for id, workflow, state, result, error, rollback in (
            _rows(_CHILDREN, read, ids, session) if ids else ()
        )
    ]


def _deaths(checkpoints: list[Checkpoint]) -> dict[int, float]:
    attempts = [attempt for c in checkpoints if c.status not in FINISHED for attempt in c.attempts]
    workers = [attempt["worker"] for attempt in attempts if "ended" not in attempt and "worker" in attempt]
    return dict(_rows(_DEATHS, workers)) if workers else {}
