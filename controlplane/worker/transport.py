"""Kombu's PGMQ transport, changed to read a queue only when a notification names it.

The original polls every queue in turn, and its notifications stop for good once PostgreSQL has crashed.
"""

import atexit
import functools
import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from kombu.transport import pgmq, virtual
from pgmq import PGMQueue
from psycopg import sql

from controlplane.database.pool import Pool

RESCAN_SECONDS = 5

# These name a queue's table, since pgmq's own functions plan their statement anew at every call.
# Neither waits for the disk: a crash can lose or double a wake-up, and both are harmless.
SEND = """
    WITH sent AS (INSERT INTO {table} (vt, message) SELECT now(), jsonb_array_elements(%s::jsonb))
    SELECT set_config('synchronous_commit', 'off', true), pg_notify('controlplane_wake', %s)
"""
TAKE = """
    WITH taken AS (
        DELETE FROM {table}
        WHERE msg_id = ANY(ARRAY(SELECT msg_id FROM {table} ORDER BY msg_id LIMIT %s FOR UPDATE SKIP LOCKED))
        RETURNING msg_id, message
    )
    SELECT message, set_config('synchronous_commit', 'off', true) FROM taken ORDER BY msg_id
"""
# A plan that is made while a queue is empty must also serve when it is full.
_ONE_PLAN = "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off"


@functools.cache
def _on(queue: str, statement: str) -> bytes:
    return sql.SQL(statement).format(table=sql.Identifier("pgmq", f"q_{queue}")).as_bytes()


def send(connection: psycopg.Connection[Any], queue: str, messages: list[dict[str, Any]]) -> None:
    connection.execute(_on(queue, SEND), [json.dumps(messages), queue])


def take(connection: psycopg.Connection[Any], queue: str, most: int) -> list[Any]:
    return [message for message, _ in connection.execute(_on(queue, TAKE), [most])]


def create(connection: psycopg.Connection[Any], queue: str) -> None:
    if not connection.execute("SELECT 1 FROM pgmq.meta WHERE queue_name = %s", [queue]).fetchone():
        connection.execute("SELECT pgmq.create(%s)", [queue])


_making_pool = threading.Lock()  # Or threads that send at once would each make one.


@functools.cache
def _shared_pool(conninfo: str, size: int, timeout: float) -> Pool:
    pool = Pool(
        conninfo, kwargs={"autocommit": True}, min_size=1, max_size=size, timeout=timeout, max_idle=60
    )
    pool.open()
    atexit.register(pool.close)
    return pool


class Channel(pgmq.Channel):
    pgmq: Any
    supports_fanout = False
    _gathered: dict[str, list[dict[str, Any]]] | None = None

    def _new_queue(self, queue: str, **kwargs: Any) -> None:
        with self.pgmq.pool.connection() as connection:
            create(connection, queue)

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Send what is published meanwhile at the end, in one statement for each queue."""
        gathered = self._gathered = {}
        try:
            yield
        finally:
            self._gathered = None
        for queue, messages in gathered.items():
            self._put_all(queue, messages)

    def _put(self, queue: str, message: dict[str, Any], **kwargs: Any) -> None:
        if self._gathered is None:
            self._put_all(queue, [message])
        else:
            self._gathered.setdefault(queue, []).append(message)

    def _put_all(self, queue: str, messages: list[dict[str, Any]]) -> None:
        with self.pgmq.pool.connection() as connection:
            send(connection, queue, messages)

    def basic_reject(self, delivery_tag: str, requeue: bool = False) -> None:
        virtual.Channel.basic_reject(self, delivery_tag, requeue)  # Taking deleted it, so send it anew.


class Transport(pgmq.Transport):
    client: Any
    channels: Any
    _callbacks: Any
    Channel = Channel

    def __init__(self, client: Any, **kwargs: Any) -> None:
        super().__init__(client, **kwargs)  # type: ignore[no-untyped-call]
        self._listener: psycopg.Connection[Any] | None = None
        self._stirred: dict[str, None] = {}  # Queues that may hold messages, in the order of their turns.
        self._next_rescan = 0.0

    def _create_pgmq_client(self) -> Any:
        options = self.client.transport_options
        with _making_pool:
            pool = _shared_pool(options["conn_string"], options["pool_size"], options["pool_timeout"])
        return PGMQueue(conn_string=options["conn_string"], pool=pool, init_extension=False)

    def establish_connection(self) -> Any:
        # The original hides a warning of pgmq's in a way that fails when threads connect at once.
        with self._create_pgmq_client().pool.connection():
            pass
        return virtual.Transport.establish_connection(self)

    def verify_connection(self, connection: Any) -> bool:
        return True  # The original asks the server before every message. The pool replaces what is dead.

    def drain_events(self, connection: Any, timeout: float | None = None, **kwargs: Any) -> None:
        if self._listener is None:
            self._listener = psycopg.connect(self.client.transport_options["conn_string"], autocommit=True)
            self._listener.execute("LISTEN controlplane_wake")
            self._listener.execute(_ONE_PLAN)
            self._next_rescan = 0.0
        if time.monotonic() >= self._next_rescan:
            self._stirred.update(dict.fromkeys(self._callbacks))
            self._next_rescan = time.monotonic() + RESCAN_SECONDS
        for notice in self._listener.notifies(timeout=0 if self._stirred else timeout, stop_after=1):
            if notice.payload in self._callbacks:
                self._stirred[notice.payload] = None
        if not self._stirred:
            raise TimeoutError
        queue = next(iter(self._stirred))
        del self._stirred[queue]
        most = next(channel for channel in self.channels if channel._consumers).qos.prefetch_count or 1
        messages = take(self._listener, queue, most)
        if len(messages) == most:
            self._stirred[queue] = None
        for message in messages:
            self._deliver(message, queue)

    def close_connection(self, connection: Any) -> None:
        self._collect(connection)
        super().close_connection(connection)

    def _collect(self, connection: Any) -> None:
        """Kombu calls this, in place of closing, on a connection that broke."""
        listener, self._listener = self._listener, None
        if listener is not None:
            listener.close()
