"""Mistakes, made against a real worker and web process: each is named, and nothing is half stored."""

import json

import httpx
import pytest

from audit.models import Event
from sessions.models import Session, Workflow
from tests.support.api import token_for
from tests.support.cli import run
from tests.support.installation import free_port
from tests.support.sessions import result_of

MODULE = """
import controlplane as cp

@cp.workflow
def refund_order(order_id: str, cents: int = 100, extra=None) -> int:
    return cents
"""
LARGE, DEEP = json.dumps("x" * (2**24 + 1)), "[" * 101 + "]" * 101


@pytest.fixture(scope="module")
def api(shared_installation, tmp_path_factory):
    (module := tmp_path_factory.mktemp("code") / "orders.py").write_text(MODULE)
    shared_installation.worker(module)
    headers = {"Authorization": f"Bearer {token_for('olga')}"}
    with httpx.Client(
        base_url=f"{shared_installation.web().url}/api/v1", headers=headers, timeout=60
    ) as client:
        yield client


@pytest.mark.parametrize(
    ("workflow", "input", "cause"),
    [
        ("refund_ordr", '{"order_id": "A"}', "Did you mean 'refund_order'?"),
        ("refund_order", "{}", "'order_id' is a required property"),
        ("refund_order", '{"order_id": "A", "cent": 5}', "Did you mean 'cents'?"),
        ("refund_order", '{"order_id": "A", "cents": "five"}', "['cents'] does not fit"),
        ("refund_order", '{"order_id": "A",}', "remove the last comma"),
        pytest.param("refund_order", f'{{"order_id": {LARGE}}}', "16 MiB", id="large"),
        pytest.param("refund_order", f'{{"order_id": "A", "extra": {DEEP}}}', "deeper than 100", id="deep"),
    ],
)
def test_a_bad_start_is_refused_by_the_api_and_the_command(api, tmp_path, workflow, input, cause):
    before = Session.objects.count(), Event.objects.filter(action__startswith="session.").count()
    answer = api.post("/sessions", content=f'{{"workflow": "{workflow}", "input": {input}}}')
    assert answer.is_client_error and cause in answer.json()["detail"]
    (file := tmp_path / "input.json").write_text(input)
    done = run("start", workflow, "--file", file)
    assert done.exit_code == 1 and cause in done.stderr
    assert (Session.objects.count(), Event.objects.filter(action__startswith="session.").count()) == before


def test_a_good_start_runs(api):
    started = api.post("/sessions", json={"workflow": "refund_order", "input": {"order_id": "A", "cents": 5}})
    assert result_of(Session.objects.get(id=started.json()["id"])) == 5


@pytest.mark.parametrize("command", ["worker", "up"])
def test_a_module_that_fails_to_import_is_named_and_registers_nothing(shared_installation, tmp_path, command):
    (tmp_path / "broken.py").write_text(MODULE.replace("refund_order", "half") + "import missing_thing\n")
    options = ["--port", free_port()] if command == "up" else []
    home = {
        "CONTROLPLANE_DATABASE_URL": shared_installation.postgres.conninfo,
        "CONTROLPLANE_HOME": tmp_path / "h",
    }
    done = shared_installation.run(command, "broken.py", *options, cwd=tmp_path, env=home)
    assert done.returncode and "Traceback" not in done.stderr
    line = done.stderr.splitlines()[0]
    assert "No module named 'missing_thing'" in line and "broken.py, line 7" in line
    assert not Workflow.objects.filter(name="half").exists()
