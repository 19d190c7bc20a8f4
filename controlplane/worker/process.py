"""A worker process: it takes wake-ups, drives sessions, renews their leases and drains on SIGTERM."""

import atexit
import gc
import logging
import os
import signal
import sys
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from django.conf import settings
from django.db import connection

from controlplane import config
from controlplane.contract import replays
from controlplane.contract.protocol import Claim, Fenced
from controlplane.installation import allow_more_files
from controlplane.sdk.engine import drive
from controlplane.sdk.files import homes
from controlplane.sdk.host import Host
from controlplane.sdk.isolation import forked
from controlplane.sdk.leases.holding import Leases
from controlplane.sdk.marking.sheet import describe
from controlplane.sdk.warm import MOST_WARM
from controlplane.sdk.warm.sessions import WarmSessions
from controlplane.worker import broker
from controlplane.worker.neighbours import Neighbours
from controlplane.worker.order import Order
from controlplane.worker.presence import Presence
from sessions.actions.register import register
from sessions.actors import SYSTEM
from sessions.journal import SqlJournal, batches
from sessions.sweeper import Sweeper

log = logging.getLogger(__name__)


class WorkerProcess:
    def __init__(self, host: Host, concurrency: int, warm: int = MOST_WARM) -> None:
        self.host, self.concurrency = host, concurrency
        self.journal = SqlJournal(0)
        self.warm = WarmSessions(
            lambda claim, since: self.journal.claim_since(claim, since), warm, lambda: connection.close()
        )
        self.neighbours = Neighbours(self.warm, broker.slot, self._use_wakeup)
        self.warm.on_keep = self.neighbours.announce
        self.presence = Presence(sorted(host.workflows), concurrency, self._joined, self.neighbours.listen)
        self.leases = Leases(
            lambda claims: self.journal.heartbeat(claims),
            lambda: settings.LEASE_SECONDS,
            "controlplane.worker.renewal",
            conninfo=config.conninfo(config.database()),  # the way of our own writes, and cut off with them
        )
        self.leases.slots = concurrency
        self.order = Order(host.workflows, lambda: {claim.session for claim in list(self.leases.lost)})
        self._replace: Callable[[], NoReturn] | None = None

    def serve(
        self, on_ready: Callable[[], object], replace: Callable[[], NoReturn] | None = None
    ) -> NoReturn:
        """With `replace`, a worker that has lost too many threads drains and then calls it."""
        self._replace, self.leases.on_worn_out = replace, self._worn_out if replace else None
        allow_more_files()
        for workflow in self.host.workflows.values():
            register(SYSTEM, describe(workflow))
        connection.close()
        broker.app.task(name=broker.DRIVE)(self._drive)
        forked.on_stop(self._signalled)

        def ready() -> None:
            if not self.journal.worker:
                self.presence.join()
                threading.Thread(target=homes.sweep, name="workspaces", daemon=True).start()
                Sweeper().start()
                gc.freeze()  # what is loaded by now stays, and need not be searched for garbage again
                gc.set_threshold(20_000)  # a replay makes many objects and next to no garbage
                on_ready()

        broker.consume(
            self.host.workflows, self.concurrency, ready, lambda: len(self.leases.lost), batches.under_way
        )
        if not self.host.draining():
            sys.exit("The worker stopped taking work for no known reason.")
        threading.Event().wait()  # `_drain` ends the process
        raise AssertionError

    def _joined(self, worker: int) -> None:
        self.journal.worker = worker

    def _drive(self, session: str) -> None:
        if session.startswith(replays.WAKEUP):
            from controlplane.review import jobs  # most workers never need it

            jobs.run(session.removeprefix(replays.WAKEUP), self.host.workflows, self.journal.worker)
        elif not self.neighbours.pass_on(session):
            self._use_wakeup(session)

    def _use_wakeup(self, session: str) -> None:
        # A wake-up stands for one turn. If another session takes it, that one's own is left for this one.
        if not self.order.give_turn(self._take_turn):
            self._take_turn(session)

    def _take_turn(self, session: str) -> bool:
        """False if the session could not be claimed."""
        claim = Claim(session, str(uuid.uuid4()))
        try:
            with self.leases.renewing(claim):
                return self.host.draining() or drive(self.journal, claim, self.host, self.warm)
        except Fenced:
            log.warning("Session %s has passed to another worker.", session)
        except Exception:
            log.exception("Could not drive session %s; it goes on once its lease has run out.", session)
        return True

    def _signalled(self, number: int, frame: object) -> None:
        if self.leases.replacing:
            self.leases.replacing = False
        elif not self.host.draining():
            self._begin_drain()
        elif number == signal.SIGINT:  # a second Ctrl-C
            os._exit(130)

    def _worn_out(self) -> None:
        if not self.host.draining():
            log.warning(
                "Code that would not stop holds %d threads, so this worker starts anew.",
                len(self.leases.lost),
            )
            self.leases.replacing = True
            self._begin_drain()

    def _begin_drain(self) -> None:
        self.host.drain.set()
        self.presence.draining = True
        broker.stop_consuming()
        threading.Thread(target=self._drain, name="drain", daemon=True).start()

    def _drain(self) -> None:
        leases, host = self.leases, self.host
        log.info("Draining: %d sessions finish their steps and go back.", len(leases.held()))
        if not leases.outwait(lambda: leases.held() or host.stragglers, host, settings.DRAIN_SECONDS):
            log.warning("Some steps outlasted the grace period; they are recovered as after a crash.")
        else:
            leaving = threading.Thread(target=self.presence.leave, daemon=True)
            leaving.start()
            leaving.join(3)
        # Steps that timed out may hold threads that would never let Python exit.
        threading.Timer(5, self._exit).start()
        atexit._run_exitfuncs()
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        self._exit()

    def _exit(self) -> NoReturn:
        if self.leases.replacing and self._replace:
            self._replace()
        os._exit(0)
