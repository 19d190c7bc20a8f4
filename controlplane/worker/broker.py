"""Wake-ups, through Celery. A message only names a session, so a lost, late or doubled one does no harm."""

import hashlib
import json
import logging
import os
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import psycopg
from django.conf import settings
from kombu import Producer

from controlplane import config
from controlplane.worker.app import App, Threads, share_users_app

DRIVE = "controlplane.drive"
SENDERS = 3
PATIENCE = 3

logger = logging.getLogger(__name__)


class UnusableQueues(config.InstallationError):
    cure = (
        "Update pgmq (`ALTER EXTENSION pgmq UPDATE`) and let this role create and use its queues, "
        "or name another broker in CONTROLPLANE_BROKER_URL."
    )

    def __str__(self) -> str:
        return f"{self.args[0]} {self.cure}"


def postgres_conninfo() -> str | None:
    """The database that holds the queues, or None if the broker is not PostgreSQL."""
    if not settings.BROKER_URL:
        return str(settings.DIRECT_DATABASE)
    return (
        config.conninfo(config.database("BROKER_URL")) if settings.BROKER_URL.startswith("postgres") else None
    )


def _connection_options() -> dict[str, Any]:
    if conninfo := postgres_conninfo():
        return {
            "broker_url": "pgmq://postgresql",  # Only for messages: conn_string says where.
            "broker_transport": "controlplane.worker.transport:Transport",
            "broker_transport_options": {
                "conn_string": conninfo,
                "pool_size": SENDERS,
                "pool_timeout": PATIENCE,
            },
        }
    if settings.BROKER_URL.startswith("amqp"):
        # Unconfirmed, the first message after RabbitMQ restarts would vanish in the dead connection.
        options = {"confirm_publish": True, "write_timeout": PATIENCE}
    else:
        options = {"socket_timeout": PATIENCE, "socket_connect_timeout": PATIENCE, "socket_keepalive": True}
    return {"broker_url": settings.BROKER_URL, "broker_transport_options": options}


def _configured() -> App:
    return App(
        **_connection_options(),
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        result_backend_thread_safe=True,  # Or each new thread spends 10 ms finding out that there is none.
        broker_connection_timeout=PATIENCE,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        broker_heartbeat=0,
        worker_cancel_long_running_tasks_on_connection_loss=True,  # Touches only tasks acknowledged late.
        worker_enable_prefetch_count_reduction=False,
        worker_enable_remote_control=False,
        worker_prefetch_multiplier=1,
    )


app = _configured()
_senders = threading.BoundedSemaphore(SENDERS)
_idle: list[Any] = []
_resting_until = 0.0
os.register_at_fork(after_in_child=_idle.clear)


@contextmanager
def _borrowed_connection() -> Iterator[Any]:
    """Not from Celery's pool: one limit governs those of all apps in the process."""
    try:
        connection = _idle.pop()
    except IndexError:
        connection = app.connection_for_write()
    try:
        yield connection
    finally:
        _idle.append(connection)


def queue_for(workflow: str) -> str:
    """A queue for each workflow, so that only workers with its code get its sessions."""
    readable = re.sub(r"[^a-z0-9]+", "_", workflow.lower())[:31]
    return f"cp_{readable}_{hashlib.sha256(workflow.encode(errors='surrogatepass')).hexdigest()[:12]}"


def install() -> None:
    """Give PostgreSQL the queue functions, unless it has them or is not the broker."""
    conninfo = postgres_conninfo()
    if conninfo is None:
        return
    with psycopg.connect(conninfo) as connection:
        connection.execute("SELECT pg_advisory_xact_lock(hashtext('controlplane.broker'))")
        if connection.execute("SELECT 1 FROM pg_tables WHERE schemaname = 'pgmq'").fetchone() is None:
            from pgmq import get_embedded_install_sql

            connection.execute(get_embedded_install_sql())


