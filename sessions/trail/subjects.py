"""What events are about: their sessions, calls and workers, of which they hold only ids and digests."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any
from uuid import UUID

from audit.chain import INSTALLATION
from audit.models import Event
from controlplane.contract.values import Corrupt, digest
from controlplane.contract.words import Kind, Reason
from sessions.models import Checkpoint, Pause, Session, Worker
from sessions.models.session import load_labels
from sessions.privacy.columns import filled, stored, unless_large
from sessions.privacy.pauses import call_of
from sessions.privacy.reader import Reader
from sessions.text.calls import Sentence, sentence

Facts = dict[str, Any]


def _uuid(text: Any) -> UUID | None:
    with suppress(ValueError):
        return UUID(str(text))
    return None


def session_of(event: Event, facts: Facts) -> UUID | None:
    """A replay or an export is in the installation's chain, and names its session."""
    return _uuid(facts.get("session")) if event.chain == INSTALLATION else event.chain


def _step(event: Event, facts: Facts) -> tuple[UUID, int] | None:
    position = facts.get("step")
    return (event.chain, position) if type(position) is int and 0 < position < 2**31 else None


class Subjects:
    """For any number of events, in a few queries. What retention has removed is simply not found."""

    def __init__(self, events: Sequence[tuple[Event, Facts]], known: dict[UUID, Reader]) -> None:
        self._events = events
        ids = {session_of(*one) for one in events} - {None}
        rows = load_labels(Session.objects.filter(id__in=ids).only("root", "workflow"))
        self.sessions = {row.id: row for row in rows}
        self.readers = Reader.of_each(row for row in rows if row.id not in known) | known

    @cached_property
    def _pauses(self) -> dict[UUID, Pause]:
        ids = {_uuid(facts["pause"]) for _, facts in self._events if "pause" in facts} - {None}
        rows = unless_large(Pause.objects.defer("details", "message", "value_schema"), "arguments", "value")
        return {row.id: row for row in filled(rows.filter(id__in=ids))}

    @cached_property
    def _effects(self) -> dict[tuple[UUID, int], Checkpoint]:
        telling = [one for one in self._events if not one[0].action.startswith("step.")]
        places = list({place for one in telling if (place := _step(*one))})
        rows = Checkpoint.objects.filter(kind=Kind.EFFECT, pk__in=places).defer("result", "attempts", "facts")
        return {row.pk: row for row in rows}

    @cached_property
    def _edited(self) -> dict[tuple[UUID, int | None], Any]:
        """When each effect was last approved with changes."""
        sessions = {row.session_id for row in self._effects.values() if row.approved}
        rows = Pause.objects.filter(session__in=sessions, choice="approve", value__isnull=False)
        found = rows.order_by("closed_at").values_list("session", "position", "closed_at")
        return {(session, position): at for session, position, at in found}

    @cached_property
    def _workers(self) -> dict[int, str]:
        ids = {facts["worker"] for _, facts in self._events if type(facts.get("worker")) is int}
        return dict(Worker.objects.filter(id__in=ids).values_list("id", "name"))

    def worker(self, identity: Any) -> str:
        return self._workers.get(identity, str(identity)) if type(identity) is int else str(identity)

    def labels(self, session: UUID | None) -> dict[str, str]:
        if session not in self.sessions or not session:
            return {}
        text = self.readers[session].text
        return {name: text(value) for name, value in self.sessions[session].labelled.items()}

    def is_effect(self, event: Event, facts: Facts) -> bool:
        return event.action.startswith("effect.") or _step(event, facts) in self._effects

    def call(self, event: Event, facts: Facts) -> Sentence | None:
        """As it stood at the event, masked. If a later edit has replaced that, it has no amount."""
        place = _step(event, facts)
        if "pause" in facts and (pause := self._pauses.get(_uuid(facts["pause"]) or INSTALLATION)):
            edit = facts.get("value") if pause.reason == Reason.APPROVAL else None
            if not pause.step:
                return None
            if edit and edit != digest(stored(pause, "value") or ""):
                return self._worded(event, pause.step)
            call = call_of(pause, reader := self.readers[event.chain].previewing())
            return self._worded(event, pause.step, reader.mask(call.sent if edit else call.asked))
        if place and event.action.startswith("effect.") and (effect := self._effects.get(place)):
            if effect.approved and event.at < self._edited.get(place, event.at):
                return self._worded(event, effect.name)
            arguments = None
            with suppress(Corrupt):
                arguments = self.readers[event.chain].previewing().value(effect.approved or effect.arguments)
            return self._worded(event, effect.name, arguments)
        return Sentence(str(facts["name"])) if place and "name" in facts else None

    def _worded(self, event: Event, name: str, arguments: Any = None) -> Sentence:
        return sentence(name, arguments, list(self.labels(event.chain).values()))
