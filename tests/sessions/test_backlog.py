"""A burst of queued sessions, which PostgreSQL's statistics know nothing of, makes no statement quadratic."""

import uuid
from contextlib import contextmanager

import pytest
from django.db import connection, transaction

from controlplane.contract.protocol import Claim, Suspension
from sessions.actions.start import Entry, start_all
from sessions.journal import SqlJournal, turns, wire
from sessions.lifecycle import transitions
from sessions.models import Session, Worker
from sessions.sweeper.duties import wakeups
from tests.ownership.team import Team, backdate

BACKLOG = 300
_READ = """
    SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'agent_sessions_session'
"""


@pytest.fixture
def worker(transactional_db):
    start_all(Team().lead, "refund_ticket", [Entry("", {})] * BACKLOG)
    Session.objects.update(state="waiting")
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE agent_sessions_session")
    Session.objects.update(state="queued")
    return Worker.objects.create(name="worker", workflows=["refund_ticket"], concurrency=12).id


@contextmanager
def reading_at_most(rows):
    with transaction.atomic(), connection.cursor() as cursor:
        (before,) = cursor.execute(_READ).fetchone()
        yield
        assert 0 < cursor.execute(_READ).fetchone()[0] - before <= rows


def claims(count):
    return [Claim(str(id), str(uuid.uuid4())) for id in Session.objects.values_list("id", flat=True)[:count]]


def test_repeating_wakeups_reads_the_backlog_once_or_twice(worker, monkeypatch):
    backdate(Session.objects.all(), "woken_at", seconds=10)
    monkeypatch.setattr(transitions, "send_wakeups", (sent := []).extend)
    with reading_at_most(3 * BACKLOG):
        wakeups.run()
    assert len(sent) == 12


def test_going_to_sleep_reads_none_of_it(worker):
    journal, (claim,) = SqlJournal(worker, patient=False), claims(1)
    loaded = journal.claim(claim)
    with reading_at_most(10):
        assert journal.suspend(claim, Suspension(loaded.wakeups))


def test_a_batch_of_claims_or_ends_reads_only_its_own_sessions(worker, monkeypatch):
    batch = claims(5)
    monkeypatch.setattr(wire, "call", wire.call_in_transaction)
    with reading_at_most(50):
        assert all(turns._claim_many([turns._Claiming(one.session, one.token, worker, 30) for one in batch]))
        assert turns._complete_many([turns.Completing.of(one, "1") for one in batch]) == [b"t"] * 5
