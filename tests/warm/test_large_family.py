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
from sessions.actions.start import Entry, start_all
from sessions.actors import SYSTEM
from sessions.journal import releases, wire
from sessions.lifecycle import sharing, transitions
from sessions.sweeper.duties import overruns
from tests.support.reading import reading_at_most

pytestmark = pytest.mark.long
CHILDREN = 200


@cp.workflow
def leg():
    pass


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
    parent = rollback(SYSTEM, one.start().id)
    _, bookmark = one.journal.claim_since(claim := claim_of(parent), None)
    child = parent.children.order_by("created_at")[CHILDREN // 2]
    monkeypatch.setattr(wire, "call", wire.call_in_transaction)

    with reading_at_most(50):
        assert one.journal.claim_since(claim, bookmark)
    with reading_at_most(50):
        assert overruns._overdue("") == []
    with reading_at_most(50):
        sharing.roll_back_child(transitions.lock(parent.id), str(child.id))
    claim = claim_of(child)
    assert one.journal.claim(claim).rollback
    with reading_at_most(50), TestCase.captureOnCommitCallbacks(execute=True):
        releases.end(claim, Ending(State.CANCELLED, rolled_back=True))
    assert parent.children.get(state="cancelled") == child