def try_queue(connection: psycopg.Connection[Any], queue: str) -> None:
    """Do all that a worker asks of pgmq, which may be someone else's and of any age, and then undo it."""
    from controlplane.worker import transport

    try:
        with connection.transaction(force_rollback=True):
            transport.create(connection, queue)
            transport.send(connection, queue, [{}])
            transport.take(connection, queue, 1)
    except psycopg.ProgrammingError as error:
        raise UnusableQueues(f"PostgreSQL's queues cannot be used: {error.diag.message_primary}.") from None


def wake(workflow: str, *sessions: str) -> None:
    """Ask some worker to drive each session. Never raises: the sweeper repeats what is lost."""
    global _resting_until
    if time.monotonic() < _resting_until or not _senders.acquire(timeout=2 * PATIENCE):
        return
    began = time.monotonic()
    try:
        if began >= _resting_until:
            with _borrowed_connection() as connection:
                _send(Producer(connection, auto_declare=False), queue_for(workflow), sessions)
    except Exception as error:
        more = f" and {len(sessions) - 1} more" if sessions[1:] else ""
        logger.warning("Could not wake session %s%s; the sweeper will: %s", sessions[0], more, error)
        if time.monotonic() - began > 1:  # The broker hangs: spare the next callers that wait.
            _resting_until = time.monotonic() + PATIENCE
    finally:
        _senders.release()


def _send(producer: Any, queue: str, sessions: Sequence[str]) -> None:
    """In Celery's task protocol, without the many optional fields that `send_task` is slow to fill."""

    def publish(session: str, *declare: object) -> None:
        producer.publish(
            json.dumps([[session], {}, {}]),
            content_type="application/json",
            content_encoding="utf-8",
            headers={"lang": "py", "task": DRIVE, "id": str(uuid.uuid4())},
            routing_key=queue,
            declare=declare,
            retry=True,
            retry_policy={"max_retries": 1, "interval_start": 0, "interval_step": 0},
            confirm_timeout=PATIENCE,
        )

    publish(sessions[0], app.amqp.queues[queue])  # It connects, if need be.
    with getattr(producer.channel, "gathering", nullcontext)():
        for session in sessions[1:]:
            publish(session)


def consume(
    workflows: Iterable[str],
    concurrency: int,
    on_ready: Callable[[], object],
    lost_threads: Callable[[], int] = lambda: 0,
    writes: Callable[[], int] = lambda: 0,
) -> None:
    """Run DRIVE tasks in threads until `stop_consuming`, then wait for them. Handles no signals."""
    from controlplane.worker.consumer import Consumer

    Consumer.lost_threads, Consumer.writes = staticmethod(lost_threads), staticmethod(writes)
    queues = [queue_for(workflow) for workflow in workflows]
    if queues and (conninfo := postgres_conninfo()):
        # The consumer waits for a database that is away, and another worker may be making the same queue.
        passing = suppress(psycopg.OperationalError, psycopg.IntegrityError)
        with passing, psycopg.connect(conninfo) as connection:
            try_queue(connection, queues[0])
    share_users_app()
    app.WorkController(
        queues=queues,
        concurrency=concurrency,
        pool_cls=Threads,
        consumer_cls=Consumer,
        use_eventloop=False,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
        ready_callback=lambda consumer: on_ready(),
    ).start()


def stop_consuming() -> None:
    from celery.worker import state

    state.should_stop = 0  # type: ignore[assignment]  # The exit code, to Celery.


def slot() -> AbstractContextManager[bool]:
    """Hold a place among `consume`'s threads, for work that came by no message. False if there is none.

    Never the last: Redis may be about to answer the consumer's read, and a full consumer would not look.
    """
    from controlplane.worker.consumer import Consumer

    return Consumer.running.slot(spare=1) if Consumer.running else nullcontext(False)


def last_poll() -> float:
    """When, by `time.monotonic`, this process last looked for work or found all its threads busy."""
    from controlplane.worker.consumer import Consumer

    return Consumer.last_poll
