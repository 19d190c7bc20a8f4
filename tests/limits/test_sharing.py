"""Concurrency limits, and workflows that share workers."""

import shutil
from contextlib import ExitStack, closing

import pytest

from audit.models import Event
from controlplane.drill.brokers import SERVERS
from sessions.models import Session
from tests.conftest import unavailable
from tests.support.sessions import begin, result_of
from tests.support.target import Target
from tests.support.waiting import wait_until

WORKFLOWS = "tests.limits.workflows"


@pytest.fixture(params=["embedded", *(pytest.param(name, marks=pytest.mark.slow) for name in SERVERS)])
def target(request, installation, tmp_path, settings):
    with ExitStack() as stack:
        target = stack.enter_context(closing(Target()))
        installation.environment["TARGET_URL"] = target.url
        if request.param in SERVERS:
            if not shutil.which(f"{request.param}-server"):
                unavailable(f"Needs a broker: `apt-get install {request.param}-server`.")
            server = stack.enter_context(closing(SERVERS[request.param](tmp_path)))
            server.start()
            installation.environment["CONTROLPLANE_BROKER_URL"] = server.url
        yield target


def start_many(installation, workflow, name, count):
    """Through the command, so that the wake-ups go to the broker under test."""
    done = installation.run("start", workflow, "--file", "-", input=f'{{"name": "{name}"}}\n' * count)
    assert done.returncode == 0, done.stderr


def most_at_once(workflow):
    sessions = Session.objects.filter(workflow=workflow).values("id")
    running, most = set(), 0
    for event in Event.objects.filter(chain__in=sessions, action__startswith="session.").order_by("at"):
        (running.add if event.action == "session.claimed" else running.discard)(event.chain)
        most = max(most, len(running))
    return most


def test_a_limit_holds_across_workers_and_leaves_their_threads_to_others(installation, target):
    workers = [installation.worker(WORKFLOWS, concurrency=2, wait=False) for _ in range(2)]
    for worker in workers:
        installation.await_worker(worker)
    target.hold("limited")
    start_many(installation, "limited", "limited", 30)
    target.await_call("limited", 3)
    assert result_of(begin("quiet", name="quiet")) == 1
    assert len(target.callers["limited"]) == 3

    target.release("limited")
    wait_until(lambda: not Session.objects.exclude(state="completed").exists())
    assert (target.ledger["limited"], most_at_once("limited")) == (30, 3)


def test_a_backlog_does_not_starve_another_workflow(installation, target):
    installation.worker(WORKFLOWS, concurrency=2)
    target.hold("busy")
    start_many(installation, "busy", "busy", 100)
    target.await_call("busy", 2)
    start_many(installation, "quiet", "quiet", 1)
    ahead = []
    target.on_applied = lambda request: request["name"] == "quiet" and ahead.append(target.ledger["busy"])
    target.release("busy")
    wait_until(lambda: ahead)
    assert ahead[0] <= 12
