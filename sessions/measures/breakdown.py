"""One query's totals: overall, over time, and by workflow, owner and cause."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

from sessions.measures.scope import Scope, fetch

T = TypeVar("T")
_GROUPS = ("bucket", "workflow", "owner", "cause")


@dataclass(frozen=True)
class Breakdown(Generic[T]):
    total: T
    over_time: dict[datetime, T]
    by_workflow: dict[str, T]
    by_owner: dict[str, T]
    by_cause: dict[str, T]


def break_down(
    scope: Scope, rows: str, time: str, totals: str, make: Callable[..., T], by: str | None
) -> Breakdown[T]:
    """`rows` is SQL that defines `named`; `totals` are its aggregates, named as `make` takes them.

    Each grouping sorts every row, so `by` asks for just one besides time, and leaves the others empty.
    """
    wanted = [name for name in _GROUPS if name == "bucket" or by in (None, name)]
    sql = f"""{rows}
        SELECT {", ".join(wanted)}, {totals}
        FROM named, LATERAL (SELECT date_trunc(%(unit)s, {time} + %(shift)s, 'UTC') - %(shift)s AS bucket) b
        GROUP BY GROUPING SETS ((), {", ".join(wanted)}) ORDER BY {", ".join(wanted)}"""
    groups: dict[str, dict[Any, T]] = {name: {} for name in ("total", *_GROUPS)}
    for row in fetch(sql, scope):
        keys = {name: key for name in wanted if (key := row.pop(name)) is not None}
        name, key = next(iter(keys.items()), ("total", None))
        groups[name][key] = make(**row)
    return Breakdown(groups["total"][None], *(groups[name] for name in _GROUPS))


def share(count: int, of: int) -> float | None:
    """An empty denominator is no data, never 100%."""
    return count / of if of else None


def percent(count: int, of: int) -> str:
    """Rounding never makes all or none out of nearly all or nearly none."""
    if not of:
        return "no data"
    tenths = round(1000 * count / of)
    if 0 < count < of:
        tenths = min(max(tenths, 1), 999)
    return f"{tenths / 10:g}%"
