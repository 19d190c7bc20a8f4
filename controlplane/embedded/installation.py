"""What `up` and `demo` run: the database, the web process and workers, under one supervisor."""

import fcntl
import os
import socket
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from controlplane import config
from controlplane.config import InstallationError
from controlplane.embedded import ports
from controlplane.embedded.child import CONTROLPLANE, Child
from controlplane.embedded.postgres import Postgres
from controlplane.embedded.supervisor import Interrupted, Part, Supervisor, how_it_ended

HOST = "127.0.0.1"


class Installation:
    def __init__(self, supervisor: Supervisor, listener: socket.socket) -> None:
        self.supervisor = supervisor
        self.listener = listener
        self.url = f"http://{HOST}:{listener.getsockname()[1]}"
        self.began = time.monotonic()
        self.workers: list[Part] = []
        self.services: list[Part] = []
        self.after_workers = ExitStack()  # closed while the database still runs
        self._remote = False

    def add_web(self) -> None:
        # We keep the socket, so nobody takes the port and requests wait while the web process restarts.
        number = self.listener.fileno()
        self.add_service(
            "web", lambda: Child([*CONTROLPLANE, "web", f"--socket={number}"], pass_fds=[number])
        )

    def add_service(self, name: str, start: Callable[[], Child]) -> None:
        """A process that runs until the workers have stopped."""
        self.services.append(self.supervisor.add(name, start))

    def add_workers(self, arguments: Sequence[str], count: int) -> None:
        for number in range(1, count + 1):
            part = self.supervisor.add(
                f"worker {number}", lambda: Child([*CONTROLPLANE, "worker", *arguments])
            )
            self.workers.append(part)

    def add_agents(self, start: Callable[[], Child], count: int) -> None:
        """Remote agents in place of workers."""
        self._remote = True
        self.workers += [self.supervisor.add(f"worker {number}", start) for number in range(1, count + 1)]

    def await_ready(self, also: Callable[[], bool] = lambda: True) -> None:
        """Return once the web process answers and every worker has joined. Until then a death is fatal."""
        while not (self._web_answers() and self.workers_joined() and also()):
            self.supervisor.heed()
            for part in self.supervisor.parts:
                if not part.child.is_alive():
                    raise InstallationError(f"Could not start: {part.name} {how_it_ended(part.child)}.")
            time.sleep(0.05)

    def _web_answers(self) -> bool:
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            without_proxy.open(f"{self.url}/readyz", timeout=5).close()
        except OSError:
            return False
        return True

    def workers_joined(self) -> bool:
        from django.db.models.functions import Now

        from sessions.models import Worker

        pids = {part.child.pid for part in self.workers}
        age = timedelta(seconds=time.monotonic() - self.began)
        # Ids come round again, and in a container they are the same at every start.
        fresh = Worker.objects.filter(started_at__gte=Now() - age)
        if self._remote:
            return all(fresh.filter(name__contains=f":{pid}:").exists() for pid in pids)
        return set(fresh.filter(pid__in=pids).values_list("pid", flat=True)) == pids

    def welcome(self, **more: str) -> str:
        """What to print once it is ready, with a new sign-in link for the first admin."""
        from sessions.actions.sign_in import issue_sign_in_code
        from sessions.actors import SYSTEM
        from sessions.lifecycle.fallback import ensure_admin

        link = f"{config.public_url()}/sign-in/link/{issue_sign_in_code(SYSTEM, ensure_admin())}/"
        facts = {"Sign in": f"{link}  (works once)", "Home": config.home(), **more}
        lines = "".join(f"  {name:<8} {fact}\n" for name, fact in facts.items())
        return f"controlplane is ready at {self.url}\n{lines}Ctrl-C stops everything; the data stays."

    def supervise(self, each_turn: Callable[[], None] = lambda: None) -> None:
        while True:
            self.supervisor.heed()
            self.supervisor.revive()
            each_turn()
            time.sleep(0.1)


@contextmanager
def running(port: int) -> Iterator[Installation]:
    """An installation with its database started. Ctrl-C stops every process, and ends this one quietly."""
    supervisor = Supervisor()
    with suppress(Interrupted), ExitStack() as stack:
        try:
            supervisor.handle_signals()
            yield _set_up(supervisor, port, stack)
        except (Interrupted, Exception):  # The code that it struck may have made another error of it.
            if not supervisor.interrupted:
                raise
            with suppress(OSError):  # The terminal may be gone.
                print("\nStopping. Steps in progress may finish; Ctrl-C again stops at once.", flush=True)
    if supervisor.interrupted:
        raise SystemExit(0)  # It may have come before there was an installation to give.


def _set_up(supervisor: Supervisor, port: int, stack: ExitStack) -> Installation:
    home = config.prepare_home()
    stack.enter_context(_only_supervisor(home))
    installation = Installation(supervisor, stack.enter_context(_listen(port)))
    (home / "url").write_text(installation.url + "\n")
    if config.is_embedded():
        postgres = Postgres(home)
        stack.callback(postgres.stop)
        supervisor.add("PostgreSQL", postgres.start)
    # Workers go first, since handing their sessions back takes the database.
    stack.callback(supervisor.stop, installation.services, 10)
    stack.enter_context(installation.after_workers)
    stack.callback(supervisor.stop, installation.workers, config.seconds("DRAIN_SECONDS", 25) + 10)
    return installation


@contextmanager
def database_alone() -> Iterator[None]:
    """Run the embedded database, if that is the one in use, and nothing that would act on it."""
    with ExitStack() as stack:
        if config.is_embedded():
            home = config.prepare_home()
            stack.enter_context(_only_supervisor(home))
            postgres = Postgres(home)
            stack.callback(postgres.stop)
            postgres.start()
        yield


def _listen(port: int) -> socket.socket:
    # The web process of a supervisor that was just killed needs a moment to let go.
    for _ in range(20):
        with suppress(InstallationError):
            return ports.listen(HOST, port)
        time.sleep(0.1)
    return ports.listen(HOST, port)


@contextmanager
def _only_supervisor(home: Path) -> Iterator[None]:
    with open(home / "up.pid", "a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.seek(0)
            raise InstallationError(
                f"{home} is already in use by process {file.read().strip()}, at {config.public_url()}. "
                "Stop that one, or set another CONTROLPLANE_HOME."
            ) from None
        file.truncate(0)
        print(os.getpid(), file=file, flush=True)
        yield
