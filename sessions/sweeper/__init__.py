"""The sweeper: upkeep that no session's own driver can do. Every process has one; one at a time works."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

import psycopg
from django.conf import settings
from django.db import InterfaceError, OperationalError, connection

from sessions.plugins import import_all

T = TypeVar("T")
log = logging.getLogger(__name__)
_LOCK = 0x63_70_73_77
_TICK = 0.2


def each(rows: Iterable[T], handle: Callable[[T], object]) -> None:
    """Handle every row, so that one bad row cannot stop the rest."""
    for row in rows:
        try:
            handle(row)
        except (OperationalError, InterfaceError) as error:
            # These mean a lost connection, even if Django has since made a new one.
            code = getattr(error.__cause__, "sqlstate", None) or "08"
            if code.startswith(("08", "57P", "25P03")) or not connection.is_usable():
                raise
            log.exception("The sweeper could not handle %s", row)
        except Exception:
            log.exception("The sweeper could not handle %s", row)


def sweep() -> None:
    """Do every duty once, now."""
    for duty in import_all("sessions.sweeper.duties"):
        duty.run()


def is_running() -> bool:
    """Whether some process holds the sweeper's lock."""
    with connection.cursor() as cursor:
        cursor.execute(
            """SELECT FROM pg_locks JOIN pg_database ON pg_database.oid = database
               WHERE locktype = 'advisory' AND classid = %s AND granted AND datname = current_database()""",
            [_LOCK],
        )
        return bool(cursor.rowcount)


class Sweeper:
    """Runs each module of `duties`: its `run()`, once `EVERY` seconds.

    A duty that may be slow, or talks to the outside, sets `APART = True` to keep off recovery's thread.
    """

    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._leading = threading.Event()
        self._duties = import_all("sessions.sweeper.duties")
        self._due: dict[str, float] = {}

    def start(self) -> "Sweeper":
        threading.Thread(target=self._lead, name="sweeper", daemon=True).start()
        threading.Thread(target=self._follow, name="sweeper-apart", daemon=True).start()
        return self

    def stop(self) -> None:
        self._stopping.set()

    def _lead(self) -> None:
        while not self._stopping.is_set():
            try:
                with psycopg.connect(settings.DIRECT_DATABASE, autocommit=True) as held:
                    self._lead_on(held)
            except psycopg.Error as error:
                log.debug("The sweeper lost its lock: %s", error)
            self._leading.clear()
            self._stopping.wait(_TICK)

    def _lead_on(self, held: psycopg.Connection) -> None:
        # If this process freezes, the server hangs up on it and another sweeper takes over.
        held.execute("SET idle_session_timeout = '5s'")
        while held.execute("SELECT pg_try_advisory_lock(%s, 0)", [_LOCK]).fetchone() != (True,):
            if self._stopping.wait(_TICK):
                return
        self._leading.set()
        while not self._stopping.is_set():
            held.execute("SELECT 1")
            self._run_due(apart=False)
            self._stopping.wait(_TICK)

    def _follow(self) -> None:
        while not self._stopping.wait(_TICK):
            if self._leading.is_set():
                self._run_due(apart=True)

    def _run_due(self, *, apart: bool) -> None:
        for duty in self._duties:
            now = time.monotonic()
            if getattr(duty, "APART", False) != apart or now < self._due.get(duty.__name__, 0):
                continue
            self._due[duty.__name__] = now + duty.EVERY
            try:
                duty.run()
            except (OperationalError, InterfaceError) as error:
                log.debug("%s could not reach the database: %s", duty.__name__, error)
                break
            except Exception:
                log.exception("%s failed", duty.__name__)
        connection.close()
