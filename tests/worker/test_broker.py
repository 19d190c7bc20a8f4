import os
import shutil
import signal
import socket
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from controlplane.worker import broker
from tests.conftest import unavailable
from tests.support.installation import free_port
from tests.support.waiting import wait_until

ECHO = Path(__file__).with_name("echo_worker.py")
SEND = """
import sys
from controlplane.installation import set_up_django
set_up_django()
from controlplane.worker import broker
broker.wake(*sys.argv[1:])
"""


@pytest.fixture
def workflow():
    return f"workflow {uuid.uuid4()}"


def consumer(installation, concurrency, *workflows, **options):
    process = installation.spawn([sys.executable, ECHO, str(concurrency), *workflows], **options)
    process.wait_for("ready ")
    return process


def taken(process, prefix):
    return [line.split()[0] for line in process.output.splitlines() if line.startswith(prefix)]


def test_queue_names_are_short_and_distinct():
    names = ["refund", "Refund", "re-fund", "re_fund", "退款", "'; --", "x" * 300, "x" * 301]
    queues = {broker.queue_for(name) for name in names}
    assert len(queues) == len(names)
    assert all(len(queue) <= 47 and queue.isidentifier() and queue.isascii() for queue in queues)


def test_many_threads_send_over_few_connections(installation, workflow, monkeypatch):
    monkeypatch.setattr(broker, "PATIENCE", 60)  # no sweeper here repeats a wake-up that gave up
    worker = consumer(installation, 200, workflow)
    sessions = [f"s{number}" for number in range(300)]
    with ThreadPoolExecutor(300) as threads:
        list(threads.map(lambda session: broker.wake(workflow, session), sessions))
    wait_until(lambda: len(taken(worker, "s")) >= 300)
    assert sorted(taken(worker, "s")) == sorted(sessions)
    with psycopg.connect(installation.postgres.conninfo) as database:
        query = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE '%pgmq.%' AND pid <> pg_backend_pid()"
        assert database.execute(query).fetchone()[0] <= 2 * broker.SENDERS + 1


def test_a_backlog_does_not_starve_another_queue(installation, workflow):
    for number in range(50):
        broker.wake(workflow, f"s{number}")
    broker.wake(f"other {workflow}", "s-other")
    worker = consumer(installation, 1, workflow, f"other {workflow}")
    wait_until(lambda: len(taken(worker, "s")) == 51)
    assert taken(worker, "s").index("s-other") <= 1


@pytest.mark.long
def test_it_goes_on_after_the_database_crashes(installation, workflow, caplog):
    worker = consumer(installation, 2, workflow)
    installation.stop_postgres(crash=True)
    broker.wake(workflow, "lost")
    assert "Could not wake session lost" in caplog.text
    installation.start_postgres()
    wait_until(lambda: broker.wake(workflow, "later") or taken(worker, "later"), interval=0.3)
    assert "Traceback" not in worker.output


def start_redis(installation, folder, port):
    server = installation.spawn(["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--dir", folder])
    return server, f"redis://127.0.0.1:{port}/0"


def start_rabbitmq(installation, folder, port):
    mapper = free_port()
    installation.spawn(["epmd", "-address", "127.0.0.1", "-port", str(mapper)])
    (folder / "plugins").write_text("[].")
    env = {
        "HOME": folder,
        "ERL_EPMD_PORT": mapper,
        "RABBITMQ_NODENAME": "test@localhost",
        "RABBITMQ_NODE_IP_ADDRESS": "127.0.0.1",
        "RABBITMQ_NODE_PORT": port,
        "RABBITMQ_DIST_PORT": free_port(),
        "RABBITMQ_MNESIA_BASE": folder,
        "RABBITMQ_LOG_BASE": folder,
        "RABBITMQ_ENABLED_PLUGINS_FILE": folder / "plugins",
        "RABBITMQ_ALLOW_INPUT": "true",  # The script then becomes the server, so one signal ends it.
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": (
            "-noinput -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
        ),
    }
    # Debian's wrapper on the PATH would switch to the system's own account and data.
    program = shutil.which("rabbitmq-server", path=f"/usr/lib/rabbitmq/bin:{os.environ['PATH']}")
    return installation.spawn([program], env=env), f"amqp://guest:guest@127.0.0.1:{port}//"


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(params=["postgres", "redis", pytest.param("rabbitmq", marks=pytest.mark.slow)])
def send(request, installation, workflow, tmp_path):
    """Wakes sessions through each kind of broker in turn."""
    if request.param != "postgres":
        if not shutil.which(f"{request.param}-server"):
            unavailable(f"Needs a broker: `apt-get install {request.param}-server`.")
        port = free_port()
        start = {"redis": start_redis, "rabbitmq": start_rabbitmq}[request.param]
        server, installation.environment["CONTROLPLANE_BROKER_URL"] = start(installation, tmp_path, port)
        server.wait_until(lambda: accepts(port), "the broker listened", timeout=180)
    return lambda *sessions: installation.spawn([sys.executable, "-c", SEND, workflow, *sessions]).wait()


def test_a_busy_or_stopping_worker_leaves_messages_to_others(installation, workflow, send, tmp_path):
    gate = tmp_path / "gate"
    busy = consumer(installation, 1, workflow)
    send(gate, "s1", "s2", "s3")
    busy.wait_for(str(gate))
    other = consumer(installation, 1, workflow)
    other.wait_until(lambda: len(taken(other, "s")) == 3, "it took all three")

    now = time.monotonic()

    def polls_while_busy():
        busy.signal(signal.SIGUSR1)
        return any(float(report.split(":")[1]) > now for report in taken(busy, "polled:"))

    wait_until(polls_while_busy)

    other.terminate()
    other.wait_for("halting")
    send("s4")
    assert other.wait(60) == 0
    gate.touch()
    busy.wait_for("s4")
    assert "s4" not in taken(other, "s")
