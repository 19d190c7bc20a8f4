"""Replaces an index while older workers go on writing, and can be run again after a kill at any point."""

import time
from typing import Any

from django.db import OperationalError, migrations, models, transaction
from psycopg.errors import LockNotAvailable

TABLE = "agent_sessions_checkpoint"
BUILDING = f"""
    SELECT 1 FROM pg_stat_progress_create_index
    WHERE datname = current_database() AND relid = '{TABLE}'::regclass
"""
BUILT = "SELECT 1 FROM pg_index WHERE indexrelid = to_regclass('checkpoint_keys') AND indisvalid"
BUILD = f"CREATE UNIQUE INDEX CONCURRENTLY checkpoint_keys ON {TABLE} (session_id, key) WHERE key IS NOT NULL"


def replace(apps: Any, editor: Any) -> None:
    with editor.connection.cursor() as cursor:
        # The server goes on with a killed client's build. To wait for that inside a statement is a deadlock.
        while cursor.execute(BUILDING).fetchone():
            time.sleep(0.2)
        if not cursor.execute(BUILT).fetchone():
            cursor.execute("DROP INDEX CONCURRENTLY IF EXISTS checkpoint_keys")
            cursor.execute(BUILD)
        while not drop_old(cursor):
            time.sleep(2)


def drop_old(cursor: Any) -> bool:
    """It gives way to a long reader such as a backup, since all writes queue behind it."""
    try:
        with transaction.atomic(cursor.db.alias):
            cursor.execute("SET LOCAL lock_timeout = '200ms'")
            cursor.execute(f"ALTER TABLE {TABLE} DROP CONSTRAINT IF EXISTS checkpoint_identity")
    except OperationalError as error:
        if isinstance(error.__cause__, LockNotAvailable):
            return False
        raise
    return True


def restore(apps: Any, editor: Any) -> None:
    editor.execute(f"ALTER TABLE {TABLE} ADD CONSTRAINT checkpoint_identity UNIQUE (session_id, key)")
    editor.execute("DROP INDEX checkpoint_keys")


class Migration(migrations.Migration):
    atomic = False
    dependencies = [
        ("agent_sessions", "0023_turns"),
    ]
    operations = [
        migrations.SeparateDatabaseAndState(
            database_operations=[migrations.RunPython(replace, restore)],
            state_operations=[
                migrations.RemoveConstraint("checkpoint", "checkpoint_identity"),
                migrations.AddConstraint(
                    "checkpoint",
                    models.UniqueConstraint(
                        fields=("session", "key"),
                        condition=models.Q(key__isnull=False),
                        name="checkpoint_keys",
                    ),
                ),
            ],
        ),
    ]
