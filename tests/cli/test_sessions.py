import json
from datetime import date
from decimal import Decimal

import pytest

from audit.models import Event
from controlplane.cli.typed import keyword_arguments
from controlplane.contract.errors import Invalid
from controlplane.contract.validation import check_schema
from controlplane.contract.values import loads
from controlplane.contract.words import Reason, State
from controlplane.sdk.typed.signature import Signature
from sessions.actions.rollback import rollback
from sessions.actions.users import add_user
from sessions.actors import SYSTEM
from sessions.lifecycle import transitions
from sessions.models import Pause, Session, Signal
from sessions.queries.session_lists import SORTS
from tests.support.api import ask, register_refund
from tests.support.cli import run
from tests.support.sessions import begin


@pytest.fixture(autouse=True)
def refund(db):
    register_refund()


def start(*arguments):
    return run("start", "refund", *(arguments or ["order_id=A-1"])).stdout.strip()


def inputs():
    return sorted((loads(session.input) for session in Session.objects.all()), key=str)


def test_typed_values_follow_their_parameters():
    start("order_id=007", "cents=150", "urgent=True", "extra=[1]")
    assert inputs() == [{"order_id": "007", "cents": 150, "urgent": True, "extra": [1]}]


def test_a_decimal_a_date_and_a_yes_as_people_type_them():
    def pay(price: Decimal, day: date, urgent: bool): ...

    schema = Signature(pay).schema
    given = keyword_arguments(["price=12.50", "day=2026-03-01 ", "urgent=Yes"], schema)
    assert given == {"price": "12.50", "day": "2026-03-01", "urgent": True}
    for price in ("1,250", "1.250,00", "1 250"):
        with pytest.raises(Invalid, match="price takes a number"):
            keyword_arguments([f"price={price}"], schema)
        with pytest.raises(Invalid, match=r"input\['price'\] does not fit"):
            check_schema(given | {"price": price}, schema, "input")


@pytest.mark.parametrize("amount", ["1,50", "1.500,00", "1 500", "$15", "1.5", "015", "1.000", "15.00"])
def test_an_amount_is_never_guessed(amount):
    result = run("start", "refund", "order_id=A", f"cents={amount}")
    assert (result.exit_code, inputs()) == (1, [])
    assert "cents" in result.stderr


@pytest.mark.parametrize(
    "text", ['{"order_id": "é"}\r\n\r\n{"order_id": "B"}', '[\r\n{"order_id": "é"},\r\n{"order_id": "B"}]']
)
def test_a_file_starts_a_session_for_each_object_once(tmp_path, text):
    (file := tmp_path / "my tickets.jsonl").write_bytes(text.encode("utf-16"))
    first, again = (start("--file", file, "--key-from", "order_id") for _ in range(2))
    assert first == again and len(first.split()) == 2
    assert inputs() == [{"order_id": "B"}, {"order_id": "é"}]


@pytest.mark.parametrize("bad", ['{"order_id": 5}', '{"order_id": ', "null", '{"order": "B"}'])
def test_one_bad_line_starts_nothing(bad):
    result = run("start", "refund", "--file", "-", input=f'{{"order_id": "A"}}\n\n{bad}')
    assert (result.exit_code, result.stdout, inputs()) == (1, "", [])
    assert "line 3" in result.stderr


def test_a_start_with_a_signal_does_both_or_neither():
    assert run("start", "refund", "order_id=A", "--signal", " ").exit_code == 1
    assert run("start", "refund", "order_id=A", "--text", "vase").exit_code == 2
    assert inputs() == []
    sent = [("--text", "7", "--signal-key", "1")] * 2 + [("--value", "7")]
    (session,) = {start("order_id=A", "--key", "A", "--signal", "item", *more) for more in sent}
    signals = Session.objects.get(id=session.strip()).signals.order_by("id")
    assert [loads(one.value) for one in signals] == ["7", 7]


def test_list_show_and_inbox_agree_and_cannot_steer_the_terminal():
    session = start("order_id=\x1b[2J", "email=kim@example.com", "--key", "\x1b[2J")
    pause = ask(session, cents=9900)
    shown = [run(*words).stdout for words in (["list"], ["show", session[:6].upper()], ["inbox"])]
    assert all(session[:8] in text and "\x1b" not in text and "kim@" not in text for text in shown)
    assert f"controlplane decide {str(pause.id)[:8]} approve|reject" in shown[1]
    assert json.loads(run("show", session, "--json").stdout)["pauses"] == json.loads(
        run("inbox", "--json").stdout
    )


