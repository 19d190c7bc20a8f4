"""A session as it stood at an earlier moment, folded from its audit chain."""

import json
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.db import connection
from django.db.models import Q

from controlplane.contract.errors import Conflict, Invalid
from controlplane.contract.values import digest, jsonable, loads
from controlplane.contract.words import COMMITTED, FINISHED, UNDO, Cause, Kind, Role, Status
from sessions.actors import Actor
from sessions.journal.writes import VERBS
from sessions.models import Checkpoint, Interruption, Session
from sessions.oversight.promises import PromiseState, promise_state_when
from sessions.privacy.calls import ListedCall
from sessions.privacy.reader import Reader
from sessions.queries.scope import find_session

_STATUSES = {verb: status for status, verb in VERBS.items()}
_FAILURES = ("session.interrupted", "session.failed", *(f"{kind}.raised" for kind in Kind))
_MOST_RESULTS = 20
_MOST_FAILURES = 100
_EPOCH = datetime.fromtimestamp(0, UTC)
# As one piece of JSON, which is read several times as fast as its rows.
_EVENTS = """
    SELECT string_agg(concat(
        '[', number, ',', (extract(epoch FROM at) * 1000000)::bigint, ',', to_json(action), ',', details, ']'
    ), ',' ORDER BY number)
    FROM audit_event WHERE chain = %s
"""


class Event(NamedTuple):
    """Far cheaper than a model, and a session may have 100,000."""

    number: int
    microseconds: int
    action: str
    facts: dict[str, Any]

    @property
    def at(self) -> datetime:
        return _EPOCH + timedelta(microseconds=self.microseconds)


@dataclass
class Failure:
    event: int  # its number in the session's audit chain
    at: datetime
    cause: str
    step: int | None = None  # the one that failed; None if it was the session as a whole


@dataclass
class Promise:
    step: int
    text: str
    state: PromiseState


@dataclass
class PastState:
    step: int  # the one asked about, or that failed, or the last that had begun
    event: int  # the last one of the session's audit chain that had happened
    at: datetime
    owner: str
    committed_effects: list[ListedCall] = field(default_factory=list)
    pending_effects: list[ListedCall] = field(default_factory=list)  # awaiting a decision, sent, or in doubt
    promises: list[Promise] = field(default_factory=list)
    open_pauses: list[str] = field(default_factory=list)  # their reasons
    results: list[ListedCall] = field(default_factory=list)  # the latest that the workflow had been given
    conversation: list[Any] = field(default_factory=list)  # its agent's memory at the last model call
    failures: list[Failure] = field(default_factory=list)  # of the whole session, each a moment to ask about
    error: str = ""  # what went wrong, if this moment is a failure
    ended: str = ""  # the state in which the session had ended, if it had
    dropped_effects: list[ListedCall] = field(default_factory=list)  # given up, or unsent at the end


def state_at(
    actor: Actor, session_id: UUID | str, *, step: int | None = None, event: int | None = None
) -> PastState:
    """Just after a step, or after an event. With neither: at the latest failure, or else now."""
    actor.require(Role.VIEWER)
    session = find_session(actor, session_id)
    if session.erased_at:
        raise Conflict("This session was erased, so its earlier states cannot be shown.")
    events = _events(session)
    interruptions = _interruptions(session, events)
    failures = [_failure(e, interruptions.get(e.number)) for e in events if e.action in _FAILURES]
    if step is not None and event is not None:
        raise Invalid("Give a step or an event, not both.")
    if step is not None:
        event = _event_after(session, events, step)
    elif event is None:
        event = failures[-1].event if failures else len(events)
    if not 1 <= event <= len(events):
        raise Invalid(f"There is no event {event}: the session has events 1 to {len(events)}.")
    past = _Past(session, events[:event])
    failure = next((one for one in failures if one.event == event), None)
    if failure and failure.step:  # a plain step's beginning is no event
        past.statuses.setdefault(failure.step, Status.RUNNING)
    step = step or (failure and failure.step) or max(past.statuses, default=0)
    found = past.state(step, failures[-_MOST_FAILURES:])
    if failure:
        found.error = _error(session, failure, interruptions.get(event))
    return found


