"""What is done for each child of a rollback reads neither its siblings nor its parent's whole journal."""

import uuid

import pytest
from django.db import connection
from django.test import TestCase

import controlplane as cp
from controlplane.contract.protocol import Claim, Ending
from controlplane.contract.words import State
from sessions.actions import bulk
from sessions.actions.rollback import rollback
from sessions.actions.signal import signal
from sessions.actions.start import Entry, start_all
from sessions.actors import SYSTEM
from sessions.journal import releases, wire
from sessions.sweeper.duties import overruns
from tests.support.reading import reading_at_most

pytestmark = pytest.mark.long
CHILDREN = 150


@cp.workflow
def leg(again=True):
    if again:
        cp.restart(again=False)


@cp.workflow
def trip():
    for _ in range(CHILDREN):
        cp.spawn(leg)
    cp.wait_for("never")


def claim_of(session):
    return Claim(str(session.id), str(uuid.uuid4()))


def test_with_statistics_that_know_of_no_family(worker, monkeypatch):
    one = worker(trip, leg)
    others = start_all(SYSTEM, "leg", [Entry("", {})] * 1000)
    bulk.apply(SYSTEM, "pause", [session.id for session, _ in others])
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")
    parent = one.start()
    assert one.turn(rollback(SYSTEM, parent.id))
    child = parent.children.get(state="queued")
    signal(SYSTEM, parent.id, "other", "Wake up")
    _, bookmark = one.journal.claim_since(claim := claim_of(parent), None)
    one.journal.claim(childs_claim := claim_of(child))
    monkeypatch.setattr(wire, "call", wire.call_in_transaction)

    with reading_at_most(70):
        assert one.journal.claim_since(claim, bookmark)[0].children
    with reading_at_most(70):
        assert overruns._overdue("") == []
    with reading_at_most(70), TestCase.captureOnCommitCallbacks(execute=True):
        releases.end(childs_claim, Ending(State.CANCELLED, rolled_back=True))
    assert parent.children.get(state="queued").id == child.predecessor
