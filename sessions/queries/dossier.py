"""All that an incident's report tells, with sensitive values masked."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Min, Q
from django.db.models.functions import Least

from audit.chain import INSTALLATION
from audit.models import Event
from controlplane.contract.words import COMMITTED, UNDO, Kind, Reason, Status
from sessions.actors import ENGINE, SYSTEM, Actor
from sessions.lifecycle.lineage import LEFT_ALONE, Identity, identity
from sessions.measures.courses import courses
from sessions.models import Checkpoint, Pause
from sessions.models.session import load_labels
from sessions.oversight.promises import promise_state
from sessions.privacy.columns import filled, unless_large
from sessions.privacy.reader import Reader
from sessions.queries.incidents import find_incident
from sessions.queries.scope import about_visible, visible_sessions
from sessions.queries.sessions import PAYLOADS
from sessions.trail.shown import AuditEvent, shown_each

_ROUTINE = ("session.claimed", "session.suspended", "session.started")
# What a person can do about an interruption without deciding a pause.
_MOVED = "session.moved"
_STEPPING_IN = (_MOVED, "session.forked", "session.cancel_requested", "session.rollback_requested")


@dataclass(frozen=True)
class Decision:
    session: UUID
    at: datetime | None
    by: list[str]  # the earlier approvers, and then the one who decided
    reason: str
    step: str
    choice: str
    has_value: bool
    value: Any
    note: str


@dataclass(frozen=True)
class Effect:
    session: UUID
    position: int
    name: str
    arguments: Any
    status: Status
    undone: bool
    undo_failed: bool
    ended_at: datetime | None
    outcomes: list[str]  # of its attempts
    facts: set[str]  # their names
    doubted: bool  # a person was asked whether it had happened
    decided_by: str
    choice: str


class Dossier:
    """It covers the first `most` sessions that were hit, and the forks that repaired them."""

    def __init__(self, actor: Actor, incident_id: int | str, most: int) -> None:
        self.incident = find_incident(actor, incident_id)
        self._hit = self.incident.interruptions.filter(about_visible(actor))
        self.courses = courses(self._hit)
        # One that is noticed late can have begun before the one that opened the incident.
        self.began = min([self.incident.opened_at, *(course.onset for course in self.courses.values())])
        covered = list(self.courses)[:most]
        wanted = [*covered, *filter(None, (self.courses[one].fork for one in covered))]
        rows = visible_sessions(actor).select_related("workflow", "owner")
        found = rows.defer(*PAYLOADS).in_bulk(wanted)
        self._sessions = {one: found[one] for one in wanted if one in found}
        self.members = [found[one] for one in covered if one in found]
        self._readers = Reader.of_each(load_labels(self._sessions.values()))
        place = {one: at for at, one in enumerate(self._sessions)}
        steps = Checkpoint.objects.filter(Q(kind=Kind.EFFECT) | Q(promise__isnull=False), session__in=place)
        self._held = sorted(steps, key=lambda step: (place[step.session_id], step.position))
        self._steps = _each_once(self._held)
        pauses = unless_large(Pause.objects.filter(session__in=place), "message", "arguments", "details")
        self._pauses = filled(pauses.order_by("closed_at", "opened_at"))
        self._undone, self._undo_failed = self._undos(actor)
        self._stepped_in = self._interventions()

    def _undos(self, actor: Actor) -> tuple[set[Identity], set[Identity]]:
        """The effects that were undone, by whichever relative, and those whose undo failed."""
        roots = {session.root for session in self._sessions.values()}
        related = Checkpoint.objects.filter(about_visible(actor), session__root__in=roots, kind=Kind.EFFECT)
        steps = list(related.filter(session__rollback=True).only("session", "key", "status", "facts"))
        made = {(step.session_id, UNDO + step.key): identity(step) for step in steps}
        given_up = Pause.objects.filter(session__root__in=roots, key__startswith=UNDO, choice="fail")
        done = {(step.session_id, step.key) for step in steps if step.status in COMMITTED}
        failed = {(step.session_id, step.key) for step in steps if step.status == Status.RAISED}
        failed.update(given_up.values_list("session", "key"))
        undone = {made[undo] for undo in done & made.keys()}
        return undone, {made[undo] for undo in failed & made.keys()} - undone

    def _interventions(self) -> list[Event]:
        """Those made while a session was held up. A move may follow a failover, which holds nothing up."""
        events = Event.objects.filter(chain__in=self.courses, action__in=_STEPPING_IN, at__gte=self.began)
        found = []
        for event in events.exclude(actor=ENGINE.name).order_by("at", "number"):
            course = self.courses[event.chain]
            end = self.incident.closed_at if event.action == _MOVED else course.over
            if course.onset <= event.at <= (end or event.at):
                found.append(event)
        return found

    def first_response(self) -> datetime | None:
        """When a person first said that they were on it, decided a pause, or stepped in."""
        answered = Least("pause__acknowledged_at", "pause__closed_at")
        found = self._hit.aggregate(
            acknowledged=Min("pause__acknowledged_at"),
            answered=Min(answered, filter=~Q(pause__decided_by="")),
        )
        return min(filter(None, [*found.values(), *(event.at for event in self._stepped_in)]), default=None)

    def interventions(self) -> list[AuditEvent]:
        return shown_each(event for event in self._stepped_in if event.chain in self._sessions)

    def not_undone(self, session: UUID) -> int:
        """How many effects its rollback had to undo, and has not."""
        return sum(
            (step.session_id, step.kind) == (session, Kind.EFFECT)
            and step.status in COMMITTED
            and not (step.key.startswith(UNDO) or step.facts.keys() & LEFT_ALONE)
            and identity(step) not in self._undone
            for step in self._held
        )

    def own_events(self) -> list[AuditEvent]:
        """What was done to the incident itself."""
        about = Event.objects.filter(chain=INSTALLATION, action__startswith="incident.")
        this = about.filter(details__regex=rf'"incident":{self.incident.id}\D')
        return shown_each(this.order_by("number"))

    def sessions_events(self, *, in_full: int, limit: int) -> list[AuditEvent]:
        """Since the incident began. Past the first `in_full` sessions, only what people did."""
        wanted = Q(action__regex=r"^(session|pause|effect)\.") & ~Q(action__in=_ROUTINE)
        events = Event.objects.filter(wanted, chain__in=self._sessions, at__gte=self.began)
        if others := [*self._sessions][in_full:]:
            events = events.exclude(chain__in=others, actor__in=(ENGINE.name, SYSTEM.name))
        return shown_each(events.order_by("at", "number")[:limit])

    def effects(self) -> Iterator[Effect]:
        asked = {(p.session_id, p.key): p for p in self._pauses if p.reason == Reason.IN_DOUBT}
        for step in self._steps:
            if step.kind == Kind.EFFECT:
                pause = asked.get((step.session_id, step.key))
                yield Effect(
                    session=step.session_id,
                    position=step.position,
                    name=step.name,
                    arguments=self._readers[step.session_id].json(step.approved or step.arguments),
                    status=Status(step.status),
                    undone=identity(step) in self._undone,
                    undo_failed=identity(step) in self._undo_failed,
                    ended_at=step.ended_at,
                    outcomes=[attempt.get("outcome", "") for attempt in step.attempts],
                    facts=set(step.facts),
                    doubted=pause is not None,
                    decided_by=pause.decided_by if pause else "",
                    choice=pause.choice if pause else "",
                )

    def promises(self) -> Iterator[tuple[UUID, str, str]]:
        """Each one's session, text and state."""
        for step in self._steps:
            if step.promise:
                session = self._sessions[step.session_id]
                state = "broken" if identity(step) in self._undone else promise_state(session, step)
                yield session.id, self._readers[session.id].text(step.promise), state

    def decisions(self) -> Iterator[Decision]:
        for pause in self._pauses:
            if pause.decided_by:
                reader = self._readers[pause.session_id]
                yield Decision(
                    session=pause.session_id,
                    at=pause.closed_at,
                    by=list(dict.fromkeys([*pause.approved_by, pause.decided_by])),
                    reason=pause.reason,
                    step=pause.step,
                    choice=pause.choice,
                    has_value=bool(pause.value),
                    value=reader.json(pause.value),
                    note=reader.text(pause.note),
                )


def _each_once(steps: list[Checkpoint]) -> list[Checkpoint]:
    """A fork holds copies of its origin's steps. The record of whichever made a call stands for all."""
    records: dict[Identity, Checkpoint] = {}
    for step in steps:
        if "done_in" not in step.facts or identity(step) not in records:
            records[identity(step)] = step
    return list(records.values())