def _interruptions(session: Session, events: list[Event]) -> dict[int, Interruption]:
    """By their events' numbers. Each one that belongs to an incident wrote one event."""
    numbers = [event.number for event in events if event.action == "session.interrupted"]
    rows = session.interruptions.filter(incident__isnull=False).select_related("pause").order_by("id")
    return dict(zip(numbers, rows, strict=False))


def _failure(event: Event, interruption: Interruption | None) -> Failure:
    cause = event.facts.get("cause") or f"{event.facts.get('name', 'session')} failed"
    step = interruption.position if interruption else event.facts.get("step")
    return Failure(event.number, event.at, cause, step or None)


def _error(session: Session, failure: Failure, interruption: Interruption | None) -> str:
    reader = Reader.of(session)
    step = session.checkpoints.filter(position=failure.step or 0).first()
    if interruption is None and step:
        raised = reader.json(step.result)
        return f"{raised.get('type')}: {raised.get('message')}" if isinstance(raised, dict) else str(raised)
    if interruption is None:  # the session failed: if a person gave up, over what?
        given_up = (
            session.pauses.filter(choice="fail", closed_at__lte=failure.at).order_by("closed_at").last()
        )
        over = given_up.message if given_up and given_up.message not in session.error else ""
        return reader.text(f"{over}\n{session.error}".strip())
    if interruption.pause:
        return reader.text(interruption.pause.message)
    tried = step.attempts if step and interruption.cause == Cause.RETRYING else []
    errors = [one["error"] for one in tried if one.get("error") and one["started"] <= failure.at.timestamp()]
    return reader.text(errors[-1] if errors else interruption.summary)


def _events(session: Session) -> list[Event]:
    with connection.cursor() as cursor:
        [(rows,)] = cursor.execute(_EVENTS, [session.id]).fetchall()
    return list(map(Event._make, json.loads(f"[{rows or ''}]")))


def _event_after(session: Session, events: list[Event], step: int) -> int:
    if not 1 <= step <= session.steps:
        raise Invalid(f"There is no step {step}: the session has {session.steps or 'no'} steps.")
    about = [e for e in events if "digest" in (facts := e.facts) and facts.get("step") == step]
    ends = (e for e in about if e.action.endswith((".finished", ".raised", ".copied")))
    return next((e.number for e in ends), len(events))  # an unfinished step stands as it does now


