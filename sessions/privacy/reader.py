"""The one way to read what a session stored. It masks, unless it is asked and allowed to reveal."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from functools import cache, cached_property
from typing import Any
from uuid import UUID

from django.db.models import Model, QuerySet

from audit.chain import INSTALLATION
from controlplane.contract.values import Corrupt, jsonable, packed_fact
from controlplane.contract.values.cuts import IN_A_LIST, Cut, cut, plainly
from controlplane.contract.words import Role
from sessions.actors import Actor
from sessions.models import Checkpoint, Session
from sessions.privacy.calls import ListedCall
from sessions.privacy.columns import LARGE, size_of, stored
from sessions.privacy.masking import Masker
from sessions.privacy.payloads import Payloads
from sessions.privacy.previews import Previews

_previewing = ContextVar("previewing", default=False)


@contextmanager
def previews() -> Iterator[None]:
    """Within it, `Reader.of` and `of_each` give readers that are `previewing`. Put no action in it."""
    before = _previewing.set(True)
    try:
        yield
    finally:
        _previewing.reset(before)


class Reader:
    """Making one costs no query: it finds out what is sensitive when it is first given something to read."""

    def __init__(self, session: UUID, masker: Callable[[], Masker]) -> None:
        self._session, self._payloads, self._find_masker = session, Payloads(session), cache(masker)
        self._previews: Previews | None = None
        self._by_room: dict[int, Previews] = {}

    @classmethod
    def of(cls, session: Session) -> "Reader":
        return cls(session.id, lambda: Masker.of(session))._as_asked()

    @classmethod
    def of_each(cls, sessions: Iterable[Session]) -> dict[UUID, "Reader"]:
        """For the sessions of a list, which are masked in as many queries as one is."""
        listed = list(sessions)
        maskers = cache(lambda: Masker.of_each(listed))

        def reader(identity: UUID) -> "Reader":
            return cls(identity, lambda: maskers()[identity])._as_asked()

        return {session.id: reader(session.id) for session in listed}

    @classmethod
    def for_text(cls, text: str, sessions: QuerySet[Session]) -> "Reader":
        """For the parts of this text alone, such as notes on incidents, which concern many sessions."""
        return cls(INSTALLATION, lambda: Masker.for_text(text, sessions))

    @classmethod
    def revealing(cls, actor: Actor, session: Session) -> "Reader":
        """One that masks nothing. The action that asks for it writes the audit event."""
        actor.require(Role.OPERATOR, team=session.team)
        return cls(session.id, Masker)

    def of_relative(self, session: UUID) -> "Reader":
        """For another session of the same family, which is masked alike."""
        return Reader(session, self._find_masker)._as_asked()

    def _as_asked(self) -> "Reader":
        return self.previewing() if _previewing.get() else self

    def previewing(self, room: int = IN_A_LIST) -> "Reader":
        """One that cuts large values and texts short, for pages. Never store or send what it gives."""
        other = copy(self)
        other._previews = self._by_room.setdefault(room, Previews(self._session, self._payloads, room))
        return other

    @property
    def in_full(self) -> "Reader":
        other = copy(self)
        other._previews = None
        return other

    @cached_property
    def _masker(self) -> Masker:
        return self._find_masker()

    @property
    def sensitive(self) -> frozenset[str]:
        """The names of the fields that it masks."""
        return self._masker.names

    def preload(self, texts: Iterable[str | None]) -> None:
        """Fetch the large parts of all these values in one query."""
        (self._previews or self._payloads).preload(texts)

    def value(self, text: str | None) -> Any:
        """A stored value, decoded. Raises `values.Corrupt` if a part is missing or altered."""
        return None if text is None else self.mask(self._load(text))

    def column(self, row: Model, name: str, *, place: str = "") -> Any:
        """The same for a column that may be deferred. If it never changes, give its `place` a name."""
        return self.mask(self.unmasked(row, name, place=place))

    def unmasked(self, row: Model, name: str, *, place: str = "") -> Any:
        """For code that puts values together before it masks them."""
        if self._previews and place and size_of(row, name) > LARGE:
            return self._previews.at(place, lambda: stored(row, name))
        return self._load(stored(row, name))

    def _load(self, text: str | None) -> Any:
        return self._previews.of(text) if self._previews and text else self._payloads.load(text)

    def json(self, text: str | None) -> Any:
        """The same as plain JSON. A corrupt value becomes a note that says so."""
        try:
            return (plainly if self._previews else jsonable)(self.value(text))
        except Corrupt as error:
            return f"({error})"

    def facts(self, packed: dict[str, Any]) -> dict[str, Any]:
        """An attempt's facts, with the large ones unpacked."""
        return dict(self.mask(self._facts(packed)))

    def _facts(self, packed: dict[str, Any]) -> dict[str, Any]:
        if not self._previews:
            return self._payloads.facts(packed)
        return {name: self._load(text) if (text := packed_fact(one)) else one for name, one in packed.items()}

    def attempt(self, attempt: dict[str, Any]) -> dict[str, Any]:
        return self._masker.mask_attempt(attempt, self._facts(attempt.get("facts", {})))

    def call(self, step: Checkpoint) -> ListedCall:
        arguments, result = self.json(step.approved or step.arguments), self.json(step.result)
        promise = step.promise and self.text(step.promise)
        return ListedCall(
            step.session_id, step.position, step.name, step.kind, step.status, arguments, result, promise
        )

    def text(self, text: str) -> str:
        """Free text, such as an error, a promise or a note."""
        if self._previews and isinstance(short := cut(text, self._previews.room), Cut):
            shown = self.mask(short)
            return f"{shown}… and {shown.left:,} more characters, not shown"
        return text and self._masker.scrub(text)

    def partial(self, text: str) -> str:
        """Text that is still being written."""
        return text and self._masker.scrub_partial(text)

    def pieces(self, pieces: list[str], *, whole: bool) -> list[str]:
        """The pieces of a streamed reply, from its first. Unless it is `whole`, its end is held back."""
        return self._masker.scrub_pieces(pieces, whole=whole) if self.sensitive else pieces

    def mask(self, decoded: Any) -> Any:
        return self._masker.mask(decoded)
