"""Sessions that are claimed or completed together end up as they would have alone."""

import json
import uuid
from datetime import timedelta

import psycopg
import pytest
from django.conf import settings
from django.db import connection, transaction
from django.utils import timezone

from audit.models import Event
from controlplane.contract.protocol import Checkpoint, Claim, Ending, Write
from controlplane.contract.words import Kind, State, Status
from sessions.actions.control import cancel, pause
from sessions.actors import SYSTEM
from sessions.journal import SqlJournal, releases, snapshot, turns, wire
from sessions.lifecycle import transitions
from sessions.lifecycle.pauses import open_pause, question
from sessions.lifecycle.recovery import SUSPECT_AFTER
from sessions.models import Session, SessionEvent, Worker
from tests.ownership.team import Team


class Desk(Team):
    def __init__(self):
        super().__init__()
        self.workflow("limited", concurrency=5)
        self.workflow("in_line", exclusive="customer")
        self.worker = Worker.objects.create(name="worker").id
        self.journal = SqlJournal(self.worker, patient=False)

    def queued(self, workflow="refund_ticket", input=None, **fields):
        session = self.session(workflow, input)
        Session.objects.filter(id=session.id).update(**fields)
        return turns._Claiming(str(session.id), str(uuid.uuid4()), self.worker, 30.0)

    def running(self, workflow="refund_ticket", input=None, **fields):
        claim = Claim(*self.queued(workflow, input)[:2])
        assert self.journal.claim(claim)
        Session.objects.filter(id=claim.session).update(**fields)
        return claim


@pytest.fixture
def desk(transactional_db):
    return Desk()


@pytest.fixture
def lock(desk):
    with psycopg.connect(settings.DIRECT_DATABASE, dbname=connection.settings_dict["NAME"]) as rival:
        yield lambda one: rival.execute(
            "SELECT FROM agent_sessions_session WHERE id = %s FOR UPDATE", [one.session]
        )


def stored(claim):
    row = Session.objects.values().get(id=claim.session)
    if row["lease_until"]:
        row["lease_until"] -= row["progress_at"]
    row["token"] = row["token"] and str(row["token"]) == claim.token
    # Ids and times differ from one session to the next.
    facts = {name: bool(v) if name.endswith("_at") or v == row["id"] else v for name, v in row.items()}
    events = Event.objects.filter(chain=claim.session).order_by("number")
    told = SessionEvent.objects.filter(session=claim.session).order_by("number")
    return facts, list(events.values_list("actor", "action", "details")), list(told.values_list("data"))


def complete(*claims):
    return turns._complete_many([turns.Completing.of(claim, "1") for claim in claims])


def test_a_batch_claims_as_lone_claims_do(desk):
    odd = {"text": 'a "quote", a comma, \\ \n \x1e é'}
    holders = [{}, {"worker": Worker.objects.create(name="remote", remote=True).id, "lease": 7.5}]
    alone, together = ([desk.queued(input=odd)._replace(**terms) for terms in holders] for _ in range(2))
    answers = [*map(turns._claim_one, alone), *turns._claim_many(together)]
    assert [*map(stored, together)] == [*map(stored, alone)]
    for claim, answer in zip(alone + together, answers, strict=True):
        loaded, _ = snapshot.load_rest(Claim(*claim[:2]), answer[1:])
        assert (json.loads(loaded.input), loaded.worker, loaded.damage) == (odd, claim.worker, "")
        assert stored(claim)[0]["lease_until"] == timedelta(seconds=claim.lease)


def test_a_batch_says_whose_family_has_a_fork(desk):
    origin, stranger = desk.queued(), desk.queued()
    fork = desk.queued(origin=origin.session, root=origin.session)
    assert [answer[:1] for answer in turns._claim_many([origin, stranger, fork])] == [b"t", b"f", b"t"]


def test_a_batch_claims_none_that_needs_a_closer_look(desk, lock):
    passed_over = [
        locked := desk.queued(),
        desk.queued(state=State.PAUSED),
        desk.queued(crashes=SUSPECT_AFTER),
        desk.queued(start_at=timezone.now() + timedelta(hours=1)),
        desk.queued("limited"),
        desk.queued("in_line", {"customer": "ada"}),
        desk.queued()._replace(worker=Worker.objects.create(name="gone", stopped_at=timezone.now()).id),
        desk.queued()._replace(worker=0),
        desk.queued()._replace(session=desk.running().session),
    ]
    before, good = [*map(stored, passed_over)], desk.queued()
    lock(locked)
    *refusals, answer, doubled = turns._claim_many([*passed_over, good, good._replace(token=locked.token)])
    assert answer and {*refusals, doubled} == {b""}
    assert [*map(stored, passed_over)] == before
    assert stored(good)[0]["token"] is True