class _Past:
    def __init__(self, session: Session, events: list[Event]) -> None:
        self._session, self._last, self._reader = session, events[-1], Reader.of(session)
        self._now = dict(session.checkpoints.values_list("position", "status"))
        self.statuses: dict[int, Status] = {}
        self._sent_with: dict[int, str] = {}  # the digest of each effect's arguments
        self._pauses: dict[str, str] = {}
        self._owner, self._ended, self._rollback = "", "", False
        self._given_up: set[int] = set()
        for event in events:
            self._apply(event)

    def _apply(self, event: Event) -> None:
        facts, (subject, _, verb) = event.facts, event.action.partition(".")
        if "digest" in facts and (position := facts.get("step", 0)) in self._now:
            self._sent_with[position] = facts.get("arguments", "")
            if verb in _STATUSES:
                self.statuses[position] = _STATUSES[verb]
            elif verb == "copied":
                self.statuses[position] = Status(self._now[position])
        elif event.action == "pause.opened":
            self._pauses[facts["pause"]] = facts["reason"]
        elif subject == "session" and verb in ("started", "reassigned"):
            self._owner = facts["owner"]
        elif subject == "session" and verb in ("completed", "failed", "cancelled"):
            self._ended = verb
        elif event.action == "session.rollback_requested":
            self._rollback, self._ended = True, ""
        elif event.action == "pause.decided" and facts["choice"] == "fail":
            self._given_up.add(facts.get("step", 0))

    def state(self, step: int, failures: list[Failure]) -> PastState:
        found = PastState(step, self._last.number, self._last.at, self._owner, failures=failures)
        found.ended = self._ended
        closed = self._session.pauses.filter(closed_at__lte=found.at).values_list("id", flat=True)
        gone = set(map(str, closed))
        found.open_pauses = [reason for pause, reason in self._pauses.items() if pause not in gone]
        steps = self._session.checkpoints.order_by("position")
        notable = steps.filter(Q(kind=Kind.EFFECT) | Q(promise__isnull=False)).defer("attempts")
        begun = [one for one in notable if one.position in self.statuses]
        undone = {
            s.key.removeprefix(UNDO) for s in begun if s.key.startswith(UNDO) and self._is(s, COMMITTED)
        }
        stopped = {s.key for s in begun if s.position in self._given_up or self._is(s, (Status.RAISED,))}
        for one in begun:
            call = self._call(one, self._reader)
            if one.kind == Kind.EFFECT and self._is(one, COMMITTED):
                status = "undo_failed" if UNDO + one.key in stopped else call.status
                found.committed_effects.append(
                    replace(call, status="undone" if one.key in undone else status)
                )
            elif one.kind == Kind.EFFECT and self._is_dropped(one):
                status = "given_up" if one.position in self._given_up else "not_done"
                found.dropped_effects.append(replace(call, status=status))
            elif one.kind == Kind.EFFECT and not self._is(one, FINISHED):
                found.pending_effects.append(call)
            if call.promise:
                state = promise_state_when(one, call.status, rollback=self._rollback, ended=bool(self._ended))
                found.promises.append(Promise(one.position, call.promise, state))
        talking = Q(facts__has_key="conversation")
        plain = steps.exclude(talking | Q(kind__in=(Kind.EFFECT, Kind.TIMER))).values_list(
            "position", flat=True
        )
        given = [position for position in plain if self.statuses.get(position) in FINISHED]
        found.results = [
            self._call(one, self._reader) for one in steps.filter(position__in=given[-_MOST_RESULTS:])
        ]
        if talks := self.statuses.keys() & steps.filter(talking).values_list("position", flat=True):
            found.conversation = self._conversation(steps.get(position=max(talks)))
        return found

    def _is(self, step: Checkpoint, statuses: tuple[Status, ...]) -> bool:
        return self.statuses[step.position] in statuses

    def _is_dropped(self, step: Checkpoint) -> bool:
        """Whether it had not happened, and nothing was going to send it."""
        stopped = self._ended or (self._rollback and not step.key.startswith(UNDO))
        return self._is(step, (Status.PENDING,)) and bool(stopped or step.position in self._given_up)

    def _call(self, step: Checkpoint, reader: Reader) -> ListedCall:
        call = replace(reader.call(step), status=self.statuses[step.position])
        if not self._is(step, FINISHED):
            call.result = None
        if step.approved and self._sent_with.get(step.position) != digest(step.approved):  # edited since
            call.arguments = reader.json(step.arguments)
            asked = self._session.pauses.filter(position=step.position).order_by("opened_at").first()
            if asked and (promise := (loads(asked.details) or {}).get("promise")):
                call.promise = self._reader.text(promise)
        return call

    def _conversation(self, step: Checkpoint) -> list[Any]:
        reader = self._reader.in_full  # its latest messages come last
        call = self._call(step, reader)
        facts = reader.facts(step.attempts[-1].get("facts", {})) if step.attempts else {}
        if "messages" in facts and self._is(step, FINISHED):  # a framework's own step
            return list(jsonable(facts["messages"]))
        given = call.arguments.get("messages") if isinstance(call.arguments, dict) else None
        said = [call.result] if isinstance(call.result, dict) and "role" in call.result else []
        return [*given, *said] if isinstance(given, list) else []
