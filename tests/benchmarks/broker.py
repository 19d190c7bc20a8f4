"""Wake-ups through a real worker on ten queues. CONTROLPLANE_BROKER_URL picks another broker."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from controlplane import config
from controlplane.cli.installation import set_up_django
from controlplane.embedded.child import Child
from controlplane.embedded.postgres import Postgres

WORKFLOWS = [f"workflow {number}" for number in range(10)]
ECHO = Path(__file__).parent.parent / "worker" / "echo_worker.py"


def start_worker(concurrency):
    worker = Child([sys.executable, ECHO, str(concurrency), *WORKFLOWS], stdout=subprocess.PIPE, text=True)
    return worker, started(worker)


def started(worker):
    return float(worker.process.stdout.readline().split()[1])


def measure(postgres):
    from controlplane.worker import broker

    broker.install()
    for concurrency in (4, 100):
        began = time.time()
        for number in range(500):
            broker.wake("backlog", WORKFLOWS[number % 10])
        print(f"500 sends: {time.time() - began:.2f} s")
        worker, ready = start_worker(concurrency)
        last = max(started(worker) for _ in range(500))
        print(f"500 messages taken by {concurrency} threads: {last - ready:.2f} s (target 2 s)")
        worker.stop()

    worker, _ = start_worker(100)
    waits = []
    for number in range(100):
        time.sleep(0.02)
        sent = time.time()
        broker.wake("single", WORKFLOWS[number % 10])
        waits.append((started(worker) - sent) * 1000)
    print(
        f"send to start: median {statistics.median(waits):.1f} ms, worst {max(waits):.1f} ms (target 15 ms)"
    )

    processes = [psutil.Process(worker.pid), *psutil.Process(postgres.child.pid).children()]
    before = sum(sum(process.cpu_times()[:2]) for process in processes)
    time.sleep(10)
    used = sum(sum(process.cpu_times()[:2]) for process in processes) - before
    print(f"idle, worker and database: {used * 10:.1f}% of a core (target 2%)")

    postgres.stop()
    postgres.start()
    back = time.time()
    broker.wake("after-restart", WORKFLOWS[0])
    print(f"first message after a database restart: {started(worker) - back:.2f} s")
    worker.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["CONTROLPLANE_HOME"] = home
        os.environ.pop("CONTROLPLANE_DATABASE_URL", None)
        server = Postgres(config.prepare_home())
        server.start()
        try:
            set_up_django()
            measure(server)
        finally:
            server.stop()
