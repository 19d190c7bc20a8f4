"""A database may come with a pgmq of its own, which is then used as it is."""

import json
import sys

import psycopg
import pytest
from pgmq import get_embedded_install_sql

from tests.worker.test_broker import SEND, consumer, taken


@pytest.fixture
def queues(installation):
    postgres = installation.postgres
    with psycopg.connect(postgres.conninfo, autocommit=True) as admin:
        admin.execute("CREATE DATABASE queues")
        url = f"postgresql:///queues?host={postgres.sockets}&user=controlplane"
        installation.environment["CONTROLPLANE_BROKER_URL"] = url
        with psycopg.connect(url, autocommit=True) as queues:
            queues.execute(get_embedded_install_sql())
            yield queues
        admin.execute("DROP DATABASE queues (FORCE)")


def finding(installation):
    return next(f for f in json.loads(installation.run("doctor", "--json").stdout) if f["check"] == "broker")


def test_workers_work_on_one_before_1_7(installation, queues):
    queues.execute("DROP FUNCTION pgmq.pop")  # which took one message at a time
    sessions = [f"s{number}" for number in range(20)]
    installation.spawn([sys.executable, "-c", SEND, "old", *sessions]).wait()
    worker = consumer(installation, 8, "old")
    worker.wait_until(lambda: sorted(taken(worker, "s")) == sorted(sessions), "it took each once")
    assert finding(installation)["level"] == "ok"
    assert queues.execute("SELECT count(*) FROM pgmq.meta").fetchone() == (1,), "The trial left a queue."


def test_workers_refuse_one_that_they_cannot_use(installation, queues):
    queues.execute("DROP FUNCTION pgmq.create")
    refused, found = installation.run("worker", "tests.faults.workflows"), finding(installation)
    assert (refused.returncode, found["level"]) == (3, "fail")
    assert "pgmq.create" in found["text"]
    assert found["cure"] in " ".join(refused.stderr.split())
    assert "Traceback" not in refused.stderr
