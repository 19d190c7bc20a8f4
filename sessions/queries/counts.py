"""Counts that every page asks for. Django takes longer to build such a query than PostgreSQL to run it."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar

from django.db import connection
from django.db.models import Model, QuerySet

from sessions.actors import Actor

MOST_COUNTED = 1000  # just past what a badge can show
M = TypeVar("M", bound=Model)
Rows = Callable[..., QuerySet[Any, Any]]


def count(rows: Rows, actor: Actor, *terms: Hashable) -> int:
    """Of `rows(actor, *terms)`, up to `MOST_COUNTED`.

    Its SQL is kept, never its answer. So `rows` must depend on its arguments alone: no clock, no query.
    """
    with connection.cursor() as cursor:
        [(found,)] = cursor.execute(*_statement(rows, actor, *terms)).fetchall()
    return int(found)


def rarely(rows: Callable[[Actor], QuerySet[M]], actor: Actor) -> list[M]:
    """`rows(actor)`, for a query that seldom finds any. It is held to what `count` asks."""
    return list(rows(actor)) if count(rows, actor) else []


@lru_cache(2048)
def _statement(rows: Rows, actor: Actor, *terms: Hashable) -> tuple[str, tuple[Any, ...]]:
    query, values = rows(actor, *terms)[:MOST_COUNTED].query.get_compiler(connection=connection).as_sql()
    return f"SELECT count(*) FROM ({query}) AS few", tuple(values)
