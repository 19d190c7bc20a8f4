"""Each journal, with the ways in which the world acts on a session behind its holder's back."""

import uuid

import pytest
from django.utils import timezone

from controlplane.contract.protocol import Claim
from controlplane.contract.values import dumps
from controlplane.memory.journal import MemoryJournal
from controlplane.remote.journal import HttpJournal
from controlplane.testing import actions
from sessions.actions import control, effect_hold, hold
from sessions.actions.decide import decide
from sessions.actions.register import register
from sessions.actions.rollback import rollback
from sessions.actions.signal import signal
from sessions.actions.start import start
from sessions.actors import SYSTEM
from sessions.journal import SqlJournal
from sessions.lifecycle.recovery import Lost, take_back
from sessions.models import Session, SessionEvent, Worker
from sessions.sweeper.duties import expiry, holds, timers
from tests.support.api import token_for
from tests.support.remote import client_in_process
from tests.support.sweeping import sweep


class World:
    def claim(self, session=None):
        """A fresh claim on the session, and what the journal answered."""
        claim = Claim(session or self.id, str(uuid.uuid4()))
        return claim, self.journal.claim(claim)


class InMemory(World):
    def __init__(self):
        self.journal = MemoryJournal()
        self.stored = self.journal.create("flow", dumps({"n": 1}))
        self.id = self.stored.id

    def state(self, session=None):
        return self.journal.sessions[session or self.id].state

    def event_keys(self):
        return list(self.stored.events)

    def signal(self, name, value):
        actions.signal(self.journal, self.stored, name, value)

    def decide(self, pause, choice, value=None):
        (found,) = (found for found in self.stored.open if found[0].id == pause)
        actions.decide(self.journal, self.stored, found, choice, value)

    def pause(self):
        actions.pause(self.stored)

    def resume(self):
        actions.resume(self.stored)

    def cancel(self, session=None):
        actions.cancel(self.journal.sessions[session or self.id])

    def rollback(self):
        actions.rollback(self.stored)

    def hold(self):
        self.journal.held_workflows.add("flow")

    def release(self):
        self.journal.held_workflows.discard("flow")

    def hold_effects(self):
        self.journal.effects_held = True

    def release_effects(self):
        actions.release_effects(self.journal)

    def sweep(self):
        self.journal.sweep()

    def take_back(self):
        self.journal.lose_worker()


class InPostgres(World):
    def __init__(self):
        register(SYSTEM, {"name": "flow"})
        self.journal = SqlJournal(Worker.objects.create(name="worker").id, patient=False)
        self.id = str(start(SYSTEM, "flow", {"n": 1})[0].id)

    def state(self, session=None):
        return Session.objects.get(id=session or self.id).state

    def event_keys(self):
        return list(SessionEvent.objects.exclude(key=None).order_by("number").values_list("key", flat=True))

    def signal(self, name, value):
        signal(SYSTEM, self.id, name, value)

    def decide(self, pause, choice, value=None):
        decide(SYSTEM, pause, choice, value=value)

    def pause(self):
        control.pause(SYSTEM, self.id)

    def resume(self):
        control.resume(SYSTEM, self.id)

    def cancel(self, session=None):
        control.cancel(SYSTEM, session or self.id)

    def rollback(self):
        rollback(SYSTEM, self.id)

    def hold(self):
        hold.hold(SYSTEM, "flow")

    def release(self):
        hold.release(SYSTEM, "flow")

    def hold_effects(self):
        effect_hold.hold_effects(SYSTEM)

    def release_effects(self):
        effect_hold.release_effects(SYSTEM)

    def sweep(self):
        for duty in (expiry, timers, holds):
            sweep(duty)

    def take_back(self):
        session = Session.objects.get(id=self.id)
        take_back(Lost(session.id, session.token, timezone.now()))


class OverHttp(InPostgres):
    def __init__(self):
        client = client_in_process(token_for("olga", workflows=["flow"]))
        client.post("/workflows", name="flow")
        self.journal = HttpJournal(client, "agent")
        self.id = str(start(SYSTEM, "flow", {"n": 1})[0].id)


@pytest.fixture(params=["memory", "sql", "http"])
def world(request, transactional_db):
    return {"memory": InMemory, "sql": InPostgres, "http": OverHttp}[request.param]()
