"""Awkward values, through a real worker and PostgreSQL."""

import json
import math
import secrets

from sessions.actions.decide import decide
from sessions.actions.signal import signal
from sessions.actors import SYSTEM
from sessions.models import Blob
from tests.support.api import client_for
from tests.support.sessions import begin, pause_of, reaches, result_of

AWKWARD = "nul \0 and half \ud83d"


def strict_json(response):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    assert response.status_code == 200
    return json.loads(response.content.decode(), parse_constant=refuse)


def test_nul_half_a_surrogate_pair_and_nan_are_stored_and_shown(worker):
    worker()
    api, value = client_for("olga"), {AWKWARD: [AWKWARD, math.inf, math.nan]}
    session = begin("script", calls=[["echo", value], ["complain", AWKWARD], ["ask", AWKWARD]])
    for choice in ("supply", "answer"):
        pause = pause_of(session)
        assert "nul \\u0000 and half \\ud83d" in pause.message
        assert strict_json(api.get(f"/sessions/{session.id}"))["pauses"][0]["id"] == str(pause.id)
        decide(SYSTEM, pause.id, choice, value=AWKWARD, note=AWKWARD)
    assert repr(result_of(session)) == repr([value, AWKWARD, AWKWARD])
    assert len(strict_json(api.get(f"/sessions/{session.id}"))["result"]) == 3
    assert len(session.checkpoints.get(position=1).attempts) == 1


def test_an_effect_that_returns_a_lock_is_not_run_again(worker, target):
    worker()
    session = begin("script", calls=[["locking", "pay"]])
    assert "result['parts'][0] is a lock" in pause_of(session).message
    decide(SYSTEM, pause_of(session).id, "supply", value="paid")
    assert (result_of(session), target.ledger) == (["paid"], {"pay": 1})


def test_a_context_that_a_thousand_steps_take_is_stored_once(worker):
    worker()
    session = begin("same_context", steps=1000, context=secrets.token_hex(50_000))
    result_of(session)
    assert Blob.objects.count() == 1
    assert max(len(step.arguments + step.result) for step in session.checkpoints.all()) < 300


def test_a_stored_value_that_no_longer_fits_its_annotation_pauses(worker):
    old = worker()
    session = reaches(begin("ordered"), "waiting")
    old.stop()
    worker(env={"ORDERS_ARE_NUMBERS": "1"})
    signal(SYSTEM, session.id, "go")
    assert "result is a dict, not int" in pause_of(session).message
    assert session.checkpoints.get(position=1).result == '{"name":"A"}'
