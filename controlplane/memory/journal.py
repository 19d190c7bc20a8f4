"""The journal interface, served from memory."""

import copy
import functools
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from controlplane.contract import protocol
from controlplane.contract.events import RESET, TEXT, Emitted
from controlplane.contract.files import first_of
from controlplane.contract.flow import successor_id
from controlplane.contract.protocol import Claim, Ending, Fenced, Late, Snapshot, Veto, Write
from controlplane.contract.remembering import Remembered, require_room
from controlplane.contract.values import Blob, clean
from controlplane.contract.words import EXPIRED, UNDO, Kind, Reason, State, Stop
from controlplane.memory.lines import Lines
from controlplane.memory.rates import Rates
from controlplane.memory.rules import Rules
from controlplane.memory.stored import Stored

F = TypeVar("F", bound=Callable[..., Any])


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
        self.held_workflows: set[str] = set()
        self.effects_held = False
        self.rules = Rules(self.sessions)
        self.rates = Rates()
        self.lines = Lines(self.sessions, self.now)
        self.lock = threading.RLock()
        self._facts: dict[tuple[str, str], dict[str, str]] = {}
        self._changes: set[tuple[str, str]] = set()
        self._probe_at: dict[str, float] = {}

    def now(self) -> float:
        return time.time() + self.skipped

    def create(
        self, workflow: str, input: str, id: str = "", parent: Stored | None = None, at: float = 0.0
    ) -> Stored:
        if id in self.sessions:
            return self.sessions[id]
        stored = Stored(id or str(uuid.uuid4()), workflow, input, parent, start_at=at)
        self.lines.enter(stored)
        self.sessions[stored.id] = stored
        if parent:
            parent.children.append(stored)
            # A prompt was written for the parent's agent, not for its subagents.
            stored.overrides = {name: value for name, value in parent.overrides.items() if name != "system"}
        return stored

    @_locked
    def sweep(self) -> None:
        """Fire the timers and expire the pauses that are due, and wake what is held no more."""
        for stored in self.sessions.values():
            for asked, decision in stored.open:
                if asked.expires is not None and asked.expires <= self.now():
                    decision.choice = EXPIRED
                    stored.wake()
            if stored.wake_at is not None and stored.wake_at <= self.now():
                stored.wake()
            is_stopped = stored.stopped and stored.stopped <= self.rules.stops.keys()
            if stored.held and not (
                is_stopped or self.effects_held or stored.workflow in self.held_workflows
            ):
                stored.wake()
            if self.lines.may_wake(stored):
                stored.wake()

    @_locked
    def lose_worker(self) -> None:
        self.deaths[self.worker] = self.now()
        self.worker += 1
        for stored in self.sessions.values():
            if stored.state == State.RUNNING:
                stored.queue()

    @_locked
    def claim(self, claim: Claim) -> Snapshot | None:
        if (stored := self.sessions.get(claim.session)) is None:
            return None
        if stored.state == State.QUEUED and self.lines.may_run(stored):
            stored.state, stored.token = State.RUNNING, claim.token
        elif stored.token != claim.token:
            return None
        stored.stopped.clear()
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
        snapshot.children = [_as_child(child) for child in stored.children]
        snapshot.not_undone = {child.id: left for child in stored.children if (left := child.not_undone)}
        return snapshot

    @_locked
    def begin(self, claim: Claim, write: Write) -> Stop | Veto | None:
        stored, step, veto = self._held(claim), write.checkpoint, None
        if _repeats(stored, write):
            return None
        if stop := self._stop(stored, step.key, step.kind):
            return stop
        if write.rate and (wait := self.rates.wait(stored, write, self.now())):
            return wait
        if write.sends:
            veto = self.rules.before_sending(stored, write, self.now())
        elif write.asks_approval:
            write, veto = self.rules.before_asking(stored, write, self.now())
        if not veto:
            self._write(stored, write)
            if write.rate:
                self.rates.take(stored, write, self.now())
        return veto

    @_locked
    def finish(self, claim: Claim, write: Write) -> None:
        stored = self._held(claim)
        if write.asks_approval:
            write, _ = self.rules.before_asking(stored, write, self.now())
        self._write(stored, write)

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
            stored.queue()
            return True
        elif news:
            return False
        stored.state, stored.token = State.PAUSED if stored.open else State.WAITING, ""
        stored.wake_at, stored.held = suspension.wake_at, suspension.stop == Stop.HOLD
        stops = ", ".join(what for effect, what in self.rules.stops.items() if effect in stored.stopped)
        stored.waiting_for = (stops or "its hold to be lifted") if stored.held else suspension.waiting_for
        return True

    @_locked
    def end(self, claim: Claim, ending: Ending) -> None:
        if self.sessions[claim.session].ended:
            return
        stored = self._held(claim)
        if stored.cancel:
            stored.end(Ending(State.CANCELLED))
        elif stored.rollback and not ending.rolled_back:
            stored.queue()
        elif ending.restart and stored.pause_requested:
            stored.state, stored.token = State.PAUSED, ""
        else:
            if ending.restart:
                self._restart(stored, ending.restart)
            stored.end(ending)
            if ending.rolled_back and stored.parent and stored.chain[0] in stored.parent.awaited_in_rollback:
                stored.roll_back_chain()

    @_locked
    def heartbeat(self, claims: list[Claim]) -> list[Claim]:
        return [claim for claim in claims if self.sessions[claim.session].token != claim.token]

    @_locked
    def report_late(self, claim: Claim, late: Late) -> None:
        stored = self.sessions[claim.session]
        on_record = any(checkpoint.key == late.key for checkpoint in stored.checkpoints.values())
        if on_record and not any(
            (known.key, known.attempt) == (late.key, late.attempt) for known in stored.late
        ):
            stored.late.append(replace(late, at=self.now(), error=clean(late.error)))
            stored.wake()

    @_locked
    def show(self, claim: Claim, key: str, text: str) -> Stop | None:
        return Stop.CANCEL if self._stop(self._held(claim), key, Kind.STEP) == Stop.CANCEL else None

    @_locked
    def emit(self, claim: Claim, event: Emitted) -> None:
        events = self._held(claim).events
        written = (
            e.name for e in reversed(events.values()) if e.step == event.step and e.name in (TEXT, RESET)
        )
        if event.name != RESET or next(written, None) == TEXT:
            events.setdefault(event.key, event)

    @_locked
    def recall(self, claim: Claim, subject: str) -> dict[str, str]:
        return dict(self.facts_for(self._held(claim), subject))

    @_locked
    def remember(self, claim: Claim, change: Remembered) -> None:
        facts = self.facts_for(self._held(claim), change.subject)
        if (claim.session, change.step) in self._changes:
            return
        if change.value is None:
            facts.pop(change.name, None)
        else:
            require_room(len(facts.keys() - {change.name}))
            facts[change.name] = change.value
        self._changes.add((claim.session, change.step))

    def facts_for(self, stored: Stored, subject: str) -> dict[str, str]:
        """What `cp.Memory` holds of a subject in this session's team."""
        return self._facts.setdefault((self.rules.team_of(stored), subject), {})

    @_locked
    def put_files(self, claim: Claim, blobs: list[Blob]) -> None:
        self._held(claim).files.update((blob.digest, blob) for blob in blobs)

    @_locked
    def get_files(self, claim: Claim, names: list[str]) -> list[Blob]:
        files = self._held(claim).files
        return first_of(files[name] for name in names if name in files)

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

    def _stop(self, stored: Stored, key: str, kind: Kind) -> Stop | None:
        """The counterpart of the SQL function `why_stop`."""
        if stored.cancel or (stored.rollback and not key.startswith(UNDO)):
            return Stop.CANCEL
        if stored.pause_requested:
            return Stop.PAUSE
        if stored.workflow in self.held_workflows or (self.effects_held and kind == Kind.EFFECT):
            return Stop.HOLD
        return None

    def _write(self, stored: Stored, write: Write) -> None:
        if _repeats(stored, write):
            return
        if write.child and not write.child.rollback:
            self.lines.refuse_ancestors_value(write.child.workflow, write.child.input, stored)
        checkpoint = stored.checkpoints[write.checkpoint.position] = copy.deepcopy(write.checkpoint)
        stored.blobs.update((blob.digest, blob) for blob in write.blobs)
        stored.interruptions += write.interruptions
        stored.signals = [signal for signal in stored.signals if signal.id not in write.signals]
        stored.drop_pauses(lambda decision: decision.id == write.applies)
        if write.opens and (write.opens.reason == Reason.IN_DOUBT or not stored.cancel):
            stored.ask(write.opens, checkpoint.position, checkpoint.name)
        if write.child and not write.child.rollback:
            self.create(write.child.workflow, write.child.input, write.child.id, stored)
        elif write.child and not self.sessions[write.child.id].roll_back_chain():
            stored.wake()

    def _restart(self, stored: Stored, asked: protocol.Restart) -> None:
        self.lines.refuse_ancestors_value(stored.workflow, asked.input, stored.parent)
        id = str(successor_id(stored.id, asked.key))
        successor = Stored(id, stored.workflow, asked.input, stored.parent, chain=stored.chain)
        successor.overrides, successor.signals, stored.signals = stored.overrides, stored.signals, []
        self.lines.enter(successor, follows=stored)
        self.sessions[id] = successor


def _as_child(first: Stored) -> protocol.Child:
    latest = first.latest
    rollback = latest.rollback and all(link.rollback and link.ended for link in first.chain[:-1])
    return protocol.Child(
        first.id,
        first.workflow,
        state=latest.state,
        result=latest.result,
        error=latest.error,
        rollback=rollback,
    )


def _repeats(stored: Stored, write: Write) -> bool:
    earlier = stored.checkpoints.get(write.checkpoint.position)
    return earlier is not None and earlier.revision >= write.checkpoint.revision
