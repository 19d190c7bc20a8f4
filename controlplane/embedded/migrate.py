"""Brings a database's tables up to date, however many processes ask at once."""

import time

import psycopg
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from controlplane.config import InstallationError


def pending() -> list[str]:
    """The migrations that the database lacks."""
    known = MigrationLoader(None).disk_migrations
    with psycopg.connect(settings.DIRECT_DATABASE) as direct:
        try:
            applied = set(direct.execute("SELECT app, name FROM django_migrations").fetchall())
        except psycopg.errors.UndefinedTable:
            applied = set()
    return sorted(f"{app}.{name}" for app, name in known if (app, name) not in applied)


def ensure_schema() -> list[str]:
    """Install whatever is missing, and return the migrations that this call applied."""
    from controlplane.worker import broker

    try:
        broker.install()
        return _migrate() if pending() else []
    except psycopg.errors.InsufficientPrivilege as error:
        raise InstallationError(
            f"Cannot create tables: {error.diag.message_primary}. Make this user the database's owner."
        ) from None


def _migrate() -> list[str]:
    with psycopg.connect(settings.DIRECT_DATABASE, autocommit=True) as lock:
        # Waiting inside a statement would hold a snapshot, which a concurrent index build waits for in turn.
        while lock.execute("SELECT pg_try_advisory_lock(hashtext('controlplane.migrate'))").fetchone() != (
            True,
        ):
            time.sleep(0.1)
        missing = pending()
        if missing:
            try:
                call_command("migrate", verbosity=0, skip_checks=True)
            finally:
                connection.close()
        return missing
