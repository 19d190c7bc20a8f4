"""The journal interface: all that the engine knows of storage. No Django here.

Times are seconds since 1970 on the journal's clock. Fields described as "packed" hold text from
`values.Store.pack` and may refer to the session's blobs; "encoded" ones hold self-contained text from
`values.dumps`. Every call is safe to repeat after its answer was lost.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, NotRequired, Protocol

from typing_extensions import TypedDict

from controlplane.contract.events import Emitted
from controlplane.contract.facts import Facts, StoredFacts
from controlplane.contract.remembering import Remembered
from controlplane.contract.values import Blob, digest
from controlplane.contract.words import UNRESOLVED, Cause, Kind, PrecedentState, Reason, State, Status, Stop


class Fenced(BaseException):
    """The claim has passed to someone else. Not an `Exception`, so that a workflow cannot swallow it."""


@dataclass(frozen=True, slots=True)
class Claim:
    session: str
    token: str


class Attempt(TypedDict):
    number: int
    started: float
    worker: NotRequired[int]
    code: NotRequired[str]
    ended: NotRequired[float]  # when it returned or its process died; absent while it may still run
    outcome: NotRequired[str]  # ok, raised, error, invalid, not_applied, deferred, timeout or lost
    error: NotRequired[str]
    facts: NotRequired[dict[str, Any]]


@dataclass(slots=True)
class Checkpoint:
    position: int
    key: str  # branch/name#nth
    name: str
    kind: Kind
    status: Status
    arguments: str  # packed, as the workflow asked
    started: float
    revision: int = 0
    approved: str | None = None  # packed, if a person edited the arguments
    result: str | None = None  # packed; for `raised`, the error
    promise: str | None = None
    ended: float | None = None
    attempts: list[Attempt] = field(default_factory=list)
    facts: StoredFacts = field(default_factory=Facts)

    @property
    def unresolved(self) -> bool:
        return self.kind == Kind.EFFECT and self.status in UNRESOLVED

    @property
    def audited(self) -> bool:
        """All but a plain step's begin record is in the audit chain and commits durably."""
        return self.kind != Kind.STEP or self.status != Status.RUNNING

    def digest(self) -> str:
        optional = (self.approved or "", self.result or "", self.promise or "")
        return digest("\n".join((self.key, self.kind, self.status, self.arguments, *optional)))

    def files_digest(self) -> str | None:
        """Of its changes to workspaces, and their order. Apart, since the first release checks `digest`."""
        notes = sorted(self.facts.get("workspaces", {}).items())
        changes = [f"{key}\n{note['nth']}\n{note['changes']}" for key, note in notes if "changes" in note]
        return digest("\n".join(changes)) if changes else None


@dataclass(slots=True)
class Question:
    """A pause to open."""

    id: str
    key: str
    reason: Reason
    message: str
    choices: list[str]
    arguments: str | None = None  # encoded
    details: str | None = None  # encoded: traceback, link, what differs
    schema: dict[str, Any] | None = None  # JSON Schema of the decision's value
    expires: float | None = None
    approvers: int = 1
    fingerprint: str = ""  # pauses that share it belong to one incident
    position: int | None = None  # the step that a pause of the whole session is about
    step: str = ""
    summary: str = ""  # of that incident, if the step named it
    starter_may_approve: bool = True
    teams: list[str] = field(default_factory=list)  # whose members decide an approval: one of each must


@dataclass(slots=True)
class Decision:
    """A pause that the engine has not yet acted on. Its choice is empty while it is open."""

    id: str
    key: str
    reason: Reason
    choice: str = ""
    value: str | None = None  # encoded
    note: str = ""
    by: str = ""
    position: int | None = None


@dataclass(slots=True)
class Signal:
    id: int
    name: str
    value: str  # encoded
    at: float = 0.0  # when it was sent


@dataclass(slots=True)
class Child:
    """A child session: to start or roll back (in a write), or as it stands (in a snapshot)."""

    id: str
    workflow: str
    input: str = "{}"  # encoded
    state: State = State.QUEUED
    result: str | None = None  # encoded
    error: str = ""
    rollback: bool = False


@dataclass(slots=True)
class Interrupted:
    cause: Cause
    onset: float
    fingerprint: str
    summary: str


@dataclass(slots=True)
class Late:
    """What an effect's attempt came to after the engine had stopped waiting for it."""

    key: str
    attempt: int
    outcome: str  # ok, not_applied or error
    at: float
    result: str | None = None  # encoded
    error: str = ""


@dataclass(slots=True)
class Inherited:
    """An effect or spawn that the origin committed behind a fork's cut."""

    key: str
    name: str
    kind: Kind
    arguments: str  # packed
    result: str | None  # packed
    done_in: str = ""  # the session that really made the call


def precedent_id(done_in: str, key: str) -> str:
    return f"{done_in}/{key}"


@dataclass(slots=True)
class Precedent:
    """An effect or spawn from the other side of a fork, not yet used on this side, nor undone."""

    done_in: str  # the session that really made the call
    key: str  # its key there
    name: str
    kind: Kind
    standing: PrecedentState
    at: float
    arguments: str | None = None  # encoded, as they were sent; None if they were erased
    asked: str | None = None  # encoded, if a person edited them
    result: str | None = None  # encoded
    accepted: bool = True  # its result passed its checks
    direct: bool = True  # made by an origin or fork of this very session, not by some other relative
    workflow: str = ""  # of the session that made it
    child: Child | None = None

    @property
    def id(self) -> str:
        return precedent_id(self.done_in, self.key)


