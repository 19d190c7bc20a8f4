"""The journal interface, served from PostgreSQL."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from typing import Any, TypeVar, cast
from uuid import UUID

import django.db
import psycopg
from django.conf import settings
from django.db import connection, transaction
from django.utils import timezone

from controlplane.contract.events import Emitted
from controlplane.contract.protocol import (
    Bookmark,
    Claim,
    Ending,
    Fenced,
    Late,
    Snapshot,
    Suspension,
    Veto,
    Write,
)
from controlplane.contract.remembering import Remembered
from controlplane.contract.values import Blob, clean, digest
from controlplane.contract.words import Cause, State, Stop
from sessions.actors import ENGINE
from sessions.journal import (
    files,
    outages,
    precedents,
    rates,
    releases,
    remembering,
    ruled,
    snapshot,
    turns,
    writes,
)
from sessions.lifecycle import changes, transitions
from sessions.lifecycle.interruptions import interrupt
from sessions.models import LateResult

T = TypeVar("T")
log = logging.getLogger(__name__)

MAX_PARTIAL = 100_000
# A locked row is being written by its driver, which keeps its claim as a heartbeat would.
_HEARTBEAT = """
    WITH held AS (
        SELECT s.id, s.token FROM agent_sessions_session s
        JOIN unnest(%s::uuid[], %s::uuid[]) AS claim(id, token) USING (id, token)
    ), renewed AS (
        UPDATE agent_sessions_session SET lease_until = now() + make_interval(secs => %s)
        WHERE id IN (SELECT id FROM agent_sessions_session WHERE (id, token) IN (SELECT * FROM held)
                     FOR NO KEY UPDATE SKIP LOCKED)
    )
    SELECT token::text FROM held
"""
# Only a cancel cuts short a step that is running.
_SHOW = """
    UPDATE agent_sessions_session SET partial_key = %s, partial = %s, progress_at = now()
    WHERE id = %s AND token = %s
    RETURNING why_stop(partial_key, 'step', cancel_requested, rollback, false, false),
        set_config('synchronous_commit', 'off', true)
