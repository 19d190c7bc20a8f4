"""A workflow in a thread of its own, where it can stay at a wait after its turn has ended."""

import decimal
import sys
import threading
from collections.abc import Callable
from contextvars import Context, copy_context
from queue import Empty, SimpleQueue
from typing import Any, Protocol, TypeVar

from controlplane.contract.protocol import Bookmark, Checkpoint, Snapshot
from controlplane.contract.words import WHOLE_SESSION, Kind
from controlplane.sdk.run import Run
from controlplane.sdk.warm import unwinding

T = TypeVar("T")


def goes_on_alike(snapshot: Snapshot, before: Snapshot) -> bool:
    """Whether a turn would take the way that the last one did, and has no fork's calls to compare."""
    ends = snapshot.cancel or snapshot.damage or snapshot.rollback != before.rollback
    news = (decision for decision in snapshot.decisions if decision not in before.decisions)
    judged = any(d.key == WHOLE_SESSION or d.choice == "fail" for d in news)
    return not (ends or judged or is_forked(snapshot))


def is_forked(snapshot: Snapshot) -> bool:
    return snapshot.precedents is not None or bool(snapshot.inherited)


class Keeper(Protocol):
    seconds: float

    def keep(self, body: "Body") -> bool: ...
    def take(self, body: "Body") -> bool: ...
    def tidy(self) -> None: ...
    def collect_soon(self) -> None: ...


class Body:
    """It runs only while the thread that drives its session waits in `play`."""

    def __init__(self, run: Run, bookmark: Bookmark, keeper: Keeper) -> None:
        self.run, self.bookmark, self._keeper = run, bookmark, keeper
        self.thread = threading.Thread(target=self._live, name="workflow", daemon=True)
        self._workflow: Callable[[], Any] = lambda: None
        self._turns: SimpleQueue[Context | None] = SimpleQueue()  # each one's context, or None for no more
        self._outcomes: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
        self._context = Context()
        self._played = False  # in this turn
        self._free = threading.Event()  # no thread drives it

    # For the thread that drives the session.

    def play(self, workflow: Callable[[], T]) -> T | None:
        """Call it, or go on where it rests. Gives None once it rests again."""
        self._workflow, self._played = workflow, True
        self._turns.put(copy_context())
        outcome: T | None
        outcome, error = self._outcomes.get()
        if error:
            raise error
        return outcome

    def let_go(self) -> None:
        """The turn is over, and its driver has done with the run."""
        if not self._played:
            self.drop()
        self._played = False
        self._free.set()

    def wake(self, snapshot: Snapshot, bookmark: Bookmark) -> bool:
        """Make it ready for a turn, if a replay would come to just where it rests."""
        self._free.wait()
        run = self.run
        same = snapshot.input == run.snapshot.input and run.has_written(
            snapshot.checkpoints, self.bookmark.position
        )
        if not (same and goes_on_alike(snapshot, run.snapshot) and run.only_waits):
            return False
        self._free.clear()
        self.bookmark = bookmark
        run.go_on(snapshot)
        return True

    def drop(self) -> None:
        self._turns.put(None)

    # For its own thread.

    def _live(self) -> None:
        if (context := self._turns.get()) is None:
            return
        self._context = context
        try:
            self._outcomes.put((context.copy().run(self._workflow), None))
        except BaseException as error:
            self._outcomes.put((None, error))
        self._keeper.collect_soon()
        self._keeper.tidy()

    def rest(self, waiting: Checkpoint) -> bool:
        """End the turn at a wait that has parked, and stay until the next. False if it is to unwind."""
        if not (
            self._may_rest(waiting) and unwinding.runs_no_code(sys._getframe(1)) and self._keeper.keep(self)
        ):
            return False
        self._outcomes.put((None, None))
        self._keeper.tidy()
        if (context := self._next_turn()) is None:
            self._free.wait()
            self.run.over = True
            return False
        # Logs and traces are now the new turn's. What the workflow has set stays.
        decimals = decimal.getcontext()  # changed in place, so it would pass for the old turn's
        for variable, value in context.items():
            if variable.get(None) is self._context.get(variable):
                variable.set(value)
        decimal.setcontext(decimals)
        self._context = context
        return True

    def _may_rest(self, waiting: Checkpoint) -> bool:
        run = self.run
        if threading.current_thread() is not self.thread or not run.only_waits or run.host.draining():
            return False
        return waiting.kind != Kind.TIMER or waiting.facts.get("until", 0) < run.now() + self._keeper.seconds

    def _next_turn(self) -> Context | None:
        try:
            return self._turns.get(timeout=self._keeper.seconds)
        except Empty:
            return None if self._keeper.take(self) else self._turns.get()
