"""The journal interface, served from memory."""

import copy
import functools
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sessions import protocol
from sessions.errors import Conflict
from sessions.protocol import Checkpoint, Claim, Decision, Ending, Fenced, Late, Question, Snapshot, Write
from sessions.values import Blob
from sessions.words import ENDED, EXPIRED, UNDO, WHOLE_SESSION, Reason, State, Stop

F = TypeVar("F", bound=Callable[..., Any])


@dataclass
class Stored:
    id: str
    workflow: str
    input: str
    parent: "Stored | None" = None
    state: State = State.QUEUED
    token: str = ""
    wakeups: int = 0
    wake_at: float | None = None
    waiting_for: str = ""
    cancel: bool = False
    rollback: bool = False
    result: str | None = None
    error: str = ""
    overrides: dict[str, Any] = field(default_factory=dict)
    checkpoints: dict[int, Checkpoint] = field(default_factory=dict)
    blobs: dict[str, Blob] = field(default_factory=dict)
    pauses: list[tuple[Question, Decision]] = field(default_factory=list)  # those not yet acted on
    signals: list[protocol.Signal] = field(default_factory=list)
    late: list[Late] = field(default_factory=list)
    interruptions: list[protocol.Interrupted] = field(default_factory=list)

    @property
    def open(self) -> list[tuple[Question, Decision]]:
        return [pause for pause in self.pauses if not pause[1].choice]

    def drop_pauses(self, which: Callable[[Decision], bool]) -> None:
        self.pauses = [pause for pause in self.pauses if not which(pause[1])]

    def ask(self, asked: Question, position: int | None, step: str) -> None:
        self.drop_pauses(lambda d: d.key == asked.key and not d.choice)
        asked = copy.copy(asked)
        asked.step = step
        self.pauses.append((asked, Decision(asked.id, asked.key, asked.reason, position=position)))

    def wake(self) -> None:
        self.wakeups, self.wake_at = self.wakeups + 1, None
        stopped = any(decision.key == WHOLE_SESSION for _, decision in self.open)
        if self.state in (State.WAITING, State.PAUSED) and not stopped:
            self.state = State.QUEUED

    def stop(self, *, rollback: bool) -> None:
        """Ask for a cancel or a rollback."""
        self.cancel, self.rollback = not rollback, self.rollback or rollback
        self.drop_pauses(lambda d: not d.choice and d.reason != Reason.IN_DOUBT)
        if self.state in ENDED:
            self.state = State.QUEUED
        self.wake()


def _locked(method: F) -> F:
    @functools.wraps(method)
    def locked(self: "MemoryJournal", *arguments: Any) -> Any:
        with self.lock:
            return method(self, *arguments)

    return locked  # type: ignore[return-value]


