"""What counts as a word. That is decided here and not by PostgreSQL, whose parser depends on its locale."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from django.db.models import BooleanField, F, Func, Q, Value

from controlplane.contract.errors import Invalid
from controlplane.contract.values import clean
from controlplane.contract.words import MASK

MOST_INDEXED = 1000
MOST_SOUGHT = 20
_LONGEST = 200
_LONGEST_TEXT = 10_000
_ASKING = re.compile(r"^\s*who\s+(approved|rejected|decided|edited)\s+(?=\w)", re.IGNORECASE)
_FILLER = re.compile(r"(?<!\S)(the|an?|for|of|to|on)\s+(?=\S)", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]+")


def words_in(text: str) -> list[str]:
    """Without letter case or accents: "#ORD-5123 Müller" has ord, 5123 and muller."""
    return [word[:_LONGEST] for word in _WORD.findall(_folded(text[:_LONGEST_TEXT]))]


def terms_of(value: Any, path: tuple[str, ...] = ()) -> Iterator[str]:
    """Of masked JSON: the words of its names and values, and each value whole under its name and its path."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from words_in(key)
            yield from terms_of(item, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from terms_of(item, path)
    elif path and value is not None and value != MASK:
        yield from (_pair(name, str(value)) for name in (path[-1], ".".join(path)))
        yield from islice(words_in(str(value)), MOST_INDEXED // 4)  # a long text must not crowd out the rest


def vector(terms: Iterable[str]) -> str:
    """As the text of a `tsvector`."""
    kept: dict[str, None] = {}
    for term in terms:
        kept[term] = None
        if len(kept) == MOST_INDEXED:
            break
    return " ".join(map(_quoted, kept))


def starting(search: str) -> Q:
    """For rows in which each word of `search` begins one of their `words`."""
    sought = dict.fromkeys(words_in(search))
    if not sought or len(sought) > MOST_SOUGHT:
        return Q(session_id__in=[])
    # The whole word adds no match, but PostgreSQL knows how common it is, and so picks the right plan.
    return _matching(" & ".join(f"({word} | {word}:*)" for word in map(_quoted, sought)))


def gist(search: str) -> str:
    """Without what only makes it a sentence. The last word may be the beginning of a name, so it stays."""
    return _FILLER.sub("", _ASKING.sub("", search[:_LONGEST_TEXT]))


def holding(argument: str) -> Q:
    """For calls that have this `name=value`."""
    name, sign, value = argument.partition("=")
    if not sign or not name.strip():
        raise Invalid(f"Give an argument as NAME=VALUE, such as order_id=ORD-5123, not {argument!r:.60}.")
    return _matching(_quoted(_pair(name, value)))


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    spelt_out = unicodedata.normalize("NFKD", text).upper().casefold()
    return "".join(letter for letter in spelt_out if not unicodedata.combining(letter))


def _pair(name: str, value: str) -> str:
    """It begins with a sign, so that no word is its beginning."""
    return clean(_folded(f"={name.strip()}={value.strip()[:_LONGEST]}"))[: 2 * _LONGEST]


def _quoted(term: str) -> str:
    return "'" + term.replace("\\", "\\\\").replace("'", "''") + "'"


def _matching(query: str) -> Q:
    template = "(%(expressions)s::tsquery)"
    return Q(
        Func(F("words"), Value(query), template=template, arg_joiner=" @@ ", output_field=BooleanField())
    )
