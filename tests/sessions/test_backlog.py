"""How much is read during a burst of sessions, which PostgreSQL's statistics know nothing of."""

import uuid
from collections import defaultdict

import pytest
from django.db import connection

from controlplane.contract.protocol import Claim, Suspension
from sessions.actions import bulk
from sessions.actions.start import Entry, start_all
from sessions.journal import SqlJournal, turns, wire
from sessions.lifecycle import transitions
from sessions.models import Session, Signal, Webhook, Worker, Workflow
from sessions.sweeper.duties import wakeups, webhooks
from tests.ownership.team import Team, backdate
from tests.support.reading import reading_at_most
from tests.support.waiting import wait_until

BACKLOG = 300


@pytest.fixture
def worker(transactional_db):
    start_all(Team().lead, "refund_ticket", [Entry("", {})] * BACKLOG)
    Session.objects.update(state="waiting")
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE agent_sessions_session")
    Session.objects.update(state="queued")
    return Worker.objects.create(name="worker", workflows=["refund_ticket"], concurrency=12).id


def claims(count):
    return [Claim(str(id), str(uuid.uuid4())) for id in Session.objects.values_list("id", flat=True)[:count]]


def test_repeating_wakeups_reads_the_backlog_once_or_twice(worker, monkeypatch):
    backdate(Session.objects.all(), "woken_at", seconds=10)
    monkeypatch.setattr(transitions, "send_wakeups", (sent := []).extend)
    with reading_at_most(3 * BACKLOG):
        wakeups.run()
    assert len(sent) == 12


def test_calling_a_webhook_reads_the_backlog_once_or_twice(worker, monkeypatch):
    Workflow.objects.update(remote=True)
    Webhook.objects.create(workflow_id="refund_ticket", url="http://127.0.0.1:9/", secret="unused")
    backdate(Session.objects.all(), "woken_at", "queued_at", seconds=10)
    called = []
    monkeypatch.setattr(webhooks, "_call", lambda webhook, session, key: called.append(session))
    monkeypatch.setattr(webhooks, "_calling", defaultdict(set))
    with reading_at_most(3 * BACKLOG):
        webhooks.run()
    wait_until(lambda: len(set(called)) == webhooks.AT_ONCE, "the calls")


@pytest.mark.parametrize("limit", [None, 3])
def test_going_to_sleep_reads_no_more_than_its_head(worker, limit, monkeypatch):
    Workflow.objects.update(concurrency=limit)
    journal, batch = SqlJournal(worker, patient=False), claims(2)
    loaded = [*map(journal.claim, batch)]
    monkeypatch.setattr(transitions, "send_wakeups", (sent := []).extend)
    with reading_at_most(100):
        assert all(journal.suspend(one.claim, Suspension(one.wakeups)) for one in loaded)
    assert len(set(sent)) == (2 if limit else 0)


@pytest.mark.parametrize(("analyzed", "earlier"), [(False, 1), (True, 1), (True, BACKLOG)])
def test_a_batch_reads_only_its_own_sessions_by_plans_made_on_empty_tables(
    transactional_db, analyzed, earlier, monkeypatch
):
    team, worker = Team(), Worker.objects.create(name="worker").id
    monkeypatch.setattr(wire, "call", wire.call_in_transaction)

    def turn(sessions):
        batch = [Claim(str(session.id), str(uuid.uuid4())) for session in sessions]
        with reading_at_most(80):
            assert all(turns._claim_many([turns._Claiming(c.session, c.token, worker, 30) for c in batch]))
            assert turns._complete_many([turns.Completing.of(c, "1") for c in batch]) == [b"t"] * 3

    sessions = [team.session() for _ in range(6)]
    start_all(team.lead, "refund_ticket", [Entry("", {})] * earlier)
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE" if analyzed else "SELECT")
        cursor.execute("DISCARD PLANS")
    turn(sessions[:3])
    others = [session for session, _ in start_all(team.lead, "refund_ticket", [Entry("", {})] * BACKLOG)]
    Signal.objects.bulk_create(Signal(session=session, name="go", value="1") for session in others)
    bulk.apply(team.lead, "pause", [session.id for session in others])
    Session.objects.filter(state="paused").update(state="queued")
    turn(sessions[3:])


def test_a_turn_is_not_given_to_one_that_has_just_left_the_queue(worker, monkeypatch):
    Workflow.objects.update(concurrency=3)
    journal, (claim,) = SqlJournal(worker, patient=False), claims(1)
    loaded = journal.claim(claim)
    first = Session.objects.filter(id=Session.objects.filter(state="queued").first().id)
    backdate(first, "queued_at", "woken_at", hours=1)
    monkeypatch.setattr(transitions, "send_wakeups", (sent := []).extend)

    def leave_before_the_lock(execute, sql, *rest):
        if "SKIP LOCKED" in sql:
            first.update(state="paused")
        return execute(sql, *rest)

    with connection.execute_wrapper(leave_before_the_lock):
        assert journal.suspend(claim, Suspension(loaded.wakeups))
    assert first.get().state == "paused"
    assert [Session.objects.get(id=id).state for id, _ in sent] == ["queued"]
