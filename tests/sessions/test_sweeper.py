import uuid
from types import ModuleType

import pytest
from django.db import connection
from django.utils import timezone

from sessions.actions.effect_hold import inspect
from sessions.journal import SqlJournal
from sessions.models import Incident, Interruption, Session, Worker
from sessions.plugins import import_all
from sessions.protocol import Claim
from sessions.recovery import PAUSE_AFTER, Lost, take_back
from sessions.sweeper import in_batches
from sessions.sweeper.watch import Watch
from tests.ownership.team import Team, events


def with_work(duties):
    connection.ensure_connection()
    return [duty.__name__.rpartition(".")[2] for duty in Watch(connection.connection).with_work(duties)]


def test_no_frequent_duty_runs_while_there_is_nothing_to_do(db):
    frequent = [duty for duty in import_all("sessions.sweeper.duties") if duty.EVERY < 5]
    inspect()
    assert with_work(frequent) == []
    Team().session()
    assert with_work(frequent) == ["wakeups"]


def test_a_duty_with_a_bad_query_stops_no_other(transactional_db):
    bad, good = ModuleType("bad"), ModuleType("good")
    bad.WHEN, good.WHEN = ["SELECT FROM nowhere"], ["SELECT 1"]
    assert "good" in with_work([bad, good])


def test_a_bad_row_stops_none_of_its_batch(db):
    handled = []

    def handle(*rows):
        if 2 in rows:
            raise ValueError
        handled.extend(rows)

    in_batches(range(120), handle)
    assert handled == [0, 1, *range(3, 120)]


@pytest.mark.parametrize("count", [4, 20])
def test_many_sessions_are_taken_back_in_as_many_statements_as_few(
    count, transactional_db, django_assert_max_num_queries
):
    team, journal = Team(), SqlJournal(Worker.objects.create(name="doomed").id, patient=False)
    lost = [Lost(team.session().id, uuid.uuid4(), timezone.now()) for _ in range(count)]
    for claim in lost:
        assert journal.claim(Claim(str(claim.session), str(claim.token)))
    Session.objects.filter(id=lost[1].session).update(crashes=PAUSE_AFTER - 1)
    with django_assert_max_num_queries(35):
        take_back(lost[0]._replace(token=uuid.uuid4()), *lost[1:])
    sessions = [Session.objects.get(id=claim.session) for claim in lost]
    assert [session.state for session in sessions] == ["running", "paused", *["queued"] * (count - 2)]
    assert {session.crashes for session in sessions[2:]} == {1}
    assert [len(events(session, "session.taken_back")) for session in sessions] == [0, *[1] * (count - 1)]
    assert (
        Interruption.objects.filter(incident=Incident.objects.get(cause="worker_lost")).count() == count - 1
    )
