"""Names, lengths of time and stored values as plain text that a non-programmer can read."""

import re
from datetime import timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

from controlplane.contract.values import clean, jsonable
from controlplane.contract.values.cuts import Cut, left_of

# Controls that hide or reorder text could make a call read as another.
_DECEPTIVE = re.compile("[\x01-\x08\x0b\x0c\x0e-\x1f\x7f\u200b\u202a-\u202e\u2066-\u2069\ufeff]")
_IDENTIFIER = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")
_CENTS = re.compile(r"(^|_)cents$", re.IGNORECASE)
_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def visible(text: Any) -> str:
    return _DECEPTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", clean(str(text)))


def words(name: Any) -> str:
    """`order_id` as "Order id"."""
    text = str(name)
    return text.replace("_", " ").capitalize() if _IDENTIFIER.fullmatch(text) else visible(text)


def duration(length: float | timedelta | None) -> str:
    if length is None:
        return ""
    seconds = abs(length.total_seconds() if isinstance(length, timedelta) else length)
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 10:
        return f"{seconds:.1f}".removesuffix(".0") + " s"
    rest = round(seconds)
    parts: list[str] = []
    for unit, size in _UNITS:
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(parts[:2]).strip()


def _money(value: Any, name: Any) -> str:
    is_cents = type(value) is int and abs(value) < 10**15 and _CENTS.search(str(name))
    return f"{Decimal(value).scaleb(-2):,}" if is_cents else ""


def scalar(value: Any, name: Any = "") -> str:
    if value is None or isinstance(value, bool):
        return {None: "none", True: "yes", False: "no"}[value]
    if isinstance(value, timedelta):
        return ("-" if value < timedelta() else "") + duration(value)
    if isinstance(value, bytes | bytearray):
        return f"{len(value) + left_of(value):,} bytes"
    if money := _money(value, name):
        return f"{money} ({value} cents)"
    return visible(jsonable(value))


def label(name: Any, value: Any) -> str:
    """An amount in cents is shown as money, so its label drops the unit."""
    if _money(value, name):
        return words(_CENTS.sub("", name) or "amount")
    return words(name)


def brief(value: Any, limit: int = 120) -> str:
    """One line of plain text."""

    def line(item: Any, name: Any = "", depth: int = 0) -> str:
        if isinstance(item, dict) and depth < 2:
            pairs = islice(item.items(), 8)
            text = " · ".join(f"{label(k, v)}: {line(v, k, depth + 1)}" for k, v in pairs)
            return f"({text})" if depth else text
        if isinstance(item, dict | list | tuple | set | frozenset):
            count = len(item) + left_of(item)
            nested = depth and any(isinstance(part, dict) for part in islice(item, 3))
            if depth > 1 or nested or isinstance(item, Cut) or not 0 < count <= 3:
                return f"{count:,} item{'' if count == 1 else 's'}"
            return ", ".join(line(part, "", depth + 1) for part in item)
        if isinstance(item, str):
            return scalar(item[: limit + 1]) + "…" * isinstance(item, Cut)
        return _money(item, name) or scalar(item)

    text = " ".join(line(value).split())
    return text if len(text) <= limit else text[: limit - 1] + "…"
