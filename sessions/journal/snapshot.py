"""Loading a session's journal."""

import json
from collections.abc import Iterable
from typing import Any
from uuid import UUID

import psycopg
from django.db import connection
from pydantic_core import from_json

from audit.hashing import GENESIS
from controlplane.contract.errors import NotFound
from controlplane.contract.files import PREFIX
from controlplane.contract.protocol import (
    Bookmark,
    Checkpoint,
    Child,
    Claim,
    Decision,
    Inherited,
    Late,
    Signal,
    Snapshot,
)
from controlplane.contract.values import Blob, Store
from controlplane.contract.words import FINISHED, UNDO, Kind, Reason, State, Status
from sessions.journal.verification import damage, damage_since

_CHECKPOINTS = """
    SELECT position, key, name, kind, status, arguments, date_part('epoch', started_at), revision, approved,
           result, promise, date_part('epoch', ended_at), attempts::text, facts::text
    FROM agent_sessions_checkpoint WHERE session_id = %s AND position >= %s ORDER BY position
"""
_BLOBS = f"""
    SELECT digest, data, base, keep FROM agent_sessions_blob
    WHERE session_id = %s AND NOT starts_with(digest, '{PREFIX}')
"""
_EVENTS = """
    SELECT number, (extract(epoch FROM at) * 1000000)::bigint, actor, action, details, hash
    FROM audit_event WHERE chain = %s AND number >= %s ORDER BY number
"""
_SENT = "SELECT id, date_part('epoch', sent_at) FROM agent_sessions_signal WHERE id = ANY(%s::bigint[])"
_DEATHS = """
    SELECT id, date_part('epoch', stopped_at) FROM agent_sessions_worker
    WHERE id = ANY(%s::integer[]) AND stopped_at IS NOT NULL AND NOT remote
"""
# A child stands as the latest session of its chain does, and is rolled back once the others are too.
# If a cancel has ended that, the last column has the sessions that it left.
# Roots are compared as text, or PostgreSQL may read the whole family to find one child.
_CHILDREN = """
    SELECT child.id::text, s.workflow_id, s.state,
        CASE WHEN child.id <> ALL(%s::uuid[]) THEN s.result END, s.error,
        CASE WHEN s.rollback THEN NOT EXISTS (
            SELECT FROM agent_sessions_session
            WHERE chain = s.chain AND id <> s.id AND (NOT rollback OR ended_at IS NULL)) ELSE false END,
        CASE WHEN s.rollback THEN (
            SELECT array_agg(id::text ORDER BY events_before DESC)
                       FILTER (WHERE cancel_requested OR NOT rollback)
            FROM agent_sessions_session WHERE id = s.id OR chain = s.chain
            HAVING bool_and(ended_at IS NOT NULL) AND bool_or(rollback AND cancel_requested)) END
    FROM unnest(%s::uuid[]) AS child(id) JOIN agent_sessions_session s ON s.id = latest_session(child.id)
    WHERE s.root::text = (SELECT root::text FROM agent_sessions_session WHERE id = %s)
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
    if not (facts := _rows("SELECT session_facts(%s)", session)[0][0]):
        raise NotFound(f"There is no session {session}.")
    return load_rest(Claim(str(session), token), facts)[0]


def load_rest(claim: Claim, facts: str | bytes, since: Bookmark | None = None) -> tuple[Snapshot, Bookmark]:
    """From what the SQL function `session_facts` gave. For `since`, see `SqlJournal.claim_since`."""
    *head, overrides, inherited, pauses, signals, late, _, has_blobs, short = json.loads(facts)
    session, snapshot = UUID(claim.session), Snapshot(claim, *head)
    snapshot.overrides = overrides
    snapshot.inherited = [Inherited(**entry | {"kind": Kind(entry["kind"])}) for entry in inherited]
    snapshot.decisions = [Decision(id, key, Reason(reason), *rest) for id, key, reason, *rest in pauses or ()]
    snapshot.signals = _signals(signals) if signals else []
    snapshot.late = [Late(*row) for row in late or ()]
    if short and not since:
        steps, events = (part or [] for part in short)
        snapshot.checkpoints = [_checkpoint(row, row[12:]) for row in steps]
        events = [(*event[:5], bytes.fromhex(event[5])) for event in events]
    else:
        snapshot.checkpoints = _checkpoints(session, since.position if since else 0)
        events = _rows(_EVENTS, session, since.event if since else 0)
    snapshot.blobs = [Blob(*row) for row in _rows(_BLOBS, session)] if has_blobs and not since else []
    snapshot.deaths = _deaths(snapshot.checkpoints)
    _add_children(snapshot, session, since.children if since else ())
    snapshot.damage = damage_since(since, snapshot, events) if since else damage(snapshot, events)
    if snapshot.signals and not snapshot.damage:
        _stretch_waits(snapshot, events)
    return snapshot, _bookmark(snapshot, events)


def _bookmark(snapshot: Snapshot, events: list[Any]) -> Bookmark:
    steps = snapshot.checkpoints
    end = steps[-1].position + 1 if steps else 1
    unfinished = (step for step in steps if step.status not in FINISHED)
    if snapshot.rollback:  # it never comes back to the workflow's waits, or to a child's result
        unfinished = (step for step in unfinished if step.key.startswith(UNDO))
    position = next((step.position for step in unfinished), end)
    unread = frozenset(() if snapshot.rollback else (child.id for child in snapshot.children))
    if unread:
        unread = unread.difference(_read_children(steps))
    number, *_, hashed = events[-1] if events else (0, GENESIS)
    return Bookmark(number, hashed, position, unread, tuple(snapshot.decisions))


def _signals(rows: list[Any]) -> list[Signal]:
    """Their times are not among the facts, whose shape older workers rely on."""
    sent = dict(_rows(_SENT, [row[0] for row in rows]))
    return [Signal(id, name, value, sent.get(id, 0.0)) for id, name, value in rows]


def _deaths(steps: list[Checkpoint]) -> dict[int, float]:
    attempts = (attempt for step in steps if step.status not in FINISHED for attempt in step.attempts)
    workers = {attempt.get("worker") for attempt in attempts if "ended" not in attempt}
    return dict(_rows(_DEATHS, [*workers])) if workers else {}


def _stretch_waits(snapshot: Snapshot, events: list[Any]) -> None:
    """No wait for a signal is over before it is on record.

    A worker's clock lags by the time that its snapshot took to reach it, so by that clock alone a wait with
    no time to spare would miss a signal that came just before it.
    """
    timed = (c for c in snapshot.checkpoints if isinstance(c.facts.get("until"), float))
    waits = {c.position: c for c in timed if c.kind == Kind.SIGNAL}
    for _, microseconds, _, action, details, _ in events if waits else ():
        if action == "signal.waiting" and (wait := waits.pop(json.loads(details)["step"], None)):
            wait.facts["until"] = max(wait.facts["until"], microseconds / 1e6)


def _checkpoint(row: Any, parsed: list[Any]) -> Checkpoint:
    return Checkpoint(row[0], row[1], row[2], _KINDS[row[3]], _STATUSES[row[4]], *row[5:12], *parsed)


def _checkpoints(session: UUID, first: int) -> list[Checkpoint]:
    rows = _rows(_CHECKPOINTS, session, first)
    parsed = from_json(f"[{','.join([f'[{row[12]},{row[13]}]' for row in rows])}]")  # far quicker as one
    return [_checkpoint(row, both) for row, both in zip(rows, parsed, strict=True)]


def _read_children(steps: list[Checkpoint]) -> list[str]:
    return [
        c.facts["child"]
        for c in steps
        if "child" in c.facts and c.kind == Kind.CHILD and c.status in FINISHED
    ]


def _add_children(snapshot: Snapshot, session: UUID, earlier: Iterable[str]) -> None:
    named = [c for c in snapshot.checkpoints if "child" in c.facts]
    ids = [*earlier, *(c.facts["child"] for c in named)]
    ids += [Store().unpack(entry.result) for entry in snapshot.inherited if entry.kind == Kind.SPAWN]
    rows = _rows(_CHILDREN, _read_children(named), list(dict.fromkeys(ids)), session) if ids else ()
    for id, workflow, state, result, error, rollback, left in rows:
        child = Child(id, workflow, state=State(state), result=result, error=error, rollback=rollback)
        snapshot.children.append(child)
        if left:
            snapshot.not_undone[id] = left
