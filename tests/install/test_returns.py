"""The Django example from the wheel, in a clean environment, with the newest Django that we allow."""

import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import httpx
import pytest

import controlplane as cp
from tests.install.test_install import install, python_3_13, wheel
from tests.support.embedded import Home, part
from tests.support.installation import Process, free_port

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        program = install(folder, python_3_13(), wheel(folder, python_3_13()))
        with closing(
            Home(folder, program, DJANGO_SETTINGS_MODULE="controlplane.examples.returns.settings")
        ) as home:
            home.environment.pop("PYTHONPATH", None)
            home.environment.update(CONTROLPLANE_LEASE_SECONDS="5", PYTHONUNBUFFERED="1")
            yield home


def start_application(home):
    address, token = (
        f"127.0.0.1:{free_port()}",
        home.run("token", "admin", "--workflow", "handle_return").stdout,
    )
    command = [home.folder / "venv/bin/django-admin", "runserver", "--noreload", address]
    environment = home.environment | {"CONTROLPLANE_URL": home.url, "CONTROLPLANE_TOKEN": token}
    home.processes.append(app := Process(command, env=environment, cwd=home.folder))
    app.wait_for("Quit the server")
    return httpx.Client(base_url=f"http://{address}", trust_env=False, follow_redirects=True, timeout=120)


def test_start_stream_approve_kill_a_worker_and_get_the_result(home):
    subprocess.run([home.folder / "venv/bin/django-admin", "migrate"], check=True, **home.options)
    up = home.up("controlplane.examples.returns.workflows")
    with (
        start_application(home) as shop,
        cp.Client(home.url, home.run("token", "admin").stdout) as operator,
        closing(sqlite3.connect(home.folder / "returns.sqlite3")) as own,
    ):
        made = shop.post("/returns", data={"item": "Vase", "cents": 4000}).raise_for_status().json()
        seen = []
        with shop.stream("GET", made["events"]) as stream:
            for line in stream.iter_lines():
                seen.append(line)
                if '"paused"' in line:
                    own.execute("BEGIN IMMEDIATE")  # so that the worker dies inside the effect
                    operator.decide(operator.pauses()[0], "approve")
                    running = (
                        "SELECT 1 FROM agent_sessions_checkpoint WHERE name = 'refund' AND status = 'running'"
                    )
                    up.wait_until(lambda query=running: home.ask(query), "the refund began")
                    part(up, "remote").kill()  # `up` starts another
                    own.rollback()
        for words in ("We are looking at your return.", "Your money is on its way."):
            assert sum(words in line for line in seen) == 1
        assert shop.get(f"/returns/{made['id']}/result").json() == {"refunded_cents": 4000}
        assert own.execute("SELECT cents FROM returns_refund").fetchall() == [(4000,)]
    assert "was killed by signal 9" in up.output