"""


def _passing(error: BaseException) -> bool:
    """Whether waiting can cure it: a lost connection, a full disk, a standby not yet promoted."""
    if isinstance(error, django.db.Error) and error.__cause__:
        error = error.__cause__
    if isinstance(error, psycopg.Error) and error.sqlstate:
        return error.sqlstate.startswith(("08", "28", "40", "53", "55", "57", "58", "25006", "25P03"))
    lost = (
        psycopg.OperationalError,
        psycopg.InterfaceError,
        django.db.OperationalError,
        django.db.InterfaceError,
    )
    return isinstance(error, lost)


class SqlJournal:
    """A `patient` journal waits for a lost database, however long; any other raises its error.

    One without a worker (0) passes on a remote agent's writes. `ScopedJournal` has judged those against the
    family's forks, so they are never sent back for want of a comparison, which an older agent cannot make.
    """

    def __init__(self, worker: int, *, patient: bool = True) -> None:
        self.worker = worker
        self._patient = patient

    def claim(self, claim: Claim) -> Snapshot | None:
        loaded = self.claim_since(claim, None)
        return loaded[0] if loaded else None

    def claim_since(self, claim: Claim, since: Bookmark | None) -> tuple[Snapshot, Bookmark] | None:
        """`claim`. With a bookmark, the snapshot has no blobs, and only the checkpoints from there on.

        It then has `damage` also if the chain does not go on from the bookmark, or tells of an earlier one.
        """
        return self._persist(self._claim, claim, since)

    def begin(self, claim: Claim, write: Write) -> Stop | Veto | None:
        try:
            if write.sends or write.asks_approval:
                return self.judging(claim, write).begin()
            return cast(Stop | None, self._write(claim, True, write))
        except rates.NoSlot:
            return self._persist(rates.await_slot, claim, write)

    def finish(self, claim: Claim, write: Write) -> None:
        if write.asks_approval:
            self.judging(claim, write, begin=False).ask(may_refuse=False)
        else:
            self._write(claim, False, write)

    def judging(self, claim: Claim, write: Write, *, begin: bool = True) -> ruled.Judging:
        return ruled.Judging(claim, write, partial(self._write, claim, begin), self._persist)

    def suspend(self, claim: Claim, suspension: Suspension) -> bool:
        return self._persist(releases.suspend, claim, suspension, holder=claim)

    def end(self, claim: Claim, ending: Ending) -> None:
        self._persist(_end, claim, ending, holder=claim)

    def heartbeat(self, claims: list[Claim]) -> list[Claim]:
        terms = [[c.session for c in claims], [c.token for c in claims], settings.LEASE_SECONDS]
        held = {token for (token,) in self._persist(_query, _HEARTBEAT, terms)}
        return [claim for claim in claims if claim.token not in held]

    def report_late(self, claim: Claim, late: Late) -> None:
        self._persist(_report_late, claim, late)

    def show(self, claim: Claim, key: str, text: str) -> Stop | None:
        terms = [key, clean(text[-MAX_PARTIAL:]), claim.session, claim.token]
        if not (rows := self._persist(_query, _SHOW, terms)):
            raise Fenced
        changes.announce_committed(claim.session)
        return Stop.CANCEL if rows[0][0] else None

    def emit(self, claim: Claim, event: Emitted) -> None:
        terms = [claim.session, claim.token, event.key, event.step, event.name, event.data]
        if not self._persist(_query, "SELECT emit_event(%s, %s, %s, %s, %s, %s)", terms)[0][0]:
            raise Fenced
        changes.announce_committed(claim.session)

    def recall(self, claim: Claim, subject: str) -> dict[str, str]:
        return self._persist(remembering.recall, claim, subject)

    def remember(self, claim: Claim, change: Remembered) -> None:
        self._persist(remembering.remember, claim, change)

    def put_files(self, claim: Claim, blobs: list[Blob]) -> None:
        self._persist(files.put, claim, blobs)

    def get_files(self, claim: Claim, names: list[str]) -> list[Blob]:
        return self._persist(files.get, claim, names)

    def admit(self, claim: Claim, target: str) -> float:
        return self._persist(outages.admit, target)

    def mark(self, claim: Claim, target: str, up: bool) -> None:
        self._persist(outages.mark, target, up)

    def _claim(self, claim: Claim, since: Bookmark | None) -> tuple[Snapshot, Bookmark] | None:
        if not (answer := turns.claim(claim, self.worker)):
            return None
        changes.announce_committed(claim.session)
        loaded, bookmark = snapshot.load_rest(Claim(str(UUID(claim.session)), claim.token), answer[1:], since)
        if answer[:1] == b"t":  # its family has a fork
            loaded.precedents = precedents.load(claim.session)
        return loaded, bookmark

    def _write(
        self, claim: Claim, begin: bool, write: Write, ruling: ruled.Record | None = None
    ) -> Stop | bytes | None:
        plain, judged = writes.is_plain(write), not self.worker
        send = writes.write_plainly if plain else writes.write_together
        stop = self._persist(send, claim, write, begin, judged, ruling, holder=claim, orm=not plain)
        changes.announce_committed(claim.session)
        return stop

    def _persist(
        self, operation: Callable[..., T], *arguments: Any, holder: Claim | None = None, orm: bool = True
    ) -> T:
        """Repeat an operation until the database has taken it, and hold no connection afterwards."""
        if orm and asyncio._get_running_loop():
            # An async workflow has called a plain step, and Django refuses to run on a loop's thread.
            with ThreadPoolExecutor(1) as apart:
                return apart.submit(self._persist, operation, *arguments, holder=holder).result()
        onset, failures = None, 0
        while True:
            try:
                if onset and holder and failures > 1:
                    self._persist(_record_loss, holder, onset)
                    holder = None
                return operation(*arguments)
            except Exception as error:
                if not (self._patient and _passing(error)):
                    raise
                onset, failures = onset or timezone.now(), failures + 1
                if failures == 2:
                    log.warning("Waiting for the database: %s", " ".join(str(error).split()))
            finally:
                if orm and not connection.in_atomic_block:
                    connection.close()
            time.sleep(min(0.1 * failures, 1.0))


def _end(claim: Claim, ending: Ending) -> None:
    if ending.state == State.COMPLETED and not ending.restart and ending.result and "\0" not in ending.result:
        terms = turns.Completing.of(claim, ending.result)
        # A child's end waits for its parent's lock, so it keeps off the connections that all steps share.
        if turns.complete(terms) or _query("SELECT complete_child(%s, %s, %s, %s)", list(terms))[0][0]:
            return changes.announce_committed(claim.session)
    return releases.end(claim, ending)


def _query(sql: str, terms: list[Any]) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, terms)
        return list(cursor.fetchall())


@transaction.atomic
def _record_loss(claim: Claim, onset: datetime) -> None:
    session = transitions.lock(claim.session)
    if str(session.token) == claim.token and not session.interruptions.filter(onset=onset).exists():
        interrupt(session, Cause.DATABASE_LOST, onset, "database", "The database could not be reached")


@transaction.atomic
def _report_late(claim: Claim, late: Late) -> None:
    session = transitions.lock(claim.session)
    step = session.checkpoints.filter(key=late.key).values("position", "name").first()
    if step is None or session.erased_at:
        return
    outcome = {"outcome": late.outcome, "result": late.result, "error": clean(late.error)}
    _, new = LateResult.objects.get_or_create(
        session=session, key=late.key, attempt=late.attempt, defaults=outcome
    )
    if new:
        result = late.result and digest(late.result)
        facts = {"step": step["position"], "name": step["name"], "attempt": late.attempt}
        transitions.record(
            session, ENGINE, "effect.late_result", **facts, outcome=late.outcome, result=result
        )
        transitions.wake(session)
