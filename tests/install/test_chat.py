"""The FastAPI example from the wheel, in a clean environment."""

import sqlite3
import sys
import tempfile
import threading
import uuid
from contextlib import closing
from pathlib import Path

import httpx
import pytest

import controlplane as cp
from tests.install.test_install import install, uv, wheel
from tests.support.chat import ANSWER, ASKED, DONE, support
from tests.support.embedded import Home, part
from tests.support.installation import Process, answers, free_port

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        python = Path(sys.executable).resolve()
        program = install(folder, python, f"{wheel(folder, python)}[anthropic]")
        uv("pip", "install", "--python", folder / "venv", "fastapi")
        with closing(Home(folder, program)) as home:
            home.environment.pop("PYTHONPATH", None)
            yield home


def start_application(home):
    port, token = free_port(), home.run("token", "admin", "--workflow", "support_chat").stdout
    command = [home.folder / "venv/bin/uvicorn", "controlplane.examples.chat.app:app", "--port", str(port)]
    environment = home.environment | {"CONTROLPLANE_URL": home.url, "CONTROLPLANE_TOKEN": token}
    home.processes.append(app := Process(command, env=environment, cwd=home.folder))
    app.wait_until(lambda: answers(f"http://127.0.0.1:{port}/"), "the application served its page")
    return f"http://127.0.0.1:{port}"


def test_start_stream_kill_a_worker_approve_and_get_the_result(home):
    with support(go_on := threading.Event()) as providers:
        home.environment.update(providers.env, AGENT_MODELS="anthropic:claude-sonnet-4-5")
        up = home.up("controlplane.examples.chat.workflow")
        chat = f"{start_application(home)}/chats/{uuid.uuid4()}"
        httpx.post(f"{chat}/messages", json={"id": str(uuid.uuid4()), "text": ASKED}).raise_for_status()
        with cp.Client(home.url, home.run("token", "admin").stdout) as client:
            session, replies, resets = client.session(client.sessions()[0].id), {}, 0
            for event in session.events(timeout=300):
                if event.name == "cp.text":
                    replies[event.data["step"]] = replies.get(event.data["step"], "") + event.data["text"]
                    if not go_on.is_set():
                        part(up, "worker").kill()  # `up` starts another
                        go_on.set()
                elif event.name == "cp.reset":
                    resets += bool(replies.pop(event.data["step"]))
                elif event.data == {"state": "paused"}:
                    client.decide(session.pauses()[0], "approve")
                elif event.data == {"state": "waiting"}:
                    assert httpx.post(f"{chat}/end", timeout=120).json() == {"messages": 1}
    assert (list(replies.values()), resets) == ([ANSWER, DONE], 1)
    assert "event: refunded" in httpx.get(httpx.get(chat).json()["events"]).text
    with closing(sqlite3.connect(home.folder / "chat.sqlite3")) as own:
        assert own.execute("SELECT order_id, cents FROM refunds").fetchall() == [("A-1001", 4000)]
