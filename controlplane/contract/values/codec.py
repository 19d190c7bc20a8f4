"""Values to JSON text and back. What JSON lacks is written as {"$": tag, "v": …}.

Decoding builds only the built-in types listed here. A dataclass, model or enum comes back as a
`Record` or a plain value, and only the function's annotations turn it into a class again.
"""

import base64
import json
import math
import re
from collections.abc import Callable, Collection, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from functools import cached_property
from json.encoder import encode_basestring as quote
from pathlib import PurePath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from controlplane.contract.values.notes import Noted, Record, bare, noted, warn
from controlplane.contract.values.objects import (
    attributes_of,
    class_notes,
    fields_of,
    is_library_text,
    is_model,
)
from controlplane.contract.values.zones import in_zone, zone_note

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100
SHARED_LEAF_FROM = 512  # characters
SURROGATE = re.compile("[\ud800-\udfff]")
_COMPACT = json.JSONEncoder(separators=(",", ":"))
_NAMEABLE = (str, int, float, tuple, dict)
_ATTRIBUTE_LEVELS = 2  # objects that all refer to each other would otherwise take exponential time


class Detail(IntEnum):
    """How much is stored of a dataclass or a model."""

    FIELDS = 0
    CLASS = 1  # also its name, and which fields are unset
    ATTRIBUTES = 2


class Unstorable(ValueError):
    def __init__(self, why: str) -> None:
        super().__init__(why)
        self.why = why
        self.path = ""

    def under(self, part: str) -> "Unstorable":
        self.path = part + self.path
        return self

    def __str__(self) -> str:
        path = self.path if len(self.path) < 160 else self.path[:160] + "…"
        return f"{path or 'the value'} {self.why}"


def leaf_size(text: str) -> int:
    """What an encoded scalar counts towards `MAX_BYTES`."""
    return 1 + (len(text) if text.isascii() else len(text.encode()))


def _tag(name: str, text: str, notes: str = "") -> str:
    return f'{{"$":"{name}","v":{text}{notes}}}'


def _written(notes: Mapping[str, Any]) -> str:
    return f",{_COMPACT.encode(notes)[1:-1]}" if notes else ""


def _base64(data: bytes | bytearray) -> str:
    return f'"{base64.b64encode(data).decode()}"'


def _moment(value: datetime) -> str:
    if isinstance(value.tzinfo, ZoneInfo) and value.tzinfo.key:
        return _tag("zoned", json.dumps([value.isoformat(), value.tzinfo.key, value.fold]))
    return _clock("datetime", value)


def _clock(name: str, value: datetime | time) -> str:
    zone = zone_note(value)
    text = _tag(name, f'"{value.isoformat()}"', _written({"$zone": zone}) if zone else "")
    return _tag("fold", text) if value.fold else text


_SCALARS: dict[type, Callable[[Any], str]] = {
    type(None): lambda value: "null",
    bool: lambda value: "true" if value else "false",
    # Python refuses to parse very long decimal integers.
    int: lambda value: repr(value) if value.bit_length() < 2000 else _tag("int", f'"{value:x}"'),
    float: lambda value: repr(value) if math.isfinite(value) else _tag("float", f'"{value}"'),
    bytes: lambda value: _tag("bytes", _base64(value)),
    bytearray: lambda value: _tag("bytearray", _base64(value)),
    Decimal: lambda value: _tag("decimal", f'"{value}"'),
    UUID: lambda value: _tag("uuid", f'"{value}"'),
    datetime: _moment,
    date: lambda value: _tag("date", f'"{value}"'),
    time: lambda value: _clock("time", value),
    timedelta: lambda value: _tag("timedelta", f"[{value.days},{value.seconds},{value.microseconds}]"),
}

_READERS: dict[str, Callable[[Any], Any]] = {
    "int": lambda text: int(text, 16),
    "float": float,
    "text": lambda text: base64.b64decode(text).decode("utf-8", "surrogatepass"),
    "bytes": base64.b64decode,
    "bytearray": lambda text: bytearray(base64.b64decode(text)),
    "decimal": Decimal,
    "uuid": UUID,
    "datetime": datetime.fromisoformat,
    "zoned": lambda v: datetime.fromisoformat(v[0]).replace(tzinfo=ZoneInfo(v[1]), fold=v[2]),
    "fold": lambda value: value.replace(fold=1),
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": lambda parts: timedelta(*parts),
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "record": Record,
}


