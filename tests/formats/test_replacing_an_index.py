"""The migration that replaces the checkpoints' index of keys lets writes pass, and survives a kill."""

import importlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import psycopg
import pytest
from django.conf import settings
from django.db import connection

from tests.support.waiting import wait_until

migration = importlib.import_module("sessions.migrations.0024_checkpoint_keys")
EDITOR = SimpleNamespace(connection=connection, execute=lambda sql: connection.cursor().execute(sql))
INDEXES = """
    SELECT indexrelid::regclass::text, indisvalid FROM pg_index
    WHERE indexrelid IN (to_regclass('checkpoint_keys'), to_regclass('checkpoint_identity'))
"""


def replace():
    try:
        migration.replace(None, EDITOR)
    finally:
        connection.close()


def rows(sql):
    return connection.cursor().execute(sql).fetchall()


@pytest.fixture
def connect(transactional_db):
    migration.restore(None, EDITOR)
    name = connection.settings_dict["NAME"]
    with ExitStack() as stack:
        yield lambda **more: stack.enter_context(
            psycopg.connect(settings.DIRECT_DATABASE, dbname=name, **more)
        )
    replace()


def test_a_reader_that_began_after_the_build_holds_up_no_write(connect):
    connect(autocommit=True).execute(migration.BUILD)
    reader, writer = connect(), connect(autocommit=True)
    reader.execute(f"SELECT FROM {migration.TABLE}")
    writer.execute("SET lock_timeout = '20s'")
    with ThreadPoolExecutor(1) as pool:
        migrating = pool.submit(replace)
        try:
            asking = "SELECT 1 FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND NOT granted"
            wait_until(lambda: rows(asking), "the migration to ask for the table")
            writer.execute(f"DELETE FROM {migration.TABLE}")
        finally:
            reader.rollback()
        migrating.result()
    assert rows(INDEXES) == [("checkpoint_keys", True)]


@pytest.mark.parametrize("fails", [False, True])
def test_it_waits_for_a_build_that_was_left_behind(connect, monkeypatch, fails):
    writer, orphan, naps = connect(), connect(autocommit=True), []
    sleep = migration.time.sleep
    monkeypatch.setattr(migration, "time", SimpleNamespace(sleep=lambda s: naps.append(sleep(s))))
    writer.execute(f"DELETE FROM {migration.TABLE}")  # the build waits for this
    with ThreadPoolExecutor(2) as pool:
        building = pool.submit(orphan.execute, migration.BUILD)
        try:
            wait_until(lambda: ("checkpoint_keys", False) in rows(INDEXES), "the build")
            migrating = pool.submit(replace)
            wait_until(lambda: naps, "the migration to wait")
            if fails:
                orphan.cancel()
                assert building.exception()
        finally:
            writer.rollback()
        migrating.result()
    assert rows(INDEXES) == [("checkpoint_keys", True)]
    built = rows("SELECT 'checkpoint_keys'::regclass::oid")
    replace()
    assert rows("SELECT 'checkpoint_keys'::regclass::oid") == built
