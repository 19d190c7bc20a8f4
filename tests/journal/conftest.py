"""Each journal, with the ways in which the world acts on a session behind its holder's back."""

import uuid

import pytest
from django.utils import timezone

from controlplane.remote.journal import HttpJournal
from controlplane.testing.memory import MemoryJournal
from sessions.actions.control import cancel
from sessions.actions.decide import decide
from sessions.actions.register import register
from sessions.actions.signal import signal
from sessions.actions.start import start
from sessions.actors import SYSTEM
from sessions.journal import SqlJournal
from sessions.models import Session, Worker
from sessions.protocol import Claim, Signal
from sessions.recovery import Lost, take_back
from sessions.values import dumps
from tests.support.api import token_for
from tests.support.remote import client_in_process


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

    def state(self):
        return self.stored.state

    def signal(self, name, value):
        self.stored.signals.append(Signal(1, name, dumps(value)))
        self.stored.wake()

    def answer(self, pause, value):
        ((_, decision),) = self.stored.open
        decision.choice, decision.value = "answer", dumps(value)
        self.stored.wake()

    def cancel(self):
        self.stored.stop(rollback=False)

    def take_back(self):
        self.journal.lose_worker()


class InPostgres(World):
    def __init__(self):
        register(SYSTEM, {"name": "flow"})
        self.journal = SqlJournal(Worker.objects.create(name="worker").id, patient=False)
        self.id = str(start(SYSTEM, "flow", {"n": 1})[0].id)

    def state(self):
        return Session.objects.get(id=self.id).state

    def signal(self, name, value):
        signal(SYSTEM, self.id, name, value)

    def answer(self, pause, value):
        decide(SYSTEM, pause, "answer", value=value)

    def cancel(self):
        cancel(SYSTEM, self.id)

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
