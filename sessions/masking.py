"""Hiding the fields that a workflow marks as sensitive, and their values wherever else they turn up."""

import json
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet

from sessions.models import Blob, Checkpoint, Pause, Session, Signal
from sessions.payloads import Payloads
from sessions.values import Corrupt, clean
from sessions.words import MASK as MASK

_SHORTEST = 4  # a shorter value would be found in any text, so it is masked only under its field's name
_Scalar = int | float | Decimal | UUID | date
_SCHEMAS = ("schema", "input_schema", "inputSchema", "parameters")
_UNSETTLED = 40  # characters at the end of a streamed reply


class Masker:
    """Masks the named fields at any depth, and scrubs the values that it has seen in them out of text."""

    def __init__(self, names: Iterable[str] = (), *seen: Any) -> None:
        self.names = frozenset(name.casefold() for name in names)
        self._secrets: set[str] = set()
        self.learn(seen)

    @classmethod
    def of(cls, session: Session) -> "Masker":
        """One that knows every sensitive value in a session. It makes no query if nothing is sensitive."""
        return cls.of_each([session])[session.id]

    @classmethod
    def of_each(cls, sessions: Sequence[Session]) -> dict[UUID, "Masker"]:
        """The same for the sessions of a list, in as many queries as one takes."""
        maskers = {session.id: cls(session.workflow.sensitive) for session in sessions}
        guarded = {session.id: session for session in sessions if maskers[session.id].names}
        payloads = {identity: Payloads(identity) for identity in guarded}
        for identity, text in _stored_texts(guarded):
            maskers[identity]._learn_stored(text, payloads[identity])
        return maskers

    def learn(self, value: Any, *, secret: bool = False) -> None:
        if not self.names:
            return
        if isinstance(value, dict):
            for key, item in value.items():
                self.learn(item, secret=secret or self.hides(key, value))
        elif isinstance(value, list | tuple | set | frozenset):
            for item in value:
                self.learn(item, secret=secret)
        elif secret and isinstance(value, str | _Scalar) and not isinstance(value, bool):
            text = str(value)
            if len(text) >= _SHORTEST and text != MASK and text not in self._secrets:
                # Also as an error message or a JSON document would spell it.
                self._secrets |= {text, clean(text), repr(text)[1:-1], json.dumps(text)[1:-1]}
                self.__dict__.pop("_pattern", None)

    def mask(self, value: Any) -> Any:
        """A copy of a decoded value, or of text, that is safe to show."""
        if not self.names:
            return value
        self.learn(value)
        return self._mask(value)

    def scrub(self, text: str) -> str:
        if not self.names or not text:
            return text
        text = self._quoted_field.sub(rf'\1"{MASK}"', text)
        return self._pattern.sub(MASK, text) if self._secrets else text

    def scrub_partial(self, text: str) -> str:
        """Text that is still being written. Its end is held back: a value is recognised only once whole."""
        return self.scrub(text)[:-_UNSETTLED] if self.names else text

    def mask_attempt(self, attempt: dict[str, Any], facts: dict[str, Any]) -> dict[str, Any]:
        """With these unpacked facts. Its own `number` and `code` may share a sensitive field's name."""
        error = {"error": self.scrub(attempt["error"])} if "error" in attempt else {}
        return {**attempt, **error, "facts": self.mask(facts)}

    def _mask(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.scrub(value)
        if isinstance(value, dict):
            return type(value)(
                (self._mask(key), MASK if self.hides(key, value) and item is not None else self._mask(item))
                for key, item in value.items()
            )
        if isinstance(value, list | tuple | set | frozenset):
            return type(value)(map(self._mask, value))
        return MASK if isinstance(value, _Scalar) and str(value) in self._secrets else value

    def hides(self, key: Any, members: dict[Any, Any]) -> bool:
        """Whether this one of `members` is a sensitive field."""
        named = isinstance(key, str) and key.casefold() in self.names
        return named and not (key == "name" and _is_about_a_tool(members))

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, sorted(self._secrets, key=len, reverse=True))))

    @cached_property
    def _quoted_field(self) -> re.Pattern[str]:
        """A named field of JSON or of a Python repr inside a string, such as a tool's result."""
        names = "|".join(map(re.escape, self.names))
        value = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|-?\d[\d.]*"""
        return re.compile(rf"""(["'](?:{names})["']\s*:\s*)(?:{value})""", re.IGNORECASE)

    def _learn_stored(self, text: str, payloads: Payloads) -> None:
        def note(members: dict[str, Any]) -> dict[str, Any]:
            for key, item in members["v"] if members.get("$") == "dict" else members.items():
                if self.hides(key, members):
                    self.learn(payloads.load(json.dumps(item)), secret=True)
            return members

        folded = text.casefold()
        if any(name in folded for name in self.names):
            with suppress(Corrupt, ValueError):
                json.loads(text, object_hook=note)


def _is_about_a_tool(members: dict[Any, Any]) -> bool:
    """A model's call or a tool's description, in any provider's format. Its `name` is no customer's."""
    is_call = "arguments" in members or "toolUseId" in members or members.get("type") == "tool_use"
    return is_call or ("description" in members and not members.keys().isdisjoint(_SCHEMAS))


def _stored_texts(sessions: dict[UUID, Session]) -> Iterator[tuple[UUID, str]]:
    """Each piece once, without following references, so that a long conversation is read in linear time."""
    if not sessions:
        return
    theirs = Q(session__in=list(sessions))
    rows: list[Sequence[Any]] = [(one.id, one.input, one.result) for one in sessions.values()]
    rows += Checkpoint.objects.filter(theirs).values_list("session", "arguments", "approved", "result")
    rows += Pause.objects.filter(theirs).values_list("session", "arguments", "details", "value")
    rows += Signal.objects.filter(theirs).values_list("session", "value")
    yield from ((identity, text) for identity, *texts in rows for text in texts if text)
    for identity, base, stored in Blob.objects.filter(theirs).values_list("session", "base", "data"):
        data = bytes(stored)
        with suppress(zlib.error, UnicodeDecodeError):
            text = (zlib.decompress(data[1:]) if data[:1] == b"z" else data[1:]).decode()
            yield identity, "[" + text.removeprefix(",") if base else text


def scrub(text: str, session: Session) -> str:
    """Free text about a session, such as a promise, an error or an alert, without its sensitive values."""
    return text and Masker.of(session).scrub(text)


def scrub_all(text: str, sessions: QuerySet[Session]) -> str:
    """The same for text about several sessions, such as a note on an incident."""
    if not text:
        return text
    guarded = sessions.exclude(workflow__sensitive=[]).select_related("workflow").iterator(200)
    together = Masker()
    while batch := list(islice(guarded, 200)):
        for masker in Masker.of_each(batch).values():
            together.names |= masker.names
            together._secrets.update(secret for secret in masker._secrets if secret in text)
    return together.scrub(text)


def scrub_recent(text: str, sessions: QuerySet[Session]) -> str:
    """The same for a note on a hold, which may concern any session and must not wait for them all."""
    recent = sessions.exclude(workflow__sensitive=[]).order_by("-ended_at", "-created_at")[:2000]
    return scrub_all(text, Session.objects.filter(id__in=recent.values("id")))
