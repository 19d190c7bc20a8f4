"""Everything stops, a worker freezes or is cut off, the disk fills up."""

import json
import shutil
import subprocess
import sys
from collections import Counter

import pytest
from django.db import connection

from audit.models import Event
from controlplane.drill.target import Target
from controlplane.embedded.child import CONTROLPLANE
from sessions.actions.decide import decide
from sessions.actions.signal import signal
from sessions.actors import SYSTEM
from sessions.models import Worker
from sessions.trail.integrity import verify_database
from tests.support.sessions import begin, pause_of, reaches, result_of
from tests.support.waiting import wait_until

TEN_MINUTES_PASS = """
    UPDATE agent_sessions_session SET
        wake_at = wake_at - interval '10 min', lease_until = lease_until - interval '10 min',
        queued_at = queued_at - interval '10 min', woken_at = woken_at - interval '10 min',
        progress_at = progress_at - interval '10 min', created_at = created_at - interval '10 min';
    UPDATE agent_sessions_checkpoint
    SET facts = facts || jsonb_build_object('until', (facts->'until')::float8 - 600) WHERE facts ? 'until';
    UPDATE agent_sessions_worker SET
        heartbeat_at = heartbeat_at - interval '10 min', polled_at = polled_at - interval '10 min';
    SELECT pgmq.purge_queue(queue_name) FROM pgmq.meta;
"""
RELAY = """
import socket, sys, threading, pathlib
from controlplane.drill.relay import Relay
Relay(socket.create_server(("192.0.2.1", 5432)), pathlib.Path(sys.argv[1]))
print("relaying", flush=True)
threading.Event().wait()
"""


def require(*command):
    if not shutil.which(command[0]) or subprocess.run(command, capture_output=True).returncode:
        pytest.skip(f"This machine or account does not allow `{' '.join(command)}`.")


def test_after_ten_minutes_without_anything_all_go_on_and_overdue_timers_fire_once(
    installation, worker, target
):
    first = worker()
    sleepers = [begin("script", calls=[["sleep", 300], ["bare", f"woke {n}"]]) for n in range(10)]
    later, listener = begin("script", calls=[["sleep", 3600]]), begin("script", calls=[["wait_for", "go"]])
    for session in (*sleepers, later, listener):
        reaches(session, "waiting")
    kinds, working = ("keyed", "findable", "bare"), {}
    for kind in kinds:
        target.hold(kind)
        working[kind] = begin("script", calls=[["read", f"before {kind}"], [kind, kind]])
        target.await_call(kind)
    first.kill()
    queued = begin("script", calls=[["bare", "queued"]])
    installation.restart_postgres(crash=True)
    with connection.cursor() as cursor:
        cursor.execute(TEN_MINUTES_PASS)
    for kind in kinds:
        target.release(kind)

    for host in [worker(wait=False, env={"CONTROLPLANE_WORKER_NAME": name}) for name in ("east", "west")]:
        installation.await_worker(host)
    signal(SYSTEM, listener.id, "go")
    decide(SYSTEM, pause_of(working["bare"]).id, "happened", value=1)
    for session in (*sleepers, *working.values(), listener, queued):
        result_of(session)
    assert set(target.ledger.values()) == {1}
    assert len(target.ledger) == 17
    fired = Counter(Event.objects.filter(action="timer.finished").values_list("chain", flat=True))
    assert fired == {session.id: 1 for session in sleepers}
    reaches(later, "waiting")
    verify_database()


def test_a_worker_frozen_inside_a_transaction_does_not_keep_its_sessions_row(installation, worker, target):
    installation.environment["CONTROLPLANE_LEASE_SECONDS"] = "2"
    frozen = installation.worker("tests.faults.freezing")
    session = begin("script", calls=[["bare", "pay"], ["wait_for", "go"]])
    frozen.wait_for("freezing")
    other = worker()
    signal(SYSTEM, reaches(session, "waiting").id, "go")
    assert result_of(session) == [1, None]
    other.stop()
    frozen.thaw()
    assert result_of(begin("script", calls=[["bare", "next"]])) == [1]
    assert target.ledger == {"pay": 1, "next": 1}
    assert "Traceback" not in frozen.output


@pytest.mark.slow
def test_a_worker_cut_off_in_its_own_network_namespace_loses_nothing(installation):
    """The cable joins two new namespaces, so the machine's own network is not touched."""
    require("unshare", "--net", "ip", "link", "add", "near", "type", "veth", "peer", "name", "far")

    def namespace():
        holder = installation.spawn(["unshare", "--net", "sh", "-c", "echo made; exec sleep 600"])
        holder.wait_for("made")
        return holder.pid, ["nsenter", f"--target={holder.pid}", "--net"]

    def ip(inside, words):
        subprocess.run([*inside, "ip", *words.split()], check=True)

    (_, near), (far_id, far) = namespace(), namespace()
    ip(near, f"link add near type veth peer name far netns {far_id}")
    for inside, end, address in ((near, "near", "192.0.2.1"), (far, "far", "192.0.2.2")):
        ip(inside, f"address add {address}/30 dev {end}")
        ip(inside, f"link set {end} up")
    socket = installation.postgres.sockets / ".s.PGSQL.5432"
    installation.spawn([*near, sys.executable, "-c", RELAY, socket]).wait_for("relaying")

    target = Target(path := installation.postgres.sockets / "target")
    installation.environment |= {"DRILL_TARGET": path, "CONTROLPLANE_LEASE_SECONDS": 3}
    remote = {"CONTROLPLANE_DATABASE_URL": "postgresql://controlplane@192.0.2.1/controlplane?sslmode=disable"}
    cut_off = installation.spawn([*far, *CONTROLPLANE, "worker", "controlplane.drill.orders"], env=remote)
    installation.await_worker(cut_off)

    def pull_the_cable(request):
        if request["action"] == "mail":
            target.before_answer = lambda request: None
            ip(near, "link set near down")

    try:
        target.before_answer = pull_the_cable
        session = begin("drill_order", order=0)
        wait_until(lambda: target.receipts(0, "mail"))
        other = installation.worker("controlplane.drill.orders")
        doubt = pause_of(session)
        assert (doubt.reason, doubt.step) == ("in_doubt", "mail")
        assert result_of(begin("drill_order", order=2))

        other.stop()
        ip(near, "link set near up")
        cut_off.wait_until(session.late_results.exists, "its result came in as evidence", timeout=120)
        decide(SYSTEM, doubt.id, "happened", value=json.loads(session.late_results.get().result))
        result = result_of(session, timeout=120)  # driven by the worker that came back
        assert {action: [receipt] for action, receipt in result.items()} == {
            action: target.receipts(0, action) for action in result
        }
        assert Worker.objects.get(stopped_at=None).pid == cut_off.pid
        verify_database()
    finally:
        target.close()
        path.unlink()


@pytest.mark.slow
def test_a_full_disk_loses_nothing(tmp_path):
    require("unshare", "--mount", "mount", "-t", "tmpfs", "tmpfs", str(tmp_path))
    command = ["unshare", "--mount", sys.executable, "-m", "tests.faults.full_disk", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["states"] == {"completed": report["sessions"]}, report
    assert not any(report["problems"].values()), report
    assert "No space left on device" in (tmp_path / "workers.log").read_text()
    assert "PANIC" in (tmp_path / "postgres.log").read_text()
