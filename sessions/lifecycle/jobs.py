"""Acting on any number of sessions: in short transactions, a few statements for each batch.

The sessions that remain are on record, so the sweeper goes on if whoever asked dies. A transaction that holds
some sessions never waits for another: it leaves that one to a later transaction, which waits empty-handed.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.db import connection, transaction
from django.db.models.functions import Now

from controlplane.contract.errors import NotFound, Refusal
from controlplane.contract.words import ENDED, Role
from sessions.actors import Actor
from sessions.lifecycle import chains, changes, transitions
from sessions.models import Job, JobItem, Session

BATCH = 100
_LEAST = 10  # what a round counts as, so that a deep and narrow family is also done in several
_LEFT_AFTER = timedelta(seconds=3)
_ADD = """
    INSERT INTO agent_sessions_jobitem (job_id, session, above, remark, refused, done)
    SELECT %s, session, above, remark, refused, refused
    FROM unnest(%s::uuid[], %s::uuid[], %s::text[], %s::boolean[]) AS new(session, above, remark, refused)
    ON CONFLICT DO NOTHING
"""
_NEXT = """
    SELECT id, session, above FROM agent_sessions_jobitem WHERE job_id = %s AND NOT done ORDER BY id LIMIT %s
"""
_SETTLE = """
    UPDATE agent_sessions_jobitem i
    SET done = true, refused = why <> '', remark = coalesce(nullif(why, ''), remark)
    FROM unnest(%s::bigint[], %s::text[]) AS settled(id, why) WHERE i.id = settled.id
"""
_watcher: ContextVar[Callable[[Job], object] | None] = ContextVar("watcher", default=None)


class Item(NamedTuple):
    session: UUID
    above: UUID | None = None
    remark: str = ""
    refused: bool = False


@dataclass
class Batch:
    """Locked sessions, and what an action makes of them."""

    job: Job
    actor: Actor
    sessions: list[Session]
    above: Mapping[UUID, set[UUID | None]]  # for each, the sessions that led to it; None if it was chosen
    refusals: dict[UUID, str] = field(default_factory=dict)
    onward: list[Item] = field(default_factory=list)

    def is_chosen(self, session: Session) -> bool:
        return None in self.above[session.id]

    def passing(self, check: Callable[[Session], object]) -> list[Session]:
        """Those for which `check` raises no refusal. The others are refused."""
        for session in self.sessions:
            with self.refusing(session):
                check(session)
        return [session for session in self.sessions if session.id not in self.refusals]

    @contextmanager
    def refusing(self, session: Session) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            self.refusals[session.id] = str(refusal)


@dataclass(frozen=True)
class Action:
    name: str
    step: Callable[[Batch], None]
    close: Callable[[Job, Actor], None] = lambda job, actor: None  # commits with the job's end
    to_end: bool = False  # it may end a session, and so needs the parent's lock
    to_latest: bool = False  # a chosen session that has restarted stands for the latest of its chain


def create(action: Action, actor: Actor, items: Iterable[Item], note: str, **terms: Any) -> Job:
    """The caller has checked the actor's role for each item, masked the note and opened a transaction."""
    authority = {"role": actor.role, "teams": actor.teams, "on_behalf": actor.on_behalf, "via": actor.via}
    job = Job.objects.create(
        action=action.name,
        asked_by=actor.name,
        user=actor.user,
        authority=authority,
        note=note,
        terms=terms,
        due_at=Now() + _LEFT_AFTER,
    )
    _add(job, list(items))
    return job


def begin(action: Action, actor: Actor, items: Iterable[Item], note: str, **terms: Any) -> Job:
    """The same with the first batch, so that a small job commits together with the caller's own change."""
    job = create(action, actor, items, note, **terms)
    _work(action, job, wait=False)
    return job


@contextmanager
def finishing(action: Action, job: Job, *, seconds: float = math.inf) -> Iterator[None]:
    """Do the rest, let the caller read the outcome, and remove the job. Past `seconds`, the sweeper does."""
    until, long = time.monotonic() + seconds, False
    while not job.ended_at and time.monotonic() < until:
        if advance(action, job, wait=True) and not job.ended_at:
            long = True
            if watcher := _watcher.get():
                watcher(job)
    yield
    if job.ended_at:
        remove(job.id)
    else:
        Job.objects.filter(id=job.id).update(due_at=Now())
    if long:
        changes.announce()


def finish(action: Action, job: Job) -> None:
    with finishing(action, job):
        pass