class Encoder:
    """Encodes one value, within the limits of size and depth."""

    _level = 0  # how many attributes deep its value lies
    _inner: "_AttributeEncoder | None" = None

    def __init__(self, detail: Detail = Detail.ATTRIBUTES) -> None:
        self.detail = detail
        self.size = 0
        self.needs_annotation = False  # met a class that decoding alone will not bring back
        self._records: list[int] = []  # the ids of those that it is inside
        self._in_key = 0

    def encode(self, value: Any, depth: int = 0) -> str:
        kind = type(value)
        if kind is str:
            return self._leaf(value, self._string)
        if scalar := _SCALARS.get(kind):
            return self._leaf(value, scalar)
        if depth >= MAX_DEPTH:
            raise Unstorable(f"is nested deeper than {MAX_DEPTH} levels, or contains itself")
        self.spend(2)
        if kind is dict:
            return self.share(self._dict(value, depth))
        if kind is list:
            return self.sequence(value, depth)
        if kind is tuple:
            return _tag("tuple", self.sequence(value, depth))
        if kind is set or kind is frozenset:
            items = sorted(self._key(item, depth) for item in value)
            return self.share(_tag(kind.__name__, f"[{','.join(items)}]"))
        return self._instance(value, depth)

    def share(self, text: str) -> str:
        """Where a subclass moves a large part out of line."""
        return text

    def sequence(self, value: Any, depth: int) -> str:
        return f"[{','.join(self.item(item, index, depth) for index, item in enumerate(value))}]"

    def item(self, item: Any, key: Any, depth: int) -> str:
        try:
            return self.encode(item, depth + 1)
        except Unstorable as error:
            raise error.under(f"[{key!r:.60}]") from None

    def spend(self, size: int) -> None:
        self.size += size
        if self.size > MAX_BYTES:
            raise Unstorable("goes over the limit of 16 MiB in all; store it elsewhere and pass a reference")

    def _leaf(self, value: Any, write: Callable[[Any], str]) -> str:
        text = write(value)
        self.spend(leaf_size(text))
        return text if len(text) < SHARED_LEAF_FROM else self.share_leaf(text)

    def share_leaf(self, text: str) -> str:
        return text

    @staticmethod
    def _string(value: str) -> str:
        if value.isascii() or not SURROGATE.search(value):
            text: str = quote(value)
            return text
        # JSON's own escapes would join two halves that happen to be neighbours.
        return _tag("text", _base64(value.encode("utf-8", "surrogatepass")))

    def _dict(self, value: dict[Any, Any], depth: int) -> str:
        if "$" not in value and all(type(key) is str and key.isprintable() for key in value):
            self.spend(sum(map(len, value)) + 3 * len(value))
            members = [f"{quote(key)}:{self.item(item, key, depth)}" for key, item in value.items()]
            return f"{{{','.join(members)}}}"
        return _tag("dict", self._pairs(value, depth))

    def _pairs(self, value: dict[Any, Any], depth: int) -> str:
        pairs = [f"[{self._key(key, depth)},{self.item(item, key, depth)}]" for key, item in value.items()]
        return f"[{','.join(pairs)}]"

    def _key(self, key: Any, depth: int) -> str:
        self._in_key += 1
        text = self.item(key, key, depth)
        self._in_key -= 1
        return text

    def _instance(self, value: Any, depth: int) -> str:
        self.needs_annotation = True
        if isinstance(value, Noted) and not isinstance(value, Record):
            return self._with_notes(bare(value), value.notes, depth)
        if (simple := _simplified(value)) is not value:
            return self.encode(simple, depth)
        fields = value if isinstance(value, Record) else fields_of(value)
        if fields is None:
            if is_library_text(value):
                return self.encode(_as_text(value), depth)
            if self._records and (text := _pydantic_text(value)) is not None:
                return self.encode(text, depth)
            raise Unstorable(f"is a {type(value).__qualname__}, which cannot be stored")
        if self._in_key:
            raise Unstorable(f"is a {type(value).__qualname__} in a set or a key, which cannot be stored")
        self._records.append(id(value))
        try:
            return self.share(_tag("record", self._dict(fields, depth), self._notes(value, fields, depth)))
        finally:
            self._records.pop()

    def _with_notes(self, value: Any, notes: Mapping[str, Any], depth: int) -> str:
        """Only a tag can have notes, so the value gets the tag that reads back as itself."""
        kind = type(value)
        if kind is dict or kind is tuple:
            name, text = kind.__name__, (self._pairs if kind is dict else self.sequence)(value, depth)
        elif kind is str:
            name, text = "text", _base64(value.encode("utf-8", "surrogatepass"))
        elif kind is int or kind is float:
            name, text = kind.__name__, f'"{value:x}"' if kind is int else f'"{value}"'
        else:
            return self.encode(value, depth)
        self.spend(0 if kind in (dict, tuple) else len(text))
        return _tag(name, text, _written(notes))

    def _notes(self, value: Any, fields: dict[str, Any], depth: int) -> str:
        if isinstance(value, Record):
            notes = dict(value.notes) if self.detail else {}
            attributes = notes.pop("$attributes", {})
        else:
            notes = dict(class_notes(value)) if self.detail else {}
            attributes = attributes_of(value, fields) if self.detail == Detail.ATTRIBUTES else {}
            if is_model(value):
                if self.detail and (unset := [n for n in fields if n not in value.__pydantic_fields_set__]):
                    notes["$unset"] = unset
                if cached := [n for n in vars(value) if n not in fields and not n.startswith("_")]:
                    notes["$cached"] = cached
        if attributes and self.detail == Detail.ATTRIBUTES:
            self._inner = self._inner or _AttributeEncoder(self)
            return _written(notes) + self._inner.note(type(value), attributes, depth)
        return _written(notes)


