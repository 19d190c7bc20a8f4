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


class _Waiter(Generic[T]):
    def __init__(self, item: T) -> None:
        self.item = item
        self.answer = b""
        self.leads = False
        self.called = threading.Lock()
        self.called.acquire()


class Batches(Generic[T]):
    """Items must be safe to repeat: one that its batch gave no answer is sent again, alone."""

    def __init__(self, alone: Callable[[T], bytes], together: Callable[[list[T]], Sequence[bytes]]) -> None:
        self._alone, self._together = alone, together
        self._lock = threading.Lock()
        self._sent: float | None = None  # when the write that is on its way set out
        self._waiting: list[_Waiter[T]] = []

    def send(self, item: T) -> bytes:
        waiter, sent, now = None, self._sent, time.monotonic()
        if sent is not None and now - sent > PATIENCE:
            return self._alone(item)
        with self._lock:
            if self._sent is None:
                self._sent = now
            else:
                self._waiting.append(waiter := _Waiter(item))
        if waiter is None:
            try:
                return self._alone(item)
            finally:
                self._pass_on()
        if not waiter.called.acquire(timeout=PATIENCE) and not self._withdrew(waiter):
            waiter.called.acquire()
        if waiter.leads:
            self._lead(waiter)
        return waiter.answer or self._alone(item)

    def _withdrew(self, waiter: _Waiter[T]) -> bool:
        with self._lock:
            if still_there := waiter in self._waiting:
                self._waiting.remove(waiter)
            return still_there

    def _lead(self, leader: _Waiter[T]) -> None:
        with self._lock:
            others = self._waiting[: LARGEST - 1]
            del self._waiting[: LARGEST - 1]
        batch = [leader, *others]
        try:
            for waiter, answer in zip(batch, self._together([each.item for each in batch]), strict=True):
                waiter.answer = answer
        except Exception as error:  # whichever write caused it will meet it again
            log.debug("A batch of %d writes failed: %s", len(batch), error)
        finally:
            self._pass_on()
            for waiter in others:
                waiter.called.release()

    def _pass_on(self) -> None:
        with self._lock:
            self._sent = time.monotonic() if self._waiting else None
            if self._waiting:
                leader = self._waiting.pop(0)
                leader.leads = True
                leader.called.release()
