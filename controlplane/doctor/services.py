"""Whether the parts around the database do their work."""

from collections.abc import Iterator
from datetime import timedelta

import psycopg
from django.conf import settings
from django.db.models import Count
from django.db.models.functions import Now

from controlplane.contract.words import State
from controlplane.database import direct
from controlplane.doctor.finding import Finding
from controlplane.worker import broker as wakeups
from sessions import sweeper as sweeping
from sessions.models import Session, Worker


def broker() -> Finding:
    cure = "Start it, or correct CONTROLPLANE_BROKER_URL. Until then sessions stay queued; none is lost."
    try:
        if conninfo := wakeups.postgres_conninfo():
            with psycopg.connect(conninfo) as connection:
                connection.execute("SELECT FROM pgmq.meta")
                wakeups.try_queue(connection, "cp_doctor")
            return Finding("ok", "broker", "PostgreSQL's queues answer.")
        with wakeups.app.connection_for_write() as link:
            link.ensure_connection(max_retries=0).channel()
            return Finding("ok", "broker", f"{link.as_uri()} answers.")  # It hides the password.
    except psycopg.errors.UndefinedTable:
        return Finding("fail", "broker", "PostgreSQL has no queues.", "Run `controlplane migrate`.")
    except wakeups.UnusableQueues as error:
        return Finding("fail", "broker", error.args[0], error.cure)
    except psycopg.errors.InsufficientPrivilege as error:
        return Finding("fail", "broker", f"pgmq: {error.diag.message_primary}.", wakeups.UnusableQueues.cure)
    except Exception as error:  # Each transport has errors of its own.
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            cure = (
                "Use the host name in its certificate. For a private CA, add ?ssl_ca_certs=FILE to its URL."
            )
        return Finding("fail", "broker", f"It does not answer: {' '.join(str(error).split())}", cure)


def live_updates() -> Finding:
    if direct.notifications_arrive():
        return Finding("ok", "live updates", "A notification came through.")
    return Finding("fail", "live updates", "No notification came through.", direct.CURE)


def workers() -> Iterator[Finding]:
    recently = Now() - timedelta(seconds=settings.LEASE_SECONDS)
    alive = Worker.objects.filter(stopped_at=None, remote=False, heartbeat_at__gt=recently)
    working = [worker for worker in alive if not worker.draining and not worker.stalled]
    if working:
        slots = sum(worker.concurrency for worker in working)
        yield Finding("ok", "workers", f"{len(working)} at work, with room for {slots} sessions.")
    else:
        yield Finding("warn", "workers", "None is taking work.", "Run `controlplane worker MODULE`.")
    for worker in alive:
        if worker.stalled:
            text = f"{worker.name} heartbeats but takes no work."
            yield Finding("fail", "workers", text, "Check that it reaches the broker, or restart it.")
    known = {name for worker in working for name in worker.workflows}
    waiting = Session.objects.filter(state=State.QUEUED, workflow__remote=False).exclude(workflow__in=known)
    for name, count in waiting.values_list("workflow").annotate(Count("id")).order_by("workflow"):
        text = f"No worker runs {name}, which has {count} queued."
        yield Finding("fail", "workers", text, "Start a worker on the module that defines it.")


def sweeper() -> Finding:
    if sweeping.is_running():
        return Finding("ok", "sweeper", "One is at work.")
    text = "None is at work, so no timer fires and no session is taken back from a dead worker."
    return Finding("fail", "sweeper", text, "Start `controlplane web` or a worker: each has one.")