class _NamingEncoder(Encoder):
    """Also notes the class of the parts with these ids, which are stored as built-in values."""

    def __init__(self, parts: Collection[int]) -> None:
        super().__init__()
        self._parts = parts

    def encode(self, value: Any, depth: int = 0) -> str:
        if id(value) in self._parts and depth < MAX_DEPTH:
            value = _as_text(value)
            if type(simple := _simplified(value)) in _NAMEABLE:
                return self._with_notes(simple, class_notes(value), depth)
        return super().encode(value, depth)


class _AttributeEncoder(Encoder):
    """Leaves out what cannot be stored, such as a client, and has a size limit of its own."""

    def __init__(self, outer: Encoder) -> None:
        super().__init__()
        self._level, self._records = outer._level + 1, outer._records

    def note(self, owner: type, attributes: dict[str, Any], depth: int) -> str:
        members = []
        for name, item in attributes.items():
            size, self._in_key = self.size, 0
            try:
                if self._level > _ATTRIBUTE_LEVELS or not name.isidentifier():
                    raise Unstorable("is out of reach")
                members.append(f"{quote(name)}:{self.encode(item, depth + 1)}")
            except (Unstorable, AttributeError):
                self.size = size
                if not isinstance(getattr(owner, name, None), cached_property):
                    warn(f"The attribute {name} of {owner.__qualname__} cannot be stored, and is left out.")
        return f',"$attributes":{{{",".join(members)}}}' if members else ""

    def _instance(self, value: Any, depth: int) -> str:
        """Nothing checks an attribute's classes when it is stored, so each is noted for the reader."""
        simple = _pydantic_text(value) or _simplified(value)
        if simple is value and id(value) not in self._records:
            return super()._instance(value, depth)
        if type(simple) not in _NAMEABLE:
            raise Unstorable("contains itself, or would lose its class")
        return self._with_notes(simple, class_notes(value), depth)


def _simplified(value: Any) -> Any:
    """What is stored for an enum, a path or a named tuple. Anything else as it is."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, PurePath):
        return str(value)
    return tuple(value) if isinstance(value, tuple) and hasattr(value, "_fields") else value


def _as_text(value: Any) -> Any:
    return str.__str__(value) if is_library_text(value) else value  # `str()` gives a SafeString back as it is


def flat(value: Any) -> str | None:
    """What `Encoder` would write, far sooner, for short text, an integer or a small dict of them."""
    kind = type(value)
    if kind is str:
        return quote(value) if len(value) < 200 and value.isprintable() else None
    if kind is int:
        return str(value) if -(2**63) < value < 2**63 else None
    if kind is not dict or len(value) > 16:
        return None
    members = []
    for key, item in value.items():
        kind = type(item)
        if type(key) is not str or not key.isidentifier():
            return None
        if kind is str and len(item) < 200 and item.isprintable():
            members.append(f'"{key}":{quote(item)}')
        elif kind is int and -(2**63) < item < 2**63:
            members.append(f'"{key}":{item}')
        else:
            return None
    return f"{{{','.join(members)}}}"


def _pydantic_text(value: Any) -> str | None:
    """The text of a URL or an address, which a model's field turns back into its class."""
    textual = ("pydantic.networks", "ipaddress")
    return str(value) if type(value).__module__ in textual else None


def untag(members: dict[str, Any]) -> Any:
    if "$" not in members:
        return members
    value = _READERS[members["$"]](members["v"])
    if len(members) == 2:
        return value
    return in_zone(value, *members["$zone"]) if "$zone" in members else noted(value, members)


def dumps(value: Any, name: str = "", *, naming: Collection[int] = ()) -> str:
    """Self-contained text for `value`. `name` begins the path in an `Unstorable` error.

    `naming` holds the ids of enums, paths, named tuples and plain values whose class is to be noted.
    """
    try:
        return (_NamingEncoder(naming) if naming else Encoder()).encode(value)
    except Unstorable as error:
        raise error.under(name) from None


def loads(text: str | None) -> Any:
    return None if text is None else _DECODER.decode(text)


_DECODER = json.JSONDecoder(object_hook=untag)
