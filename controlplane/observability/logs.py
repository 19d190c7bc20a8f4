"""Log lines that name the session and the step in which they were written, also by a user's own code."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

place: ContextVar[dict[str, object] | None] = ContextVar("place", default=None)


@contextmanager
def within(**facts: object) -> Iterator[None]:
    token = place.set((place.get() or {}) | facts)
    try:
        yield
    finally:
        place.reset(token)


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        session = (place.get() or {}).get("session")
        source = f"{record.name} [{session}]" if session else record.name
        return f"{self.formatTime(record)} {record.levelname} {source}: {record.message}"


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "pid": record.process,
            **(place.get() or {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)
