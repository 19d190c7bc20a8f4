"""/healthz and /readyz. They come before Django, as probes send no token and name the host by its address."""

import asyncio
from typing import Any

import psycopg
from django.db import connection

PATIENCE = 2


def _database_answers() -> bool:
    try:
        with connection.pool.connection(timeout=PATIENCE) as database:  # type: ignore[attr-defined]
            database.execute("SELECT 1 FROM django_migrations LIMIT 1")
    except psycopg.Error:
        return False
    return True


async def _is_ready() -> bool:
    connection.pool.open()  # type: ignore[attr-defined]
    try:
        return await asyncio.wait_for(asyncio.to_thread(_database_answers), PATIENCE + 1)
    except TimeoutError:
        return False


class Probes:
    def __init__(self, application: Any) -> None:
        self.application = application

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        path = scope["path"].rstrip("/")
        if path not in ("/healthz", "/readyz"):
            await self.application(scope, receive, send)
            return
        well = path == "/healthz" or await _is_ready()
        headers = [(b"content-type", b"text/plain"), (b"cache-control", b"no-store")]
        await send({"type": "http.response.start", "status": 200 if well else 503, "headers": headers})
        await send({"type": "http.response.body", "body": b"ok\n" if well else b"database unavailable\n"})
