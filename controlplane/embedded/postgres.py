"""The embedded PostgreSQL server: data in the home, no TCP listener, and a socket in a private folder."""

import contextlib
import os
import shutil
import signal
import stat
import subprocess
import time
from pathlib import Path
from typing import Any

import psutil
import psycopg

from controlplane import config
from controlplane.config import InstallationError
from controlplane.embedded import binaries
from controlplane.embedded.child import Child

SETTINGS = {
    "listen_addresses": "",
    "port": "5432",
    "max_connections": "300",
    "shared_buffers": "256MB",  # Only as much as the data needs is ever touched.
    "random_page_cost": "1.1",  # The default is for spinning disks, and passes over good indexes.
    "io_method": "sync",  # Saves three idle processes.
    "timezone": "UTC",
    "log_timezone": "UTC",
    "log_checkpoints": "off",
    "log_min_error_statement": "panic",  # Statements hold users' data.
}


class Postgres:
    def __init__(self, home: Path, *, fsync: bool = True) -> None:
        self.home = home
        self.data = home / "postgres"
        self.log = home / "postgres.log"
        self.sockets = config.socket_folder(home)
        self.conninfo = config.conninfo(config.embedded_database(home))
        self.fsync = fsync
        self.child: Child | None = None

    def exists(self) -> bool:
        try:
            return self.data.exists()
        except OSError as error:
            raise InstallationError(f"Cannot read {self.home}: {error.strerror}.") from None

    def is_listening(self) -> bool:
        """Whether the socket is there, in a folder that nobody else can have made."""
        try:
            ours = self.sockets.lstat().st_uid == self.data.stat().st_uid
            return ours and (self.sockets / ".s.PGSQL.5432").exists()
        except OSError:
            return False

    def start(self) -> Child:
        """Create the database if need be, and return once it takes connections."""
        if not self.exists():
            self._initialise()
        self._stop_leftovers()
        self._hand_over(self.data)
        self._prepare_sockets()
        settings = SETTINGS | {"unix_socket_directories": str(self.sockets)}
        if not self.fsync:
            settings["fsync"] = "off"
        command, options = self._command("postgres", self.data)
        with open(self.log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
            self.child = Child(
                command + [f"--{name}={value}" for name, value in settings.items()],
                stop_with=signal.SIGINT,  # Its "fast" shutdown, which waits for no client.
                stdout=log,
                stderr=log,
                **options,
            )
        self._await_connections(self.child)
        return self.child

    def stop(self) -> None:
        if self.child:
            self.child.stop(grace=60)
            self.child = None
            shutil.rmtree(self.sockets, ignore_errors=True)

    def _initialise(self) -> None:
        # Built aside and renamed, so that an interrupted first start leaves no half database.
        draft = self.home / "postgres.new"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700, parents=True)
        self._hand_over(draft)
        command, options = self._command("initdb", draft)
        command += ["--username=controlplane", "--auth-local=trust", "--auth-host=reject", "--encoding=UTF8"]
        command += ["--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
        command += [] if self.fsync else ["--no-sync"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
        if done.returncode:
            raise InstallationError(f"Cannot create a database in {self.home}: {done.stderr.strip()}")
        draft.rename(self.data)

    def _command(self, program: str, data: Path) -> tuple[list[str], dict[str, Any]]:
        options: dict[str, Any] = {"cwd": data, "env": {"PATH": os.defpath, "LC_ALL": "C"}}
        path = str(data)
        if account := binaries.account():
            options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
            if not binaries.is_public(self.home):
                # The process enters the folder while still root. This name for it skips the closed parents.
                path = "/proc/self/cwd"
        return [str(binaries.programs() / program), "-D", path], options

    def _hand_over(self, folder: Path) -> None:
        account = binaries.account()
        if account and folder.stat().st_uid != account.pw_uid:
            for path in (*folder.rglob("*"), folder):
                os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)
        folder.chmod(0o700)

    def _prepare_sockets(self) -> None:
        self.sockets.mkdir(mode=0o700, exist_ok=True)
        found = self.sockets.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid not in (os.geteuid(), self.data.stat().st_uid):
            raise InstallationError(f"{self.sockets} belongs to someone else. Remove it and start again.")
        self._hand_over(self.sockets)
        (self.sockets / ".s.PGSQL.5432.lock").unlink(missing_ok=True)

    def _stop_leftovers(self) -> None:
        """End what remains of an earlier server on this data. The caller is the home's only supervisor."""
        lock = self.data / "postmaster.pid"
        if not lock.exists():
            return
        leftovers = [process for process in psutil.process_iter() if self._is_ours(process)]
        for number, patience in ((signal.SIGINT, 5), (signal.SIGQUIT, 10), (signal.SIGKILL, 10)):
            for process in leftovers:
                with contextlib.suppress(psutil.Error):
                    process.send_signal(number)
            deadline = time.monotonic() + patience
            while (leftovers := list(filter(self._is_ours, leftovers))) and time.monotonic() < deadline:
                time.sleep(0.02)
        if not leftovers and not self._answers():
            lock.unlink(missing_ok=True)  # After a reboot, the id in it may be another program's.

    def _is_ours(self, process: psutil.Process) -> bool:
        try:
            return process.name() == "postgres" and process.cwd() == str(self.data)
        except psutil.Error:
            return False

    def _answers(self) -> bool:
        return psycopg.pq.PGconn.ping(self.conninfo.encode()) != psycopg.pq.Ping.NO_RESPONSE

    def _await_connections(self, child: Child) -> None:
        # No deadline: recovery after a crash takes as long as it takes, and a failure ends the process.
        while psycopg.pq.PGconn.ping(self.conninfo.encode()) != psycopg.pq.Ping.OK:
            if not child.is_alive():
                break
            time.sleep(0.02)
        if not child.is_alive():
            lines = self.log.read_text(errors="replace").splitlines()[-5:]
            reason = next((line for line in reversed(lines) if "FATAL" in line), " ".join(lines[-1:]))
            raise InstallationError(f"PostgreSQL did not start: {reason} (more in {self.log})")
        with psycopg.connect(self.conninfo, dbname="postgres", autocommit=True) as connection:
            if not connection.execute("SELECT 1 FROM pg_database WHERE datname = 'controlplane'").fetchone():
                connection.execute("CREATE DATABASE controlplane")
