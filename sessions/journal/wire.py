"""The few connections that every step's statement goes through.

They call libpq directly: a cursor and a general pool would cost as much as the statement itself.
"""

import atexit
import queue
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import psycopg
from django.conf import settings
from django.db import connection
from psycopg import pq
from psycopg.errors import error_from_result

CONNECTIONS = 5

Parameters = Sequence[bytes | None]


@dataclass(frozen=True)
class Function:
    """A SQL function that answers with one text. Its parameters are text, but for those in `binary`."""

    name: bytes
    sql: bytes
    formats: list[int]

    @classmethod
    def named(cls, name: str, count: int, binary: Sequence[int] = ()) -> "Function":
        places = ",".join(f"${number + 1}" for number in range(count))
        formats = [int(number in binary) for number in range(count)]
        return cls(name.encode(), f"SELECT {name}({places})".encode(), formats)


class _Line:
    def __init__(self) -> None:
        options: dict[str, Any] = connection.get_connection_params()
        self.connection = psycopg.connect(**options, autocommit=True)
        self.prepared: set[bytes] = set()

    def call(self, function: Function, parameters: Parameters) -> bytes:
        link = self.connection.pgconn
        if settings.POOLED_DATABASE:  # a transaction pooler may not keep prepared statements
            return _answer(link.exec_params(function.sql, parameters, None, function.formats))
        if function.name not in self.prepared:
            _check(link.prepare(function.name, function.sql))
            self.prepared.add(function.name)
        return _answer(link.exec_prepared(function.name, parameters, function.formats))  # type: ignore[arg-type]


_idle: deque[_Line] = deque()  # the last one back goes out first, so that a lone session keeps one warm
_turns: queue.SimpleQueue[None] = queue.SimpleQueue()
for _ in range(CONNECTIONS):
    _turns.put(None)


def call(function: Function, parameters: Parameters) -> bytes:
    """Call a function that is safe to repeat, in a transaction of its own."""
    _turns.get()
    try:
        try:
            return _call_on(_idle.pop(), function, parameters)
        except (IndexError, psycopg.OperationalError):  # none is idle, or the server has dropped it
            pass
        return _call_on(_Line(), function, parameters)
    finally:
        _turns.put(None)


def call_in_transaction(function: Function, parameters: Parameters) -> bytes:
    """Call a function in Django's open transaction, which has already run a statement."""
    return _answer(connection.connection.pgconn.exec_params(function.sql, parameters, None, function.formats))


def _call_on(line: _Line, function: Function, parameters: Parameters) -> bytes:
    try:
        answer = line.call(function, parameters)
    except BaseException:
        line.connection.close()
        raise
    _idle.append(line)
    return answer


def _check(result: pq.abc.PGresult) -> None:
    if result.status == pq.ExecStatus.FATAL_ERROR:
        error = error_from_result(result)
        raise error if error.sqlstate else psycopg.OperationalError(str(error))


def _answer(result: pq.abc.PGresult) -> bytes:
    _check(result)
    return result.get_value(0, 0) or b""


@atexit.register
def close() -> None:
    while _idle:
        _idle.pop().connection.close()
