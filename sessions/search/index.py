"""Keeping the index current, at no cost to a step's write and whichever release made it.

Whatever changes a session leaves an audit event, so the trail says which families to read again. A family
is read as one, since a value that turns out to be sensitive anywhere in it is masked in all of it.
The sweeper does most of this, and each query first does what is left.
"""

import time
from typing import TypeVar
from uuid import UUID

from django.db import connection, transaction
from django.db.models import Model, OuterRef, QuerySet, Subquery

from controlplane.contract.words import Kind
from sessions.models import Checkpoint, IndexProgress, Session, SessionWords, UnindexedFamily, Workflow
from sessions.models.session import labels_of
from sessions.privacy.masking import Masker
from sessions.search import calls, words

M = TypeVar("M", bound=Model)
_BATCH = 200
# A transaction that has written may yet commit events dated before now.
_HORIZON = """
    SELECT pg_stat_clear_snapshot();
    SELECT least(min(xact_start), statement_timestamp()) FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend' AND backend_xid IS NOT NULL
      AND pid <> pg_backend_pid()
"""
_NOTE_CHANGES = """
    WITH changed AS (
        SELECT chain, (SELECT root FROM agent_sessions_session WHERE id = e.chain)
        FROM audit_event e WHERE at >= %s GROUP BY chain
    ), pruned AS (
        SELECT ARRAY(SELECT chain FROM changed WHERE root IS NULL) AS ids
    ), calls AS (
        DELETE FROM agent_sessions_effectcall WHERE session_id = ANY((SELECT ids FROM pruned)::uuid[])
    ), words AS (
        DELETE FROM agent_sessions_sessionwords WHERE session_id = ANY((SELECT ids FROM pruned)::uuid[])
    )
    INSERT INTO agent_sessions_unindexedfamily SELECT root FROM changed WHERE root IS NOT NULL
    ON CONFLICT DO NOTHING
"""
_NOTE_WORKFLOWS = """
    INSERT INTO agent_sessions_unindexedfamily
    SELECT root FROM agent_sessions_session WHERE workflow_id = ANY(%s) ON CONFLICT DO NOTHING
"""
_SAVE_WORDS = """
    INSERT INTO agent_sessions_sessionwords AS old (session_id, words)
    SELECT id, words::tsvector FROM unnest(%s::uuid[], %s::text[]) AS new(id, words)
    ON CONFLICT (session_id) DO UPDATE SET words = excluded.words WHERE old.words <> excluded.words
"""
HAS_WORK = """
    SELECT FROM agent_sessions_unindexedfamily
    UNION ALL SELECT WHERE (SELECT max(at) FROM audit_event)
        >= coalesce((SELECT horizon FROM agent_sessions_indexprogress), '-infinity')
    UNION ALL SELECT WHERE (SELECT jsonb_object_agg(name, sensitive) FROM agent_sessions_workflow)
        <> coalesce((SELECT sensitive FROM agent_sessions_indexprogress), '{}')
    LIMIT 1
"""


def catch_up(seconds: float = 1) -> bool:
    """Read what has changed, for about this long. Returns whether some is left."""
    until = time.monotonic() + seconds
    with connection.cursor() as cursor:
        cursor.execute(HAS_WORK)
        if not cursor.rowcount:
            return False
    with transaction.atomic():
        _note_changes(_lock())
        left = _read_some()
    while left and time.monotonic() < until:
        with transaction.atomic():
            _lock()
            left = _read_some()
    return left


def current(rows: QuerySet[M], left: bool) -> QuerySet[M]:
    """Without the families that `catch_up` has left, whose rows may hold what is now masked."""
    return rows.exclude(session__root__in=UnindexedFamily.objects.all()) if left else rows


def _lock() -> IndexProgress:
    with connection.cursor() as cursor:  # What a crash loses of this is read again.
        cursor.execute("SET LOCAL synchronous_commit = off; SET LOCAL jit = off")
        cursor.execute("SET LOCAL idle_in_transaction_session_timeout = '30s'")  # a large family takes long
    return IndexProgress.objects.select_for_update().get_or_create(id=1)[0]


def _note_changes(progress: IndexProgress) -> None:
    with connection.cursor() as cursor:
        cursor.execute(_HORIZON)
        cursor.nextset()
        (horizon,) = cursor.fetchone()
        if progress.horizon:
            cursor.execute(_NOTE_CHANGES, [progress.horizon])
        # At first every workflow is new, which brings in all that was stored before the index.
        sensitive = dict(Workflow.objects.values_list("name", "sensitive"))
        if changed := [name for name, names in sensitive.items() if progress.sensitive.get(name) != names]:
            cursor.execute(_NOTE_WORKFLOWS, [changed])
    progress.horizon, progress.sensitive = horizon, sensitive
    progress.save()


def _read_some() -> bool:
    """Whether there is more."""
    roots = list(UnindexedFamily.objects.values_list("root", flat=True)[: _BATCH + 1])
    if batch := roots[:_BATCH]:
        _read(batch)
        UnindexedFamily.objects.filter(root__in=batch).delete()
    return len(roots) > _BATCH


def _read(roots: list[UUID]) -> None:
    rows = Session.objects.filter(root__in=roots).only("root", "key", "state", "erased_at")
    effects = Checkpoint.objects.filter(session=OuterRef("id"), kind=Kind.EFFECT).values("position")
    sessions = list(rows.annotate(an_effect=Subquery(effects[:1])))
    ids = [session.id for session in sessions]
    labels = labels_of(ids)
    acting = {session.id for session in sessions if session.an_effect is not None}
    findable = [one for one in sessions if one.key or one.id in labels or one.id in acting]
    maskers, sources = Masker.of_each(findable), {}
    for session in findable:
        masker = maskers[session.id]
        key = "" if session.erased_at else masker.scrub(session.key or "")
        texts = [*masker.mask(labels[session.id]).values(), key]
        sources[session.id] = calls.Source(session, masker, sorted(words.words_in(" ".join(texts))))
    named = {session: words.vector(source.words) for session, source in sources.items() if source.words}
    SessionWords.objects.filter(session__in=set(ids) - set(named)).delete()
    with connection.cursor() as cursor:
        cursor.execute(_SAVE_WORDS, [list(named), list(named.values())])
    if acting:
        calls.refresh({session: sources[session] for session in acting})
