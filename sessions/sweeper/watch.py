"""Which duties have work, asked in one prepared statement, so that idling costs next to nothing."""

import logging
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import psycopg
from django.db.models import QuerySet

log = logging.getLogger(__name__)


class Watch:
    def __init__(self, link: psycopg.Connection[Any]) -> None:
        link.execute("SET lock_timeout = '200ms'")
        self._link = link
        self._conditions: dict[ModuleType, str] = {}

    def with_work(self, duties: Sequence[ModuleType]) -> list[ModuleType]:
        try:
            sql = f"SELECT {', '.join(map(self._condition, duties))}"
            found = self._link.execute(sql.encode(), prepare=True).fetchone() or ()
        except psycopg.Error as error:  # one duty's bad query or locked table must not stop the others
            if self._link.closed:
                raise
            log.debug("The sweeper could not tell which duties have work: %s", error)
            return list(duties)
        return [duty for duty, has_work in zip(duties, found, strict=True) if has_work]

    def _condition(self, duty: ModuleType) -> str:
        if duty not in self._conditions:
            queries = [f"EXISTS ({self._sql(query)})" for query in getattr(duty, "WHEN", ())]
            self._conditions[duty] = " OR ".join(queries) or "true"
        return self._conditions[duty]

    def _sql(self, query: str | QuerySet[Any]) -> str:
        if isinstance(query, str):
            return query
        return psycopg.ClientCursor(self._link).mogrify(*query.values("pk").query.sql_with_params())