class MemoryJournal:
    def __init__(self) -> None:
        self.sessions: dict[str, Stored] = {}
        self.worker = 1
        self.deaths: dict[int, float] = {}
        self.skipped = 0.0
        self.lock = threading.RLock()
        self._probe_at: dict[str, float] = {}

    def now(self) -> float:
        return time.time() + self.skipped

    def create(self, workflow: str, input: str, id: str = "", parent: Stored | None = None) -> Stored:
        stored = Stored(id or str(uuid.uuid4()), workflow, input, parent)
        stored.overrides = parent.overrides if parent else {}
        return self.sessions.setdefault(stored.id, stored)

    @_locked
    def sweep(self) -> None:
        """Fire the timers and expire the pauses that are due."""
        for stored in self.sessions.values():
            for asked, decision in stored.open:
                if asked.expires is not None and asked.expires <= self.now():
                    decision.choice = EXPIRED
                    stored.wake()
            if stored.wake_at is not None and stored.wake_at <= self.now():
                stored.wake()

    @_locked
    def lose_worker(self) -> None:
        self.deaths[self.worker] = self.now()
        self.worker += 1
        for stored in self.sessions.values():
            if stored.state == State.RUNNING:
                stored.state, stored.token = State.QUEUED, ""

    @_locked
    def claim(self, claim: Claim) -> Snapshot | None:
        if (stored := self.sessions.get(claim.session)) is None:
            return None
        if stored.state == State.QUEUED:
            stored.state, stored.token, stored.wake_at = State.RUNNING, claim.token, None
        elif stored.token != claim.token:
            return None
        snapshot = Snapshot(claim, stored.workflow, stored.input, self.now(), self.worker, stored.wakeups)
        snapshot.cancel, snapshot.rollback, snapshot.overrides = (
            stored.cancel,
            stored.rollback,
            stored.overrides,
        )
        snapshot.checkpoints = copy.deepcopy([stored.checkpoints[n] for n in sorted(stored.checkpoints)])
        snapshot.decisions = [copy.copy(decision) for _, decision in stored.pauses]
        snapshot.blobs, snapshot.deaths = list(stored.blobs.values()), dict(self.deaths)
        snapshot.signals, snapshot.late = list(stored.signals), list(stored.late)
        snapshot.children = [
            protocol.Child(
                c.id, c.workflow, state=c.state, result=c.result, error=c.error, rollback=c.rollback
            )
            for c in self.sessions.values()
            if c.parent is stored
        ]
        return snapshot

    @_locked
    def begin(self, claim: Claim, write: Write) -> Stop | None:
        stored = self._held(claim)
        stopping = stored.cancel or (stored.rollback and not write.checkpoint.key.startswith(UNDO))
        if stopping and not _repeats(stored, write):
            return Stop.CANCEL
        self._write(stored, write)
        return None

    @_locked
    def finish(self, claim: Claim, write: Write) -> None:
        self._write(self._held(claim), write)

    @_locked
    def suspend(self, claim: Claim, suspension: protocol.Suspension) -> bool:
        stored = self.sessions[claim.session]
        if stored.token != claim.token:
            return True
        stored.drop_pauses(lambda decision: decision.id in suspension.applies)
        news = stored.wakeups != suspension.wakeups
        if (asked := suspension.opens) and not (news and (stored.cancel or stored.rollback)):
            stored.ask(asked, asked.position, asked.step)
        elif suspension.stop == Stop.DRAIN:
            stored.state, stored.token = State.QUEUED, ""
            return True
        elif news:
            return False
        stored.state, stored.token = State.PAUSED if stored.open else State.WAITING, ""
        stored.wake_at, stored.waiting_for = suspension.wake_at, suspension.waiting_for
        return True

    @_locked
    def end(self, claim: Claim, ending: Ending) -> None:
        if self.sessions[claim.session].state in ENDED:
            return
        stored = self._held(claim)
        if stored.rollback and not ending.rolled_back and not stored.cancel:
            stored.state, stored.token = State.QUEUED, ""
            return
        if any(checkpoint.unresolved for checkpoint in stored.checkpoints.values()):
            raise Conflict("The session cannot end while the outcome of one of its effects is unknown.")
        ending = Ending(State.CANCELLED) if stored.cancel else ending
        stored.state, stored.result, stored.error, stored.token = (
            ending.state,
            ending.result,
            ending.error,
            "",
        )
        stored.drop_pauses(lambda decision: not decision.choice)
        if stored.parent:
            stored.parent.wake()

    @_locked
    def heartbeat(self, claims: list[Claim]) -> list[Claim]:
        return [claim for claim in claims if self.sessions[claim.session].token != claim.token]

    @_locked
    def report_late(self, claim: Claim, late: Late) -> None:
        stored = self.sessions[claim.session]
        if not any((known.key, known.attempt) == (late.key, late.attempt) for known in stored.late):
            stored.late.append(late)
            stored.wake()

    @_locked
    def show(self, claim: Claim, key: str, text: str) -> Stop | None:
        stored = self._held(claim)
        return Stop.CANCEL if stored.cancel or stored.rollback else None

    @_locked
    def admit(self, claim: Claim, target: str) -> float:
        if (wait := self._probe_at.get(target, 0) - self.now()) > 0:
            return wait
        if target in self._probe_at:
            self._probe_at[target] = self.now() + 5
        return 0.0

    @_locked
    def mark(self, claim: Claim, target: str, up: bool) -> None:
        if up:
            self._probe_at.pop(target, None)
        else:
            self._probe_at.setdefault(target, self.now() + 5)

    def _held(self, claim: Claim) -> Stored:
        if (stored := self.sessions[claim.session]).token != claim.token:
            raise Fenced
        return stored

    def _write(self, stored: Stored, write: Write) -> None:
        if _repeats(stored, write):
            return
        checkpoint = stored.checkpoints[write.checkpoint.position] = copy.deepcopy(write.checkpoint)
        stored.blobs.update((blob.digest, blob) for blob in write.blobs)
        stored.interruptions += write.interruptions
        stored.signals = [signal for signal in stored.signals if signal.id not in write.signals]
        stored.drop_pauses(lambda decision: decision.id == write.applies)
        if write.opens and (write.opens.reason == Reason.IN_DOUBT or not stored.cancel):
            stored.ask(write.opens, checkpoint.position, checkpoint.name)
        if write.child and not write.child.rollback:
            self.create(write.child.workflow, write.child.input, write.child.id, stored)
        elif write.child and not self.sessions[write.child.id].rollback:
            self.sessions[write.child.id].stop(rollback=True)


def _repeats(stored: Stored, write: Write) -> bool:
    earlier = stored.checkpoints.get(write.checkpoint.position)
    return earlier is not None and earlier.revision >= write.checkpoint.revision