def test_large_journals_are_fetched_one_by_one(desk):
    claims = [desk.queued(input={"text": "x" * 600_000}) for _ in range(4)]
    answers = turns._claim_many(claims)
    assert answers.count(b"") == 2
    for claim in claims:
        assert desk.journal.claim(Claim(*claim[:2]))
        assert [action for _, action, _ in stored(claim)[1]] == ["session.started", "session.claimed"]


def test_a_malformed_id_gives_no_claim_to_the_wrong_holder(desk):
    first, second, third = claims = [desk.queued() for _ in range(3)]
    with pytest.raises(psycopg.DataError):
        turns._claim_many([first._replace(session=f"{first.session},{second.session}"), third])
    assert {stored(claim)[0]["state"] for claim in claims} == {"queued"}


def test_a_refused_claim_is_asked_once(desk, monkeypatch):
    claim, calls, call = desk.running(), [], wire.call
    monkeypatch.setattr(wire, "call", lambda *terms: calls.append(terms) or call(*terms))
    assert desk.journal.claim(Claim(claim.session, str(uuid.uuid4()))) is None
    assert len(calls) == 1


@pytest.mark.parametrize(
    "result", ['{"paid":"é \\u0000 \\" \\\\"}', f'"{"x" * 20_000}"'], ids=["odd", "long"]
)
def test_both_ways_to_complete_agree(desk, monkeypatch, result):
    general, plain, ending = desk.running(), desk.running(), Ending(State.COMPLETED, result=result)
    releases.end(general, ending)
    monkeypatch.delattr(transitions, "end")
    desk.journal.end(plain, ending)
    assert stored(plain) == stored(general)
    assert (stored(plain)[0]["state"], stored(plain)[0]["result"]) == ("completed", result)


def test_each_in_a_batch_completes_with_its_own_result(desk):
    alone, together = ([desk.running() for _ in range(5)] for _ in range(2))
    for number, claim in enumerate(alone):
        releases.end(claim, Ending(State.COMPLETED, result=str(number)))
    endings = [turns.Completing.of(claim, str(number)) for number, claim in enumerate(together)]
    assert turns._complete_many(endings[::-1]) == [b"t"] * 5
    assert [*map(stored, together)] == [*map(stored, alone)]


def test_a_batch_completes_none_whose_end_is_eventful(desk, lock):
    passed_over = [
        locked := desk.running(),
        paused := desk.running(),
        cancelled := desk.running(),
        asking := desk.running(),
        sending := desk.running(),
        desk.running(rollback=True),
        desk.running(interrupted=True),
        desk.running(parent=locked.session),
        desk.running("limited"),
        desk.running("in_line", {"customer": "ada"}),
        Claim(desk.running().session, locked.token),
    ]
    pause(SYSTEM, paused.session)
    cancel(SYSTEM, cancelled.session)
    with transaction.atomic():
        open_pause(transitions.lock(asking.session), question("/ask#1", "error", "It failed."))
    desk.journal.begin(
        sending, Write(Checkpoint(1, "pay#1", "pay", Kind.EFFECT, Status.RUNNING, "{}", 1.0, 1))
    )
    before, good = [*map(stored, passed_over)], desk.running()
    lock(locked)
    assert complete(*passed_over, good, good) == [b""] * len(passed_over) + [b"t", b""]
    assert [*map(stored, passed_over)] == before


def test_an_end_waits_for_the_disk_and_a_claim_does_not(desk, monkeypatch):
    running, queued = desk.running(), desk.queued()
    monkeypatch.setattr(wire, "call", wire.call_in_transaction)
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL synchronous_commit = on")
        assert complete(running) == [b"t"]
        assert cursor.execute("SHOW synchronous_commit").fetchone() == ("on",)
        assert turns._claim_many([queued]) != [b""]
        assert cursor.execute("SHOW synchronous_commit").fetchone() == ("off",)


def test_a_snapshot_says_when_the_workers_of_lost_attempts_stopped(desk):
    claim, stopped = desk.running(), timezone.now()
    dead, alive, remote, returned = (
        Worker.objects.create(name="other", stopped_at=at, remote=remote).id
        for at, remote in [(stopped, False), (None, False), (stopped, True), (stopped, False)]
    )
    attempts = [{"worker": returned, "ended": 2.0}, *({"worker": id} for id in (dead, alive, remote))]
    step = Checkpoint(1, "read#1", "read", Kind.STEP, Status.RUNNING, "{}", 1.0, 1, attempts=attempts)
    desk.journal.begin(claim, Write(step))
    assert desk.journal.claim(claim).deaths == {dead: stopped.timestamp()}
    with connection.cursor() as cursor:  # as a worker of the first release claims
        cursor.execute("SELECT claim_session(%s, %s, %s, 30, 2)", [claim.session, claim.token, desk.worker])
        assert [dead, stopped.timestamp()] in json.loads(cursor.fetchone()[0])[12]
