"""Values to JSON text and back. What JSON lacks is written as {"$": tag, "v": …}.

Decoding builds only the built-in types listed here. A dataclass, model or enum comes back as a
`Record` or a plain value, and only the function's annotations turn it into a class again.
"""

import base64
import dataclasses
import json
import math
import re
import sys
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from json.encoder import encode_basestring as quote
from pathlib import PurePath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100
SURROGATE = re.compile("[\ud800-\udfff]")


class Record(dict[str, Any]):
    """The fields of a dataclass or a pydantic model, without its class."""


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


def fields_of(value: Any) -> dict[str, Any] | None:
    """The fields of a dataclass or a pydantic model; None for anything else."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if (pydantic := sys.modules.get("pydantic")) and isinstance(value, pydantic.BaseModel):
        return dict(value)
    return None


def _tag(name: str, text: str) -> str:
    return f'{{"$":"{name}","v":{text}}}'


def _base64(data: bytes | bytearray) -> str:
    return f'"{base64.b64encode(data).decode()}"'


def _moment(value: datetime) -> str:
    if isinstance(value.tzinfo, ZoneInfo) and value.tzinfo.key:
        return _tag("zoned", json.dumps([value.isoformat(), value.tzinfo.key, value.fold]))
    return _clock("datetime", value)


def _clock(name: str, value: datetime | time) -> str:
    text = _tag(name, f'"{value.isoformat()}"')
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

    def __init__(self) -> None:
        self.size = 0
        self.needs_annotation = False  # met a class that decoding alone will not bring back
        self._in_record = 0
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
            raise Unstorable(
                "takes the value over the limit of 16 MiB; store it elsewhere and pass a reference"
            )

    def _leaf(self, value: Any, write: Callable[[Any], str]) -> str:
        text = write(value)
        self.spend(1 + (len(text) if text.isascii() else len(text.encode())))
        return text if len(text) < 512 else self.share_leaf(text)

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
        pairs = [f"[{self._key(key, depth)},{self.item(item, key, depth)}]" for key, item in value.items()]
        return _tag("dict", f"[{','.join(pairs)}]")

    def _key(self, key: Any, depth: int) -> str:
        self._in_key += 1
        text = self.item(key, key, depth)
        self._in_key -= 1
        return text

    def _instance(self, value: Any, depth: int) -> str:
        self.needs_annotation = True
        if isinstance(value, Enum):
            return self.encode(value.value, depth)
        if isinstance(value, PurePath):
            return self.encode(str(value), depth)
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return self.encode(tuple(value), depth)
        fields = value if isinstance(value, Record) else fields_of(value)
        if fields is None:
            if self._in_record and (text := _pydantic_text(value)) is not None:
                return self.encode(text, depth)
            raise Unstorable(f"is a {type(value).__qualname__}, which cannot be stored")
        if self._in_key:
            raise Unstorable(f"is a {type(value).__qualname__} in a set or a key, which cannot be stored")
        self._in_record += 1
        text = self._dict(fields, depth)
        self._in_record -= 1
        return self.share(_tag("record", text))


def flat(value: Any) -> str | None:
    """What `Encoder` would write, far sooner, for a small dict of short text and integers. Else None."""
    if type(value) is not dict or len(value) > 16:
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
    return _READERS[members["$"]](members["v"])


def dumps(value: Any, name: str = "") -> str:
    """Self-contained text for `value`. `name` begins the path in an `Unstorable` error."""
    try:
        return Encoder().encode(value)
    except Unstorable as error:
        raise error.under(name) from None


def loads(text: str | None) -> Any:
    return None if text is None else _DECODER.decode(text)


_DECODER = json.JSONDecoder(object_hook=untag)
