"""A worker's row, and the advisory lock that shows at once when its process has died."""

import logging
import os
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg
from django.conf import settings

from controlplane import config
from controlplane.worker import broker
from sessions.lifecycle import changes
from sessions.models.worker import WORKER_LOCK
from sessions.unshared import Unshared

log = logging.getLogger(__name__)
BEAT = 1.0

_JOIN = """
    INSERT INTO agent_sessions_worker (name, pid, workflows, concurrency, remote, draining, lost)
    VALUES (%s, %s, %s, %s, false, false, false) RETURNING id, started_at
"""
# A worker that was given up for dead comes back as itself: its attempts may still be running.
_BEAT = """
    UPDATE agent_sessions_worker
    SET heartbeat_at = now(), polled_at = now() - make_interval(secs => %s), draining = %s,
        stopped_at = NULL, lost = false, missing_since = CASE WHEN NOT %s THEN missing_since END
    WHERE id = %s AND started_at = %s
"""
_SETTINGS = """
    SET synchronous_commit = off; SET idle_session_timeout = 0;
    SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3
"""


class Presence:
    def __init__(
        self,
        workflows: list[str],
        concurrency: int,
        on_join: Callable[[int], None],
        on_connect: Callable[[psycopg.Connection], None] = lambda _: None,
    ) -> None:
        self.name = config.text("WORKER_NAME") or f"{socket.gethostname()}:{os.getpid()}"
        self.draining = False
        self._terms = [self.name, os.getpid(), workflows, concurrency]
        self._on_join, self._on_connect = on_join, on_connect
        self._row: tuple[Any, ...] = (0, None)
        self._connection: psycopg.Connection | None = None
        self._locked = self._left = False
        self._turn = threading.Lock()

    def join(self) -> None:
        """Waits for a lost database. Celery would swallow the error, and the worker could claim nothing."""
        while True:
            try:
                self._beat()
                break
            except psycopg.OperationalError as error:
                self._start_over(error)
        threading.Thread(target=self._keep_beating, name="presence", daemon=True).start()

    def leave(self) -> None:
        with self._turn, suppress(psycopg.Error):
            self._left = True
            if self._connection:
                sql = "UPDATE agent_sessions_worker SET stopped_at = now() WHERE id = %s AND started_at = %s"
                self._connection.execute(sql, self._row)

    def _keep_beating(self) -> None:
        while not self._left:
            try:
                if self._connection:
                    self._listen(self._connection, until=time.monotonic() + BEAT)
                with self._turn:
                    if not self._left:
                        self._beat()
            except psycopg.Error as error:
                self._start_over(error)

    def _listen(self, direct: psycopg.Connection, until: float) -> None:
        """An empty statement hands notices to their handlers, and raises if the server has hung up."""
        watch = select.poll()
        watch.register(direct.fileno(), select.POLLIN)
        while (left := until - time.monotonic()) > 0 and watch.poll(left * 1000):
            direct.execute("", prepare=False)

    def _start_over(self, error: psycopg.Error) -> None:
        log.debug("The worker lost its lock: %s", error)
        if lost := self._connection:
            self._connection, self._locked = None, False
            lost.close()
        else:
            time.sleep(0.1)

    def _beat(self) -> None:
        if self._connection is None:
            self._connection = Unshared.connect(settings.DIRECT_DATABASE, autocommit=True)
            self._connection.execute(_SETTINGS)
            self._on_connect(self._connection)
        run = self._connection.execute
        if self._row[0] and not self._locked:
            self._lock()
        idle = time.monotonic() - broker.last_poll()
        if not run(_BEAT, [idle, self.draining, self._locked, *self._row]).rowcount:
            run("SELECT pg_advisory_unlock_all()")  # it is new here, or a restore has forgotten it
            with self._connection.transaction():
                run("SET LOCAL synchronous_commit = on")
                self._row = run(_JOIN, self._terms).fetchone() or self._row
                self._lock()
                self._on_join(self._row[0])
            changes.announce_committed(changes.EVERYTHING)

    def _lock(self) -> None:
        assert self._connection
        taken = self._connection.execute("SELECT pg_try_advisory_lock(%s, %s)", [WORKER_LOCK, self._row[0]])
        self._locked = taken.fetchone() == (True,)
