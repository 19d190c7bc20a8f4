"""Real processes around the test database. Ask for the `installation` fixture:

    def test_a_session_outlives_its_worker(installation):
        worker = installation.worker("tests.faults.workflows")
        session, _ = start(SYSTEM, "slow")     # actions and the ORM work in this process
        ...
        worker.kill()

`shared_installation` does the same for a whole module, without emptying the database between its tests.
"""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

import httpx
import psycopg
from django.conf import settings
from django.db import connection

from controlplane.embedded import ports
from controlplane.embedded.child import CONTROLPLANE, Child
from tests.support.waiting import wait_until

ROOT = Path(__file__).resolve().parents[2]


def free_port():
    return ports.free("127.0.0.1")


def answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


class Process(Child):
    """A process with its output kept. `kill` is kill -9, and `stop` is SIGTERM and a wait."""

    def __init__(self, command, **options):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        super().__init__(command, stdout=self._log, stderr=self._log, **options)

    @property
    def output(self):
        number = self._log.fileno()
        return os.pread(number, os.fstat(number).st_size, 0).decode(errors="replace")

    def freeze(self):
        self.signal(signal.SIGSTOP)
        # Its other threads run on until the one that takes the signal is scheduled.
        _, status = os.waitpid(self.pid, os.WUNTRACED)
        assert os.WIFSTOPPED(status), f"It ended before it froze:\n{self.output}"

    def thaw(self):
        self.signal(signal.SIGCONT)

    def terminate(self):
        """SIGTERM, without waiting."""
        self.signal(signal.SIGTERM)

    def wait_until(self, condition, what, **options):
        """Like `wait_until`, but gives up with the process's output as soon as that ends."""

        def holds():
            alive = self.is_alive()
            value = condition()
            assert value or alive, f"It ended before {what}:\n{self.output}"
            return value

        return wait_until(holds, lambda: f"{what}:\n{self.output}", **options)

    def wait_for(self, text, **options):
        self.wait_until(lambda: text in self.output, f"the output {text!r}", **options)

    def close(self):
        self.kill()
        print(f"--- {' '.join(map(str, self.process.args[1:]))} ({self.pid})\n{self.output}")
        self._log.close()


class Installation:
    """Keyword `env` adds variables to one process; `self.environment` to all later ones."""

    def __init__(self, postgres):
        self.postgres = postgres
        self.environment = {**settings.ENVIRONMENT, "PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"}
        self.processes = []

    def _options(self, env, cwd):
        environment = {**os.environ, **self.environment, **(env or {})}
        environment.pop("DJANGO_SETTINGS_MODULE", None)
        # Not the checkout, where the developer's .env may lie.
        return {"env": {name: str(value) for name, value in environment.items()}, "cwd": cwd or settings.HOME}

    def spawn(self, command, *, env=None, cwd=None, **options):
        """Any program, with the environment that joins this installation."""
        self.processes.append(Process(command, **self._options(env, cwd), **options))
        return self.processes[-1]

    def start(self, *arguments, **options):
        """A `controlplane` command, left running."""
        return self.spawn([*CONTROLPLANE, *map(str, arguments)], **options)

    def run(self, *arguments, env=None, cwd=None, input=None):
        """A `controlplane` command, run to its end: `.returncode`, `.stdout`, `.stderr`."""
        command = [*CONTROLPLANE, *map(str, arguments)]
        options = self._options(env, cwd)
        return subprocess.run(
            command, input=input or "", capture_output=True, text=True, timeout=120, **options
        )

    def worker(self, *modules, concurrency=None, wait=True, **options):
        """A worker on dotted names or absolute paths. Returns once it has joined, unless `wait` is false."""
        flags = ["--concurrency", concurrency] if concurrency else []
        worker = self.start("worker", *modules, *flags, **options)
        if wait:
            self.await_worker(worker)
        return worker

    def await_worker(self, worker):
        from sessions.models import Worker

        worker.wait_until(Worker.objects.filter(pid=worker.pid).exists, "the worker joined")

    def web(self, port=None, **options):
        """A web process that is ready, with its address as `.url`."""
        port = port or free_port()
        url = f"http://127.0.0.1:{port}"
        options["env"] = {"CONTROLPLANE_PUBLIC_URL": url, **options.get("env", {})}
        web = self.start("web", "--port", port, **options)
        web.url = url
        web.wait_until(lambda: answers(f"{url}/readyz"), "the web process was ready")
        return web

    def stop_postgres(self, *, crash=False):
        connection.close()
        if crash:
            self.postgres.child.signal(signal.SIGQUIT)  # No checkpoint: the next start recovers from the log.
            self.postgres.child.wait()
        self.postgres.stop()

    def start_postgres(self):
        self.postgres.start()

    def restart_postgres(self, *, crash=False):
        self.stop_postgres(crash=crash)
        self.start_postgres()

    def close(self):
        for process in self.processes:
            process.close()
        if self.postgres.child is None:
            self.start_postgres()
        with psycopg.connect(self.postgres.conninfo) as database:
            database.execute("SELECT pgmq.purge_queue(queue_name) FROM pgmq.meta")
