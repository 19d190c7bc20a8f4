"""`controlplane up` or `demo` on a home of its own, apart from the test database."""

import contextlib
import os
import re
import shutil
import subprocess

import psutil
import psycopg

from controlplane import config
from controlplane.embedded.child import CONTROLPLANE
from tests.support.installation import Process, free_port


class Home:
    def __init__(self, folder, program=CONTROLPLANE, **environment):
        self.folder, self.program = folder, program
        self.path = folder / "home"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("CONTROLPLANE_", "DJANGO_"))}
        self.environment = {**inherited, "CONTROLPLANE_HOME": str(self.path), **environment}
        self.options = {"env": self.environment, "cwd": folder}
        self.processes = []

    def start(self, *arguments):
        command = [*self.program, *map(str, arguments)]
        self.processes.append(Process(command, **self.options))
        return self.processes[-1]

    def up(self, *arguments, command="up"):
        """Returns once it is ready, with its sign-in link as `.link`."""
        process = self.start(command, "--port", self.port, *arguments)
        process.wait_for("Ctrl-C stops", timeout=120)
        process.link = re.search(r"http://\S+/sign-in/\S+", process.output)[0]
        return process

    def run(self, *arguments):
        command = [*self.program, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, **self.options)

    def ask(self, query, *parameters):
        with psycopg.connect(config.conninfo(config.embedded_database(self.path))) as database:
            return database.execute(query, parameters or None).fetchall()

    def close(self):
        for process in self.processes:
            process.stop()
            process.close()
        shutil.rmtree(config.socket_folder(self.path), ignore_errors=True)


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def part(process, word):
    """The child of `up` that has this word in its command."""
    for child in psutil.Process(process.pid).children():
        with contextlib.suppress(psutil.Error):
            if word in child.cmdline() or child.name() == word:
                return child
    return None


def living(processes):
    alive = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive
