"""Decoded values as people and other programs read them."""

import base64
import math
import re
from datetime import date, time, timedelta
from enum import Enum
from typing import Any

from sessions.values.codec import dumps, fields_of

_UNFIT = re.compile("[\x00\ud800-\udfff]")


def clean(text: str) -> str:
    """`text` with what PostgreSQL and UTF-8 refuse (NUL, half a surrogate pair) spelled as an escape."""
    return _UNFIT.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def jsonable(value: Any, *, cleaned: bool = False) -> Any:
    """The nearest strict JSON. Unless `cleaned`, strings are untouched: dump them with `ensure_ascii`."""
    if isinstance(value, Enum):
        return jsonable(value.value, cleaned=cleaned)
    if isinstance(value, str):
        return clean(value) if cleaned else value
    if value is None or isinstance(value, int):
        return value if value is None or value.bit_length() < 14_000 else hex(value)
    if isinstance(value, float):
        return (
            value if math.isfinite(value) else {"nan": "NaN", "inf": "Infinity"}.get(str(value), "-Infinity")
        )
    if isinstance(value, dict):
        return {
            str(jsonable(k, cleaned=cleaned)): jsonable(item, cleaned=cleaned) for k, item in value.items()
        }
    if isinstance(value, list | tuple | set | frozenset):
        items = sorted(value, key=dumps) if isinstance(value, set | frozenset) else value
        return [jsonable(item, cleaned=cleaned) for item in items]
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    fields = fields_of(value)
    return jsonable(str(value) if fields is None else fields, cleaned=cleaned)


def same(first: Any, second: Any) -> bool:
    """Whether two decoded values are equal in type and content; the order of a dict's keys aside."""
    if type(first) is not type(second):
        return False
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(same(item, second[key]) for key, item in first.items())
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(same, first, second))
    return dumps(first) == dumps(second)
