"""Listing rows without loading their large columns. PostgreSQL knows a text's length without reading it."""

from collections.abc import Iterable
from typing import Any, TypeVar

from django.db.models import Func, IntegerField, Model, QuerySet, TextField

from sessions.privacy import heavy

LARGE = 20_000  # bytes, past which a list does not load a value
_IF_SMALL = f"CASE WHEN octet_length(%(expressions)s) <= {LARGE} THEN %(expressions)s END"
M = TypeVar("M", bound=Model)


def unless_large(rows: QuerySet[M], *columns: str) -> QuerySet[M]:
    """Pass what it finds through `filled`."""
    sizes = {f"size_of_{name}": _length(name) for name in columns}
    small = {f"small_{name}": Func(name, template=_IF_SMALL, output_field=TextField()) for name in columns}
    rows = rows.annotate(**sizes, **small)
    return rows.defer(*columns)


def filled(rows: Iterable[M]) -> list[M]:
    """With their small columns in place. A large one stays deferred."""
    rows = list(rows)
    for row in rows:
        for name in row.get_deferred_fields():
            if getattr(row, f"size_of_{name}", LARGE + 1) <= LARGE:
                setattr(row, name, getattr(row, f"small_{name}"))
    return rows


def size_of(row: Model, column: str) -> int:
    if column not in vars(row):
        if (size := getattr(row, f"size_of_{column}", None)) is None:
            size = _its(row).values_list(_length(column), flat=True).first() or 0
            setattr(row, f"size_of_{column}", size)
        return int(size)
    text = getattr(row, column) or ""
    return len(text) if text.isascii() or len(text) > LARGE else len(text.encode())


def stored(row: Model, column: str) -> Any:
    """A deferred column is fetched, but not kept on the row, so that a list holds one at a time."""
    if column in vars(row):
        return getattr(row, column)
    heavy.about_to_read(size_of(row, column))
    return _its(row).values_list(column, flat=True).first()


def _its(row: Model) -> QuerySet[Any]:
    return type(row)._default_manager.filter(pk=row.pk)


def _length(column: str) -> Func:
    return Func(column, template="coalesce(octet_length(%(expressions)s), 0)", output_field=IntegerField())
