"""An incident's report, in words."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from operator import itemgetter
from uuid import UUID

from django.utils import timezone

from controlplane.contract.words import UNRESOLVED, Status
from controlplane.reports.document import Cell, Document, ReviewNote, Table
from sessions.actors import Actor
from sessions.queries.dossier import Dossier, Effect
from sessions.text.wording import brief, duration, words
from sessions.trail.shown import AuditEvent

MOST_SESSIONS = 200
MOST_EVENTS = 500
TOLD_IN_FULL = 10
_OUTCOMES = {
    Status.PENDING: "Not sent",
    Status.RUNNING: "Being sent",
    Status.UNKNOWN: "In doubt",
    Status.UNVERIFIED: "Happened, unverified",
    Status.DONE: "Happened",
    Status.RAISED: "Refused",
}
_RECOVERIES = {
    "recovered": "{took}",
    "repaired": "{took}, in the fork {fork:.8}",
    "given_up": "Given up",
    "open": "Not yet",
}
_DOUBTS = {"lost": "Its worker was lost", "timeout": "It timed out", "error": "It raised an error"}


def incident_report(actor: Actor, incident_id: int | str) -> Document:
    return _Report(Dossier(actor, incident_id, MOST_SESSIONS)).document()


class _Report:
    def __init__(self, dossier: Dossier) -> None:
        self.dossier, self.incident, self.courses = dossier, dossier.incident, dossier.courses
        self.events, self.effects = dossier.own_events(), list(dossier.effects())
        self.caveats: list[str] = []

    def document(self) -> Document:
        incident, total = self.incident, len(self.courses)
        if total > MOST_SESSIONS:
            self.caveats.append(f"The tables cover the first {MOST_SESSIONS} of its {total:,} sessions.")
        notes = [
            ReviewNote(e.actor, e.at, e.details["note"]) for e in self.events if e.action == "incident.noted"
        ]
        promises: list[tuple[Cell, ...]] = [
            (session, text, words(state)) for session, text, state in self.dossier.promises()
        ]
        tables = [
            Table("Timeline", ("When", "Session", "Who", "What"), self._timeline(), "Nothing is on record."),
            Table(
                "Sessions",
                ("Session", "Workflow", "Owner", "Hit at step", "Recovered after", "Now"),
                list(self._sessions()),
                "None is left: they were pruned.",
            ),
            Table(
                "Effects",
                ("Session", "Step", "Arguments", "Outcome", "When"),
                list(self._effects()),
                "These sessions have no effects.",
            ),
            Table("Promises", ("Session", "Promise", "State"), promises, "None was made."),
            Table(
                "Doubts",
                ("Session", "Step", "Why", "How it was settled"),
                list(self._doubts()),
                "No effect was ever in doubt.",
            ),
            Table(
                "Decisions",
                ("When", "Session", "Who", "Question", "Choice", "Note"),
                sorted(self._decisions(), key=itemgetter(0)),
                "Nobody had to decide anything.",
            ),
        ]
        return Document(
            f"Incident {incident.id}: {incident.summary}", self._facts(), notes, tables, self.caveats
        )

    def _facts(self) -> list[tuple[str, Cell]]:
        count = Counter(course.outcome for course in self.courses.values())
        recovered = count["recovered"] + count["repaired"]
        sessions = f"{len(self.courses):,}, of which {recovered:,} recovered"
        sessions += f" ({count['repaired']:,} in a fork)" * bool(count["repaired"])
        sessions += f" and {count['given_up']:,} given up" * bool(count["given_up"])
        if count["open"]:
            recovery = f"Not yet: {count['open']:,} to go"
        elif recovered:
            recovery = self._since(max(course.over for course in self.courses.values() if course.over))
        else:
            recovery = "None recovered" if self.courses else "No data"
        unanswered = "Nobody has yet" if count["open"] else "No person was needed"
        return [
            ("Cause", words(self.incident.cause)),
            ("Began", self.dossier.began),
            ("Closed", self.incident.closed_at or "Still open"),
            ("Sessions", sessions),
            ("Time to acknowledge", self._since(self.dossier.first_response()) or unanswered),
            ("Time to recover", recovery),
            ("Report made", timezone.now()),
        ]

    def _since(self, moment: datetime | None) -> str:
        return duration(moment - self.dossier.began) if moment else ""

    def _timeline(self) -> list[tuple[Cell, ...]]:
        if len(self.dossier.members) > TOLD_IN_FULL:  # the rest would crowd out what people did
            self.caveats.append(
                f"Past the first {TOLD_IN_FULL} sessions, the timeline has only what people did."
            )
        found = self.dossier.sessions_events(in_full=TOLD_IN_FULL, limit=MOST_EVENTS + 1)
        if len(found) > MOST_EVENTS:
            self.caveats.append(
                f"The timeline has the sessions' first {MOST_EVENTS} events. The audit trail has all."
            )
        own = [event for event in self.events if event.action != "incident.noted"]
        told = sorted(found[:MOST_EVENTS] + own, key=lambda event: event.at)
        began = (self.dossier.began, None, "", f"Began: {self.incident.summary}")
        return [began, *((event.at, event.session, event.actor, event.summary) for event in told)]

    def _sessions(self) -> Iterator[tuple[Cell, ...]]:
        for session in self.dossier.members:
            course = self.courses[session.id]
            labels = "".join(f", {value}" for value in session.labelled.values())
            took = duration(course.over - course.onset) if course.over else ""
            yield (
                session.id,
                session.workflow_id + labels,
                session.owner.name,
                str(course.position),
                _RECOVERIES[course.outcome].format(took=took, fork=str(course.fork)),
                self._rolled_back(session.id) if session.rollback and session.ended else words(session.state),
            )

    def _rolled_back(self, session: UUID) -> str:
        left = self.dossier.not_undone(session)
        return f"Rollback left {left:,} effect{'s' * (left != 1)} not undone" if left else "Rolled back"

    def _effects(self) -> Iterator[tuple[Cell, ...]]:
        for effect in self.effects:
            yield (
                effect.session,
                _named(effect),
                brief(effect.arguments, 200),
                _outcome(effect),
                effect.ended_at,
            )

    def _doubts(self) -> Iterator[tuple[Cell, ...]]:
        for effect in self.effects:
            whys = [_DOUBTS[outcome] for outcome in effect.outcomes if outcome in _DOUBTS]
            if whys or effect.doubted:
                yield effect.session, _named(effect), (whys or [_DOUBTS["timeout"]])[0], _settled(effect)

    def _decisions(self) -> Iterator[tuple[Cell, ...]]:
        for event in self.dossier.interventions():
            yield (
                event.at,
                event.session,
                event.actor,
                "",
                _intervention(event),
                event.details.get("note", ""),
            )
        for decision in self.dossier.decisions():
            about = words(decision.reason) + (f": {decision.step}" if decision.step else "")
            choice = words(decision.choice) + (f" ({brief(decision.value)})" if decision.has_value else "")
            yield decision.at, decision.session, ", ".join(decision.by), about, choice, decision.note


def _named(effect: Effect) -> str:
    return f"{effect.name} (step {effect.position})"


def _outcome(effect: Effect) -> str:
    if effect.undone:
        return "Undone"
    if effect.undo_failed:
        return "Happened, and its undo failed"
    return "Failed" if effect.status == Status.PENDING and effect.outcomes else _OUTCOMES[effect.status]


def _intervention(event: AuditEvent) -> str:
    if event.action == "session.moved":
        return f"Moved to {event.details.get('model') or 'its own model'}"
    if event.action == "session.forked":
        return f"Forked from step {event.details['step']}"
    return "Cancelled" if event.action == "session.cancel_requested" else "Asked for a rollback"


def _settled(effect: Effect) -> str:
    if effect.status in UNRESOLVED:
        return "Not yet"
    if effect.choice in ("happened", "not_happened"):
        return f"{effect.decided_by} decided that it had {words(effect.choice).lower()}"
    if "found" in effect.facts:
        return "A look-up found that it had happened"
    if "cleared" in effect.facts:
        return "The target showed that it had not happened"
    if "idempotent" in effect.facts and len(effect.outcomes) > 1:
        return "It was sent again under the same key"
    return "Its answer came late"
