"""One turn of a session: its journal as loaded, the writes to it, and why it must stop."""

import threading
import time
import uuid
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import ExitStack
from contextvars import copy_context
from typing import Any, Protocol, TypeVar

from controlplane.contract.errors import Refusal
from controlplane.contract.protocol import (
    Checkpoint,
    Decision,
    Journal,
    Question,
    Snapshot,
    Suspension,
    Veto,
    Write,
)
from controlplane.contract.values import Store, dumps
from controlplane.contract.words import CHOICES, FINISHED, UNDO, WHOLE_SESSION, Kind, Reason, Stop
from controlplane.sdk.errors import Parked, UsageError
from controlplane.sdk.marking.definitions import Workflow
from controlplane.sdk.raised import failures

T = TypeVar("T")
MAX_STEPS = 100_000


def question(key: str, reason: Reason, message: str, details: dict[str, Any], **more: Any) -> Question:
    more.setdefault("choices", list(CHOICES[reason]))
    shown = dumps({name: value for name, value in details.items() if value is not None})
    return Question(str(uuid.uuid4()), key, reason, message, details=shown, **more)


class Vetoed(Exception):
    """From the write that would begin an attempt, or ask for approval. Nothing of it was stored."""

    def __init__(self, veto: Veto) -> None:
        super().__init__(veto.message)
        self.veto = veto


class Surroundings(Protocol):
    """What a turn and its calls ask of their process. `Host` gives it, and says what each part means."""

    workflows: dict[str, Workflow]
    stragglers: set[object]
    linger: float

    def draining(self, wait: float = 0.0) -> bool: ...
    def reached(self, call: Any) -> None: ...
    def restored(self, key: str) -> None: ...
    def performing(self, call: Any) -> None: ...
    def invoke(self, call: Any, arguments: dict[str, Any]) -> Any: ...
    def look_up(self, call: Any, function: Callable[..., Any], arguments: dict[str, Any]) -> Any: ...


class OwnThread(Protocol):
    """Where a session that may be kept warm runs. `Body` gives it, and says what each part means."""

    thread: threading.Thread

    def play(self, workflow: Callable[[], T]) -> T | None: ...
    def rest(self, waiting: Checkpoint) -> bool: ...
    def let_go(self) -> None: ...