@contextmanager
def watched(watcher: Callable[[Job], object]) -> Iterator[None]:
    """Have `watcher` called between the batches of any job that is finished in this block."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@transaction.atomic
def advance(action: Action, job: Job, *, wait: bool) -> bool:
    """Do one batch, and bring `job` up to date. Returns whether it could: with `wait`, it always can."""
    rows = Job.objects.select_for_update(skip_locked=not wait).filter(transitions.giving_up(), id=job.id)
    if (found := rows.values_list("terms", "ended_at").first()) is None:
        if wait:  # the sweeper finished it, and has since removed it
            job.ended_at = job.asked_at
        return wait
    job.terms, job.ended_at = found
    return bool(job.ended_at) or _work(action, job, wait=wait)


def remove(job_id: int) -> None:
    with connection.cursor() as cursor:
        cursor.execute(
            "WITH items AS (DELETE FROM agent_sessions_jobitem WHERE job_id = %(id)s) "
            "DELETE FROM agent_sessions_job WHERE id = %(id)s",
            {"id": job_id},
        )


def is_spreading(root: UUID, *actions: str) -> bool:
    """Whether one of these actions has begun in a family, and has yet to reach some of its sessions."""
    jobs = list(Job.objects.filter(action__in=actions, ended_at=None).values_list("id", flat=True))
    left = JobItem.objects.filter(job__in=jobs, done=False, above__isnull=False)
    return bool(jobs) and left.filter(session__in=Session.objects.filter(root=root).values("id")).exists()


def _work(action: Action, job: Job, *, wait: bool) -> bool:
    actor, room, changed = _actor(job), BATCH, {}
    empty_handed = connection.savepoint() if wait else None  # Django 6.1 renames the one in `transaction`
    while (rows := _next(job, max(room, 1))) and room > 0:
        if count := _round(action, job, actor, rows):
            room -= max(count, _LEAST)
        elif empty_handed and room == BATCH:
            # The round may have locked a child and failed to get its parent, whose holder wants that child.
            connection.savepoint_rollback(empty_handed)
            _wait_for(action, rows[0])
        else:
            break
    if not rows:
        action.close(job, actor)
        job.ended_at, changed = job.asked_at, {"ended_at": Now(), "note": ""}
    elif wait:
        changed = {"due_at": Now() + _LEFT_AFTER}
    Job.objects.filter(id=job.id).update(terms=job.terms, **changed)
    return room < BATCH or not rows


class _Row(NamedTuple):
    id: int
    session: UUID
    above: UUID | None


def _round(action: Action, job: Job, actor: Actor, rows: list[_Row]) -> int:
    """Act on those that nobody else has locked. Returns how many."""
    targets = _targets(action, rows)
    locked = transitions.lock_free_among(set(targets.values()), to_end=action.to_end)
    if action.to_latest and any(one.successor for one in locked.values()):
        targets = _targets(action, rows)  # one may have restarted before it was locked
    ready, reasons, above = {}, _gone(targets, locked), defaultdict(set)
    for row in rows:
        session = locked.get(targets[row.id])
        if session and (not action.to_end or not session.parent_id or session.parent_id in locked):
            try:
                if session.id != row.session:
                    chains.require_may_follow(actor, session)
            except Refusal as refusal:
                reasons[row.id] = str(refusal)
            else:
                ready[row] = session
                above[session.id].add(row.above)
    if ready:
        batch = Batch(job, actor, list(dict.fromkeys(ready.values())), above)
        action.step(batch)
        _add(job, batch.onward)
        reasons |= {row.id: "" if row.above else batch.refusals.get(s.id, "") for row, s in ready.items()}
    _settle(reasons)
    return len(reasons)


def _targets(action: Action, rows: list[_Row]) -> dict[int, UUID]:
    chosen = [row.session for row in rows if action.to_latest and not row.above]
    latest = {}
    if chosen:
        restarted = Session.objects.filter(id__in=chosen, state__in=ENDED, successor__isnull=False)
        latest = dict(restarted.values_list("id", chains.LATEST))
    return {row.id: row.session if row.above else latest.get(row.session, row.session) for row in rows}


def _gone(targets: dict[int, UUID], locked: dict[UUID, Session]) -> dict[int, str]:
    """Refusals for those that retention has removed, which would otherwise pass for locked for ever."""
    missing = set(targets.values()) - locked.keys()
    missing -= set(Session.objects.filter(id__in=missing).values_list("id", flat=True))
    return {row: f"There is no session {id}." for row, id in targets.items() if id in missing}


def _wait_for(action: Action, row: _Row) -> None:
    with suppress(NotFound):  # the next round finds it gone
        transitions.lock(_targets(action, [row])[row.id], to_end=action.to_end)


def _actor(job: Job) -> Actor:
    given = job.authority
    teams = given["teams"] and {team: Role(role) for team, role in given["teams"].items()}
    return Actor(
        job.asked_by,
        Role(given["role"]),
        job.user,
        teams=teams,
        on_behalf=given["on_behalf"],
        via=given["via"],
    )


def _next(job: Job, most: int) -> list[_Row]:
    with connection.cursor() as cursor:
        return [_Row(*row) for row in cursor.execute(_NEXT, [job.id, most]).fetchall()]


def _add(job: Job, items: list[Item]) -> None:
    if items:
        with connection.cursor() as cursor:
            cursor.execute(_ADD, [job.id, *map(list, zip(*items, strict=True))])


def _settle(reasons: dict[int, str]) -> None:
    if reasons:
        with connection.cursor() as cursor:
            cursor.execute(_SETTLE, [list(reasons), list(reasons.values())])
