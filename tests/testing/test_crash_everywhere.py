import subprocess
import sys
import uuid

import pytest

import controlplane as cp
from controlplane import testing


def three_effects(**options):
    ledger = {}

    def send(what):
        return ledger.setdefault(cp.idempotency_key(), what)

    def find(what):
        if cp.idempotency_key() not in ledger:
            raise cp.NotApplied
        return what

    pay = cp.effect(name="pay", idempotent=True, approval=True)(send)
    close = cp.effect(name="close", reconcile=find)(send)
    mail = cp.effect(name="mail", **options)(lambda what: what)

    @cp.workflow
    def flow():
        pay("pay")
        cp.sleep(60)
        return cp.parallel(lambda: close("close"), lambda: mail("mail"), limit=1)

    return flow


def test_only_the_effect_with_neither_key_nor_look_up_ends_in_doubt():
    report = testing.crash_everywhere(three_effects())
    assert report.in_doubt == {
        "mail": ["after saving the start of mail", "before saving the outcome of mail"]
    }
    assert (report.twice, report.diverged, report.ok) == ({}, {}, False)
    assert report.runs > 20
    assert "mail ended in doubt after a crash after saving the start of mail" in str(report)


def test_a_key_that_is_declared_but_never_sent_is_found_out():
    assert list(testing.crash_everywhere(three_effects(idempotent=True)).twice) == ["mail"]


def test_a_look_up_that_never_finds_is_found_out():
    def blind(what):
        raise cp.NotApplied

    assert list(testing.crash_everywhere(three_effects(reconcile=blind)).twice) == ["mail"]


def test_a_stub_answers_for_its_effects_look_up():
    report = testing.crash_everywhere(three_effects(reconcile=lambda what: 1 / 0), stubs={"mail": "sent"})
    assert report.ok, report


def test_a_body_that_is_not_deterministic_is_found_out():
    read = cp.step(name="read")(lambda token: 1)
    report = testing.crash_everywhere(cp.workflow(name="flow")(lambda: read(uuid.uuid4())))
    assert list(report.diverged) == ["The session was paused (drift)"]


def test_a_workflow_that_is_broken_anyway_is_no_pass():
    with pytest.raises(AssertionError, match="even without a crash"):
        testing.crash_everywhere(cp.workflow(name="flow")(lambda: 1 / 0))


def test_it_needs_no_django_and_a_users_sessions_module_does_not_shadow_ours(tmp_path):
    for name in ("sessions", "audit"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('shadowed')")
    program = """
import sys, controlplane as cp, controlplane.testing
assert cp.testing.start(cp.workflow(name="flow")(lambda: cp.now().year)).result > 2000
assert "django" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