class Run:
    body: OwnThread | None = None
    must_unwind = False  # it has something that lasts for one turn, so it cannot be kept warm

    def __init__(self, journal: Journal, snapshot: Snapshot, host: Surroundings, matched: set[str]) -> None:
        """`matched` holds the effects that earlier turns under this claim reached, and is added to."""
        self.journal, self.host = journal, host
        self._go_by(snapshot)
        self.store = Store(snapshot.blobs)
        self.checkpoints = {checkpoint.key: checkpoint for checkpoint in snapshot.checkpoints}
        self.unreached = set(self.checkpoints)
        to_replay = () if snapshot.rollback else snapshot.checkpoints
        self.unmatched = {c.key for c in to_replay if _must_match(c) and c.key not in matched}
        # For each coroutine that is yet to be awaited: its name and, if it is a wait, its branch.
        self.unstarted: dict[Coroutine[Any, Any, Any], tuple[str, object]] = {}
        self.compared: dict[str, list[str]] = {}  # by key, for the call's next begin: see `Write.compared`
        self.performing: dict[str, threading.RLock] = {}  # by key
        self.locals: dict[str, Any] = {}  # what freshness and frameworks keep for this turn
        self.workspaces: list[Any] = []  # the local copy of each that is open
        self.at_end = ExitStack()  # closed when the turn is over
        self.lock = threading.RLock()
        self.changed = threading.Condition()

        self.parked = False  # some branch waits
        self.blocked = False  # some branch reached a new effect while a recorded one was unmatched
        self.again = False  # some branch goes on only in a new replay
        self.held = False  # some branch's effect is stopped
        self.over = False  # no branch may make another call
        self.stop: Stop | None = None
        self.question: Question | None = None
        self.broken: BaseException | None = None
        self._waits: list[tuple[float | None, str]] = []
        self._matched = matched
        self._position = max((checkpoint.position for checkpoint in snapshot.checkpoints), default=0)
        self._working = 0

    def _go_by(self, snapshot: Snapshot) -> None:
        self.snapshot, self.claim = snapshot, snapshot.claim
        self.decisions = {d.key: d for d in snapshot.decisions if d.key != WHOLE_SESSION}
        self.verdicts = [d for d in snapshot.decisions if d.key == WHOLE_SESSION]
        self._offset = snapshot.now - time.monotonic()

    @property
    def only_waits(self) -> bool:
        """Whether nothing is under way or amiss, beside the wait that has just parked."""
        stopped = self.stop or self.question or self.broken or self.over or self.held
        unsettled = self.blocked or self.again or self.unmatched or self.unstarted or self._working
        return not (stopped or unsettled or self.must_unwind)

    def has_written(self, stored: list[Checkpoint], first: int) -> bool:
        """Whether these are its own checkpoints from this position on, all of them and as it left them."""
        return len(stored) == self._position - first + 1 and all(
            (own := self.checkpoints.get(checkpoint.key))
            and (own.position, own.revision) == (checkpoint.position, checkpoint.revision)
            and own.digest() == checkpoint.digest()
            for checkpoint in stored
        )

    def go_on(self, snapshot: Snapshot) -> None:
        """Begin another turn from where this one waits. The snapshot has only the last checkpoints."""
        self._go_by(snapshot)
        self.checkpoints.update((c.key, c) for c in snapshot.checkpoints if c.status not in FINISHED)
        self.parked, self._waits = False, []

    def now(self) -> float:
        """On the journal's clock, so that hosts whose clocks differ agree."""
        return round((self._offset + time.monotonic()) * 1e6) / 1e6  # far quicker than rounding to digits

    def reach(self, key: str) -> Checkpoint | None:
        self.unreached.discard(key)
        if key in self.unmatched:
            with self.changed:
                self.unmatched.discard(key)
                self._matched.add(key)
                self.changed.notify_all()
        return self.checkpoints.get(key)

    def all_matched(self) -> bool:
        """Gives other branches a moment to replay as far as their recorded effects."""
        if not self.unmatched:
            return True
        with self.changed:
            return self.changed.wait_for(lambda: not self.unmatched, 0.25 if self._working > 1 else 0)

    def write(self, write: Write, *, begin: bool) -> Stop | None:
        checkpoint = write.checkpoint
        with self.lock:
            if begin and self.host.draining():
                self.stop = Stop.DRAIN
            if begin and (self.stop or self.question):
                return self.stop or Stop.PAUSE
            if new := checkpoint.key not in self.checkpoints:
                if self._position >= MAX_STEPS and not checkpoint.key.startswith(UNDO):
                    raise UsageError(
                        f"A session can have {MAX_STEPS:,} steps. Go on in a new one, with cp.restart."
                    )
                checkpoint.position = self._position + 1
            checkpoint.revision += 1
            write.compared = self.compared.pop(checkpoint.key, None) if begin else None
            write.blobs = self.store.unsaved()
            if stop := self.ask_journal(self.journal.begin if begin else self.journal.finish, write):
                if isinstance(stop, Veto):
                    checkpoint.revision -= 1
                    raise Vetoed(stop)
                self.stop = stop
                return stop
            if new:
                self.checkpoints[checkpoint.key] = checkpoint
                self._position += 1
                if checkpoint.kind != Kind.STEP:
                    self._matched.add(checkpoint.key)
            if write.blobs and checkpoint.audited:  # any other write may yet be lost
                self.store.saved(write.blobs)
        return None

    def ask_journal(self, method: Callable[..., T], *arguments: Any) -> T:
        """A journal that fails ends the turn, in a way that no workflow can catch and carry on from."""
        if self.broken:
            raise Parked
        try:
            return method(self.claim, *arguments)
        except Refusal:
            raise
        except BaseException as error:
            self.broken, self.over = error, True
            raise Parked from None

    def wait(self, until: float | None, what: str) -> None:
        self.parked = True
        if what or until is not None:
            self._waits.append((until, what))

    def halt(self, reason: Reason, message: str, details: dict[str, Any], **more: Any) -> None:
        """Pause the whole session, once every branch has come to rest. The first reason stands."""
        self.question = self.question or question(WHOLE_SESSION, reason, message, details, **more)
        self.parked = self.over = True

    def halt_on(self, error: BaseException, where: str, **more: Any) -> None:
        more.setdefault("choices", ["retry", "fail"])
        message = f"{where} failed: {failures.summary(error)}"
        fingerprint = f"error:{self.snapshot.workflow}:{type(error).__name__}"
        self.halt(
            Reason.ERROR, message, {"traceback": failures.trace(error)}, fingerprint=fingerprint, **more
        )

    def verdict(self, choice: str, position: int | None) -> Decision | None:
        """How a person decided a pause of the whole session that was about this step."""
        return next((d for d in self.verdicts if d.choice == choice and d.position == position), None)

    def suspension(self) -> Suspension:
        return Suspension(
            self.snapshot.wakeups,
            wake_at=min((until for until, _ in self._waits if until is not None), default=None),
            waiting_for=", ".join(dict.fromkeys(what for _, what in self._waits if what)),
            stop=self.stop or (Stop.HOLD if self.held else None),
            opens=self.question,
            applies=[d.id for d in self.verdicts if d.choice in ("retry", "continue")],
        )

    def work(self, change: int) -> None:
        with self.changed:
            self._working += change
            self.changed.notify_all()

    def in_thread(self, function: Callable[[], T]) -> Future[T]:
        """Run part of the workflow beside the rest. The claim is kept until it has returned."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        def work() -> None:
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)
            finally:
                self.work(-1)

        self.work(+1)
        try:
            threading.Thread(target=copy_context().run, args=[work], daemon=True).start()
        except RuntimeError:
            self.work(-1)
            raise
        return future

    def come_to_rest(self) -> None:
        with self.changed:
            self.changed.wait_for(lambda: not self._working)
        self.over = True


def _must_match(checkpoint: Checkpoint) -> bool:
    changes_the_world = checkpoint.kind in (Kind.EFFECT, Kind.SPAWN)
    return changes_the_world and not checkpoint.key.startswith(UNDO) and "abandoned" not in checkpoint.facts
