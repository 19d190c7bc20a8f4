"""A session in memory, and the moves between its states: the counterpart of `lifecycle.transitions`."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from controlplane.contract import protocol
from controlplane.contract.errors import Conflict
from controlplane.contract.events import Emitted
from controlplane.contract.protocol import Checkpoint, Decision, Ending, Late, Question
from controlplane.contract.rules.approvals import Approval
from controlplane.contract.values import Blob, clean
from controlplane.contract.words import BY_OPERATOR, ENDED, UNDO, WHOLE_SESSION, Reason, State, Status


@dataclass(eq=False)
class Stored:
    id: str
    workflow: str
    input: str
    parent: "Stored | None" = field(default=None, repr=False)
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
    files: dict[str, Blob] = field(default_factory=dict)
    pauses: list[tuple[Question, Decision]] = field(default_factory=list)  # those not yet acted on
    signals: list[protocol.Signal] = field(default_factory=list)
    late: list[Late] = field(default_factory=list)
    interruptions: list[protocol.Interrupted] = field(default_factory=list)
    events: dict[str, Emitted] = field(default_factory=dict)  # by key
    held: bool = False
    stopped: set[str] = field(default_factory=set)  # the effects whose stop it has met in this turn
    approvals: dict[str, list[Approval]] = field(default_factory=dict)  # those granted, by key
    barring: set[str] = field(default_factory=set)  # the keys whose approval the starter may not give
    start_at: float = 0.0
    line: tuple[str, str] | None = None  # its `exclusive` argument, and the value's digest
    since: float | None = None  # its place in that line, until it ends
    holds: bool = False
    children: list["Stored"] = field(default_factory=list, repr=False)  # the first of each chain
    chain: list["Stored"] = field(default_factory=list, repr=False)  # shared by all in it, oldest first

    def __post_init__(self) -> None:
        self.chain.append(self)

    @property
    def latest(self) -> "Stored":
        return self.chain[-1]

    @property
    def open(self) -> list[tuple[Question, Decision]]:
        return [pause for pause in self.pauses if not pause[1].choice]

    @property
    def ended(self) -> bool:
        return self.state in ENDED

    @property
    def rolled_back(self) -> bool:
        return self.rollback and self.ended and not self.cancel

    @property
    def awaited_in_rollback(self) -> list["Stored"]:
        undos = (c for c in self.checkpoints.values() if c.key.startswith(UNDO))
        awaited = {undo.facts.get("child") for undo in undos if undo.status == Status.PENDING}
        return [child for child in self.children if child.id in awaited]

    @property
    def not_undone(self) -> list[str]:
        """Of a chain at rest in which a rollback was cancelled, the sessions that are not rolled back."""
        links = self.chain[::-1]
        at_rest = links[0].rollback and all(link.ended for link in links)
        if at_rest and any(link.rollback and link.cancel for link in links):
            return [link.id for link in links if not link.rolled_back]
        return []

    @property
    def pause_requested(self) -> bool:
        return any(asked.key == BY_OPERATOR for asked, _ in self.open)

    @property
    def has_unresolved_effect(self) -> bool:
        return any(checkpoint.unresolved for checkpoint in self.checkpoints.values())

    def family(self) -> list["Stored"]:
        """Its chain and their descendants, each before its children."""
        found, ahead = [], self.chain[::-1]
        while ahead:
            found.append(ahead.pop())
            ahead += [link for child in found[-1].children for link in child.chain][::-1]
        return found

    def drop_pauses(self, which: Callable[[Decision], bool]) -> None:
        self.pauses = [pause for pause in self.pauses if not which(pause[1])]

    def ask(self, asked: Question, position: int | None, step: str) -> None:
        self.drop_pauses(lambda d: d.key == asked.key and not d.choice)
        asked = copy.copy(asked)
        asked.step, asked.message = step, clean(asked.message)
        if asked.reason != Reason.APPROVAL:
            asked.starter_may_approve &= asked.key not in self.barring
        elif not asked.starter_may_approve:
            self.barring.add(asked.key)
        self.pauses.append((asked, Decision(asked.id, asked.key, asked.reason, position=position)))

    def queue(self) -> None:
        self.state, self.token, self.wake_at, self.waiting_for, self.held = State.QUEUED, "", None, "", False

    def wake(self) -> None:
        if self.ended:
            return
        self.wakeups, self.wake_at, self.held = self.wakeups + 1, None, False
        stopped = any(asked.key in (WHOLE_SESSION, BY_OPERATOR) for asked, _ in self.open)
        if self.state in (State.WAITING, State.PAUSED) and not stopped:
            self.queue()

    def request_cancel(self) -> None:
        if self.ended or self.cancel:
            return
        self.cancel = True
        self._withdraw_all_but_doubts()
        if self.state == State.RUNNING or self.has_unresolved_effect:
            self.wake()
        else:
            self.end(Ending(State.CANCELLED))

    def begin_rollback(self) -> None:
        """One that was cancelled goes on, and so does that of the child that it waits for."""
        for child in self.awaited_in_rollback:
            child.roll_back_chain()
        self.rollback, self.cancel = True, False
        self._withdraw_all_but_doubts()
        if self.ended:
            self.queue()
        else:
            self.wake()

    def roll_back_chain(self) -> bool:
        """Take up the newest of its chain whose rollback has not finished. False if there is none."""
        link = next((one for one in self.chain[::-1] if not one.rolled_back), None)
        if link and (link.cancel or not link.rollback):
            link.begin_rollback()
        return link is not None

    def end(self, ending: Ending) -> None:
        if self.has_unresolved_effect:
            raise Conflict("The session cannot end while the outcome of one of its effects is unknown.")
        self.drop_pauses(lambda decision: not decision.choice)
        self.state, self.result, self.error = ending.state, ending.result, clean(ending.error)
        self.token, self.wake_at, self.waiting_for, self.held = "", None, "", False
        self.since, self.holds = None, False
        if self.parent and (self.latest is self or self.rollback):
            self.parent.wake()

    def _withdraw_all_but_doubts(self) -> None:
        self.drop_pauses(lambda d: not d.choice and d.reason != Reason.IN_DOUBT)