@pytest.mark.parametrize(("cancelled", "word"), [(True, "cancelled"), (False, "finished")])
def test_show_tells_of_a_rollback_and_of_a_step_that_it_stopped(cancelled, word):
    session = Session.objects.get(id=start())
    step = {"key": "read#1", "name": "read", "kind": "step", "status": "running", "arguments": "{}"}
    session.checkpoints.create(position=1, started_at=session.created_at, **step)

    def shown():
        return " ".join(run("show", str(session.id)).stdout.split())

    assert "rollback" not in shown() and "read step running" in shown()
    rollback(SYSTEM, session.id)
    assert "rollback under way" in shown()
    if cancelled:
        run("cancel", str(session.id))
    else:
        transitions.end(transitions.lock(session.id), SYSTEM, State.CANCELLED)
    assert f"rollback {word}" in shown() and "read step stopped" in shown()


def test_deciding_by_the_session_names_the_acting_user():
    run("user", "add", "olga")
    run("user", "add", "vic", "--role", "Viewer")
    ask(session := start(), Reason.QUESTION)
    assert "needs the operator role" in run("decide", session, "answer", "--text", "x", "--as", "vic").stderr
    assert "use --text" in run("decide", session, "answer", "--value", "blue").stderr
    assert run("decide", session, "Answer", "--text", "42", env={"CONTROLPLANE_USER": "olga"}).exit_code == 0
    assert Pause.objects.values_list("value", "decided_by").get() == ('"42"', "olga")
    assert "no open pause" in run("decide", session, "answer").stderr


def test_pause_resume_signal_and_cancel():
    session = start()
    assert "is paused" in run("pause", session).stdout
    assert "is queued" in run("resume", session).stdout
    run("signal", session, "go", "--value", "@-", input='\ufeff{"a": 1}\r\n')
    assert loads(Signal.objects.get().value) == {"a": 1}
    assert json.loads(run("cancel", session, "--json").stdout)["state"] == "cancelled"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["show", "ffff"], "no session ffff"),
        (["show", "x"], "first 4 characters"),
        (["start", "refnud"], "Did you mean 'refund'"),
        (["start", "refund", "A-1"], "NAME=VALUE"),
        (["start", "refund", "--file", "missing.jsonl"], "Cannot read missing.jsonl"),
        (["start", "refund", "--file", "-"], "nothing to start"),
        (["list", "--state", "pasued"], "Did you mean 'paused'"),
    ],
)
def test_a_mistake_gets_one_line(words, cause):
    result = run(*words)
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr


def test_workflows_are_listed_with_their_arguments():
    assert "order_id [cents]" in run("workflows").stdout


def test_a_second_approver_is_shown_the_edit_and_must_name_it():
    session = start()
    ask(session, cents=100)
    Pause.objects.update(approvers=2)
    add_user(SYSTEM, "night", "operator")
    run("decide", session, "approve", "--value", '{"cents": 900}')
    assert "has edited this call" in run("decide", session, "approve", "--as", "night").stderr
    shown = run("show", session).stdout
    assert '{"cents": 900}' in shown
    run("decide", session, "approve", "--as", "night", "--seen", shown.split("--seen")[1].strip())
    assert Pause.objects.get().choice == "approve"


def test_sessions_are_listed_by_their_start_and_their_parent():
    old, new = (begin("refund", order_id=order) for order in "AB")
    Session.objects.filter(id=old.id).update(created_at="2020-03-31T23:00Z")
    Session.objects.filter(id=new.id).update(parent=old)
    for options, wanted in ((["--until", "2020-03-31"], old), (["--parent", str(old.id)[:8]], new)):
        assert [found["id"] for found in json.loads(run("list", *options, "--json").stdout)] == [
            str(wanted.id)
        ]


def test_an_export_of_metrics_is_on_record_under_the_user_who_took_it():
    add_user(SYSTEM, "vera", "viewer")
    assert run("metrics", "--csv", "-", env={"CONTROLPLANE_USER": "vera"}).exit_code == 0
    event = Event.objects.get(action="metrics.exported")
    assert (event.actor, event.facts) == ("vera", {"count": "interrupted"})


def test_the_help_names_every_sort():
    described = run("list", "--help").stdout.split("--sort")[1].split("--limit")[0]
    assert [name for name in SORTS if name not in described] == []