@dataclass(frozen=True)
class Rate:
    """At most `n` begins in any `per` seconds, of the calls with one name and this rate."""

    n: int
    per: float


@dataclass(slots=True)
class Write:
    """One checkpoint's new state, with all that must commit together with it."""

    checkpoint: Checkpoint
    blobs: list[Blob] = field(default_factory=list)
    opens: Question | None = None
    applies: str | None = None  # the id of the pause that this write acts on, or withdraws
    signals: list[int] = field(default_factory=list)
    child: Child | None = None
    interruptions: list[Interrupted] = field(default_factory=list)
    amends: bool = False  # only its facts change, which is no progress
    # The ids of the precedents of its name that the engine knew. If there are others by now, a begin is
    # answered with `hold`, and the claim must be loaded again.
    compared: list[str] | None = None
    rate: Rate | None = None  # of a begin that starts an attempt

    @property
    def sends(self) -> bool:
        return self.checkpoint.kind == Kind.EFFECT and self.checkpoint.status == Status.RUNNING

    @property
    def asks_approval(self) -> bool:
        asks = self.opens is not None and self.opens.reason == Reason.APPROVAL
        return asks and self.checkpoint.kind == Kind.EFFECT


@dataclass(frozen=True, slots=True)
class Veto:
    """Why a call was not begun. Nothing of the write was stored, and other calls may go on."""

    then: Literal["refuse", "ask", "wait"]
    message: str = ""
    by: str = ""  # the first rule behind it, in words
    until: float | None = None  # if it waits for its rate: when to ask again


@dataclass(slots=True)
class Snapshot:
    """A session as its new holder finds it."""

    claim: Claim
    workflow: str
    input: str  # encoded
    now: float
    worker: int = 0
    wakeups: int = 0
    cancel: bool = False
    rollback: bool = False
    overrides: dict[str, Any] = field(default_factory=dict)
    checkpoints: list[Checkpoint] = field(default_factory=list)
    blobs: list[Blob] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    signals: list[Signal] = field(default_factory=list)
    children: list[Child] = field(default_factory=list)
    late: list[Late] = field(default_factory=list)
    inherited: list[Inherited] = field(default_factory=list)
    deaths: dict[int, float] = field(default_factory=dict)  # of workers whose attempts never returned
    damage: str = ""  # why the journal does not verify
    precedents: list[Precedent] | None = None  # None unless some session of its family is a fork
    # By child whose rollback was cancelled: the sessions of its chain that are left, newest first.
    not_undone: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Bookmark:
    """Where one load of a journal ended, and the next may begin."""

    event: int  # the last of the audit chain that was verified
    hash: bytes  # that event's
    position: int  # every checkpoint before this one was finished, or left behind by a rollback
    children: frozenset[str]  # those whose result was yet to be read
    decisions: tuple[Decision, ...]  # those that were verified, and not yet acted on


@dataclass(slots=True)
class Suspension:
    wakeups: int  # as in the snapshot; a higher count in the journal means that news came meanwhile
    wake_at: float | None = None
    waiting_for: str = ""
    stop: Stop | None = None
    opens: Question | None = None
    applies: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Restart:
    key: str  # of its checkpoint, from which the successor's id derives
    input: str  # encoded


@dataclass(slots=True)
class Ending:
    state: State
    result: str | None = None  # encoded
    error: str = ""
    rolled_back: bool = False  # without this, a session whose rollback was asked for is queued again
    restart: Restart | None = None  # with `completed`: it goes on as a new session


class Journal(Protocol):
    def claim(self, claim: Claim) -> Snapshot | None:
        """Take a queued session under a fresh token, or load it again under the token that holds it."""

    def begin(self, claim: Claim, write: Write) -> Stop | Veto | None:
        """Record that a step starts, unless a request to stop, a rule or its rate forbids it."""

    def finish(self, claim: Claim, write: Write) -> None:
        """Durably record what came of a step."""

    def suspend(self, claim: Claim, suspension: Suspension) -> bool:
        """Release the claim, if it is held. False, and still held, if a signal or decision came meanwhile."""

    def end(self, claim: Claim, ending: Ending) -> None:
        """End the session. A cancel that was requested first wins over completing.

        A restart that must wait for a person lets the session go as `paused` instead.
        """

    def heartbeat(self, claims: list[Claim]) -> list[Claim]:
        """Renew these leases, and return the claims that are no longer held."""

    def report_late(self, claim: Claim, late: Late) -> None:
        """Keep evidence from an attempt that outlived its timeout or its claim. Not fenced."""

    def show(self, claim: Claim, key: str, text: str) -> Stop | None:
        """Publish a running step's partial output, and learn of a cancel."""

    def emit(self, claim: Claim, event: Emitted) -> None:
        """Durably store an event for followers, unless its key is taken or it resets a step without text."""

    def recall(self, claim: Claim, subject: str) -> dict[str, str]:
        """The JSON of each fact that the session's team remembers of a subject, by name."""

    def remember(self, claim: Claim, change: Remembered) -> None:
        """Durably change a fact, unless the session has already made this step's change."""

    def put_files(self, claim: Claim, blobs: list[Blob]) -> None:
        """Durably store blobs of a workspace's files, ahead of the checkpoint that will name them."""

    def get_files(self, claim: Claim, names: list[str]) -> list[Blob]:
        """Those of these blobs of files that exist. Past 8 MiB the rest are left for another call."""

    def admit(self, claim: Claim, target: str) -> float:
        """Zero if `target` is up or this caller is its one probe; else the seconds to wait."""

    def mark(self, claim: Claim, target: str, up: bool) -> None:
        """Note that `target` answered, or that it is down."""
