"""The drill on a copy of the source with one safeguard taken out."""

import shutil
from pathlib import Path

import pytest

from controlplane.drill import plan
from tests.support.installation import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def without(folder, *edits):
    """Each edit names files by a pattern, because a later migration may install a function anew."""
    for package in ("audit", "sessions", "controlplane"):
        shutil.copytree(ROOT / package, folder / package)
    for pattern, safeguard, instead in edits:
        files = [file for file in folder.glob(pattern) if safeguard in file.read_text()]
        assert files, f"{pattern} has changed: name its safeguard anew."
        for file in files:
            file.write_text(file.read_text().replace(safeguard, instead))
    return folder


def failures(drill, source, *arguments, patience=20, **variables):
    done = drill("--seed", 1, "--patience", patience, "--json", *arguments, source=source, **variables)
    counts = {kind: len(findings) for kind, findings in done.report["problems"].items() if findings}
    assert (done.returncode, done.report["passed"]) == (bool(counts), not counts)
    print(counts)
    return counts


def overtaken(drill, source, folder):
    arguments = [Path(__file__).with_name("overtaken.py"), "--sessions", 1, "--faults", 0]
    return failures(drill, source, *arguments, patience=120, MARKS=str(folder))


def test_with_fencing(drill, tmp_path):
    assert overtaken(drill, ROOT, tmp_path) == {}
    assert (tmp_path / "unwound").exists()


def test_without_fencing(drill, tmp_path):
    source = without(
        tmp_path / "source",
        ("sessions/sql/*/*.sql", " AND token = p_tokens[array_position(p_sessions, id)]", ""),
        ("sessions/sql/*/*.sql", " AND token = p_token", ""),
        ("sessions/sql/*/*.sql", " AND token = w.token", ""),
        ("sessions/journal/*.py", "if str(session.token) != claim.token:", "if False:"),
    )
    assert overtaken(drill, source, tmp_path) == {plan.DUPLICATED: 1, plan.RUN_AGAIN: 1}


def test_without_the_record_of_intent(drill, tmp_path):
    intent = "self.write(Status.RUNNING, begin=True, rate=definition.rate)"
    edit = ("controlplane/sdk/invocation.py", intent, f"self.kind == Kind.EFFECT or {intent}")
    found = failures(
        drill, without(tmp_path / "source", edit), "--only", "kill", "--faults", 6, "--sessions", 120
    )
    assert plan.DUPLICATED in found


def test_without_repeated_wakeups(drill, tmp_path):
    edit = ("sessions/sweeper/duties/wakeups.py", "transitions.send_wakeups(repeated)", "pass")
    arguments = ["--only", "wipe-broker", "--faults", 1, "--sessions", 150, "--workers", 1]
    assert plan.STRANDED in failures(drill, without(tmp_path / "source", edit), *arguments)


def test_without_the_total_of_a_limit(drill, tmp_path):
    edit = ("sessions/sql/*/*.sql", "SET total = total + v_more", "SET total = total")
    assert failures(drill, without(tmp_path / "source", edit), "--faults", 0, "--sessions", 12) == {
        plan.PASSED: 1
    }


def test_without_the_care_of_forks_and_schedules(drill, tmp_path):
    source = without(
        tmp_path / "source",
        ("controlplane/sdk/repeats.py", '"again" in call.facts or not (found.listed or found.taken)', "True"),
        ("sessions/sweeper/duties/schedules.py", "    schedule.save(", "    times *= 2\n    schedule.save("),
    )
    found = failures(drill, source, "--only", "fork", "--only", "schedule", "--faults", 6, "--sessions", 30)
    assert found.keys() == {plan.DUPLICATED, plan.MISTIMED}
