"""Celery's consumer, changed to take a message only when a thread is free for it.

A session can hold its thread for hours. With Celery's prefetch, messages would wait behind it while other
workers sit idle.
"""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from celery import bootsteps
from celery.worker import consumer, state

BATCH = 16
HAND_BACK_AFTER = 0.25
GATHERING = 0.03  # the longest that a free thread waits for others to come free
SHORT_TURN = 0.15  # one that has run for longer is not expected to end soon

logger = logging.getLogger(__name__)


def _is_worth_waiting(writes: int) -> bool:
    """If some turn may end soon, and the database is what holds the turns up."""
    turns: list[Any] = list(state.requests.values())
    if not turns or len(turns) > 2 * writes:
        return False
    began = turns[-1].time_start
    return not began or began > time.time() - SHORT_TURN


class Consumer(consumer.Consumer):
    last_poll = time.monotonic()
    lost_threads: Callable[[], int] = staticmethod(lambda: 0)
    writes: Callable[[], int] = staticmethod(lambda: 0)  # how many are under way
    running: "Consumer | None" = None
    _lent = 0  # places that `slot` holds
    _admitting = threading.Lock()

    def loop(self: Any, *celery_arguments: object) -> None:
        run = self.create_task_handler()

        def receive(message: Any) -> None:
            with self.slot() as is_free:  # until Celery has counted the task
                if is_free:
                    message.ack()
                    run(message)
                else:
                    message.requeue()

        self.task_consumer.on_message = receive
        self.task_consumer.consume()
        Consumer.running = self
        self.on_ready()
        while self.blueprint.state == bootsteps.RUN:  # type: ignore[attr-defined]
            was_full = self.free_threads() <= 0
            self.await_free_thread()
            if was_full:
                self.gather_threads()
            if self.connection.transport.driver_type == "pgmq":
                self.task_consumer.qos(prefetch_count=min(self.free_threads(), BATCH))
            with contextlib.suppress(TimeoutError):
                self.connection.drain_events(timeout=0.5)

    def free_threads(self: Any) -> int:
        return int(self.pool.limit - self._lent) - len(state.reserved_requests) + Consumer.lost_threads()

    @contextlib.contextmanager
    def slot(self, spare: int = 0) -> Iterator[bool]:
        """Hold a thread's place. False unless that leaves `spare` free, or if the worker is stopping."""
        with self._admitting:
            is_free = self.free_threads() > spare and state.should_stop is None
            self._lent += is_free
        try:
            yield is_free
        finally:
            with self._admitting:
                self._lent -= is_free

    def await_free_thread(self: Any) -> None:
        began = time.monotonic()
        pushed_to, cancelled = self.connection.transport.driver_type == "amqp", False
        while True:
            state.maybe_shutdown()
            Consumer.last_poll = time.monotonic()
            if self.free_threads() > 0:
                break
            busy_for = Consumer.last_poll - began
            if pushed_to and not cancelled and busy_for > HAND_BACK_AFTER:
                self.task_consumer.cancel()  # RabbitMQ sends unasked; this returns what it has sent.
                cancelled = True
            time.sleep(0.002 if busy_for < HAND_BACK_AFTER else 0.02)
        if cancelled:
            self.task_consumer.consume()

    def gather_threads(self) -> None:
        """Wait for short turns to end, since sessions that begin together share their statements."""
        until = time.monotonic() + GATHERING
        while self.free_threads() < BATCH and time.monotonic() < until and _is_worth_waiting(self.writes()):
            time.sleep(0.002)

    def call_soon_ack(self, *acknowledgement: object) -> None:
        """`receive` has acknowledged already, in the one thread that may use the connection."""

    def ensure_connected(self, conn: Any) -> Any:
        """Try every second, for ever. Celery would back off to half a minute and then give up."""
        reported = False

        def report(error: Exception, interval: float) -> None:
            nonlocal reported
            if not reported:
                logger.warning("Cannot reach the broker, and will keep trying: %s", error)
            reported = True

        return conn.ensure_connection(
            report, interval_start=0.2, interval_step=0.2, interval_max=0.8, callback=state.maybe_shutdown
        )
