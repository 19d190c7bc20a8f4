"""Whether the direct connection really is one."""

import secrets

import psycopg
from django.conf import settings
from django.db import connection

from controlplane.config import InstallationError

CURE = "Set CONTROLPLANE_DIRECT_DATABASE_URL to the same database, past any transaction pooler."


def notifications_arrive() -> bool:
    """Send one through the ordinary connection and listen on the direct one, as live pages do."""
    channel = f"controlplane_probe_{secrets.token_hex(8)}"
    with psycopg.connect(settings.DIRECT_DATABASE, autocommit=True) as listener:
        listener.execute(f"LISTEN {channel}")
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_notify(%s, '')", [channel])
        return bool(list(listener.notifies(timeout=3, stop_after=1)))


def require_direct() -> None:
    """Behind a transaction pooler, a worker's lock would outlive it and no wake-up would reach it."""
    with psycopg.connect(settings.DIRECT_DATABASE) as direct:
        # A pooler makes up the process id that it gives its clients.
        proxied = direct.execute("SELECT pg_backend_pid()").fetchone() != (direct.info.backend_pid,)
    if proxied and not notifications_arrive():
        raise InstallationError(f"The database is behind a pooler that passes on no notifications. {CURE}")
