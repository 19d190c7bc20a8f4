"""A step is found at once in a long journal, also where the statistics take every journal for a short one."""

import uuid

import pytest
from django.db import IntegrityError, connection
from django.db.models.functions import Now

from controlplane.contract import protocol
from controlplane.contract.words import Kind, Status
from sessions.actions.start import Entry, start_all
from sessions.journal import SqlJournal, wire
from sessions.models import Checkpoint, Worker
from tests.ownership.team import Team
from tests.support.reading import reading_at_most

STEPS = 300


def row(session, position):
    step = {"key": f"read#{position}", "kind": "step", "status": "running", "started_at": Now()}
    return Checkpoint(session=session, position=position, **step)


@pytest.fixture(params=[0, 200], ids=["empty", "one step each"])
def session(transactional_db, request):
    team = Team()
    started = start_all(team.lead, "refund_ticket", [Entry("", {})] * (request.param + 1))
    session, *others = (session for session, _ in started)
    Checkpoint.objects.bulk_create(row(other, 1) for other in others)
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE agent_sessions_checkpoint" if others else "SELECT")
        cursor.execute("DISCARD PLANS")
    return session


def test_by_its_position_and_by_its_key(session, monkeypatch):
    journal = SqlJournal(Worker.objects.create(name="worker").id, patient=False)
    claim = journal.claim(protocol.Claim(str(session.id), str(uuid.uuid4()))).claim
    Checkpoint.objects.bulk_create(row(session, n + 1) for n in range(STEPS))
    monkeypatch.setattr(wire, "call", wire.call_in_transaction)
    for n in range(STEPS - 8, STEPS):  # a function's plan may change after its fifth call
        step = protocol.Checkpoint(n, f"read#{n}", "read", Kind.STEP, Status.DONE, "{}", 1.0, 2, result="1")
        with reading_at_most(STEPS // 10):
            journal.finish(claim, protocol.Write(step))
            assert session.checkpoints.get(position=n).status == "done"
            assert session.checkpoints.get(key=step.key).position == n


def test_two_steps_cannot_share_a_key(session):
    first, second = row(session, 1), row(session, 2)
    second.key = first.key
    with pytest.raises(IntegrityError, match="checkpoint_keys"):
        Checkpoint.objects.bulk_create([first, second])
