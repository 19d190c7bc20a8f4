"""Sending together the writes that arrive while another is on its way.

A round trip and a commit cost more than the write itself. A lone write waits for nothing.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
log = logging.getLogger(__name__)

# The write on its way may be waiting for a locked row, which is no reason to hold up other sessions.
PATIENCE = 0.05
LARGEST = 100
LARGEST_ITEM = 16_384  # of a write's blobs or a result, which a batch has to send as escaped text
GATHERING = 0.003  # the longest that a batch waits to fill

# In all lanes: the writes whose threads have yet to go on, and those of them that have their answer.
_unfinished: set[object] = set()
_answered: set[object] = set()


def under_way() -> int:
    """How many threads are in the middle of a write."""
    return len(_unfinished)


class _Waiter(Generic[T]):
    def __init__(self, item: T) -> None:
        self.item = item
        self.answer = b""
        self.leads = False
        self.called = threading.Lock()
        self.called.acquire()


class Batches(Generic[T]):
    """Items must be safe to repeat: one that its batch gave no answer is sent again, alone.

    Only `alone` may wait for a locked row.
    """

    def __init__(self, alone: Callable[[T], bytes], together: Callable[[list[T]], Sequence[bytes]]) -> None:
        self._alone, self._together = alone, together
        self._lock = threading.Lock()
        self._leader: _Waiter[T] | None = None  # whose write is on its way
        self._since = 0.0
        self._waiting: list[_Waiter[T]] = []

    def send(self, item: T) -> bytes:
        _unfinished.add(waiter := _Waiter(item))
        try:
            self._await_turn(waiter)
            if waiter.leads:
                self._lead(waiter)
        finally:
            _unfinished.discard(waiter)
            _answered.discard(waiter)
        return waiter.answer or self._alone(item)

    def _await_turn(self, waiter: _Waiter[T]) -> None:
        """Until it is answered or leads. It takes the lead from a write that is late."""
        with self._lock:
            if self._leader is None or self._is_late():
                return self._appoint(waiter)
            self._waiting.append(waiter)
        while not waiter.called.acquire(timeout=PATIENCE):
            with self._lock:
                if self._is_late() and waiter in self._waiting:
                    self._waiting.remove(waiter)
                    return self._appoint(waiter)
        return None

    def _is_late(self) -> bool:
        return time.monotonic() - self._since >= PATIENCE

    def _appoint(self, waiter: _Waiter[T]) -> None:
        self._leader, self._since, waiter.leads = waiter, time.monotonic(), True

    def _lead(self, leader: _Waiter[T]) -> None:
        others: list[_Waiter[T]] = []
        try:
            others = self._gather()
            if others:
                self._send_together([leader, *others])
            else:
                leader.answer = self._alone(leader.item)
        finally:
            _answered.update(others)
            self._pass_on(leader)
            for waiter in others:
                waiter.called.release()

    def _gather(self) -> list[_Waiter[T]]:
        """Threads that were just answered often write again at once, so let them run first.

        It stops at half of all, so that the database works on one half while Python runs the other.
        """
        until = time.monotonic() + GATHERING
        while _answered and len(self._waiting) + 1 < len(_unfinished) / 2 and time.monotonic() < until:
            time.sleep(0.0001)
        with self._lock:
            others = self._waiting[: LARGEST - 1]
            del self._waiting[: LARGEST - 1]
        return others

    def _send_together(self, batch: list[_Waiter[T]]) -> None:
        try:
            for waiter, answer in zip(batch, self._together([each.item for each in batch]), strict=True):
                waiter.answer = answer
        except Exception as error:  # whichever write caused it will meet it again
            log.debug("A batch of %d writes failed: %s", len(batch), error)

    def _pass_on(self, leader: _Waiter[T]) -> None:
        with self._lock:
            if self._leader is not leader:
                return
            self._leader = None
            if self._waiting:
                self._appoint(successor := self._waiting.pop(0))
                successor.called.release()
