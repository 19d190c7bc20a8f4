"""Backups, as archives of PostgreSQL's own pg_dump."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

import psycopg

from controlplane import config
from controlplane.config import InstallationError
from controlplane.embedded import binaries

# Written by pg_restore 17 and later, and unknown to the older servers that an installation may move to.
NEW_SETTING = b"SET transaction_timeout = 0;\n"


def back_up(target: Path) -> None:
    """One consistent snapshot. The file appears only once it is whole, and only its owner can read it."""
    command, environment = _client("pg_dump")
    with tempfile.NamedTemporaryFile(dir=target.parent, prefix=f".{target.name}.") as draft:
        # The queues hold only wake-ups, which the sweeper sends again.
        command += ["--format=custom", "--exclude-schema=pgmq", f"--file={draft.name}"]
        done = subprocess.run(command, env=environment, capture_output=True)
        if done.returncode:
            raise InstallationError(f"pg_dump failed: {_words(done.stderr)}")
        os.link(draft.name, target)


def restore(archive: Path) -> None:
    """Into an empty database, in one transaction."""
    with psycopg.connect(config.conninfo(config.database("DIRECT_DATABASE_URL"))) as database:
        if database.execute("SELECT to_regclass('django_migrations')").fetchone() != (None,):
            raise InstallationError(
                "This database is in use, and a restore overwrites nothing. "
                "Name an empty one with CONTROLPLANE_DATABASE_URL, or a new CONTROLPLANE_HOME."
            )
    # The script ends with its own COMMIT, so psql keeps nothing of an archive that is cut off.
    read = [str(binaries.programs() / "pg_restore"), "--single-transaction", "--no-owner", "--no-acl"]
    read += ["--file=-", str(archive.resolve())]
    write, environment = _client("psql")
    write += ["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse"]
    with tempfile.TemporaryFile() as errors:
        reader = subprocess.Popen(read, stdout=subprocess.PIPE, stderr=errors)
        writer = subprocess.Popen(
            write, env=environment, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=errors
        )
        assert reader.stdout and writer.stdin
        with suppress(BrokenPipeError), reader.stdout, writer.stdin:
            _pass_on(reader.stdout, writer.stdin)
        if any([reader.wait(), writer.wait()]):
            errors.seek(0)
            raise InstallationError(f"Nothing was restored from {archive}: {_words(errors.read())}")


def _pass_on(script: IO[bytes], psql: IO[bytes]) -> None:
    for line in script:
        if line == NEW_SETTING:
            break
        psql.write(line)
    shutil.copyfileobj(script, psql)


def _client(program: str) -> tuple[list[str], dict[str, str]]:
    """A command that connects, and its environment, which keeps the password out of the process list."""
    parameters = config.database("DIRECT_DATABASE_URL")
    environment = dict(os.environ)
    if password := parameters.pop("password", ""):
        environment["PGPASSWORD"] = password
    # The embedded build has no TLS, so for an outside server the system's programs come first.
    path = (not config.is_embedded() and shutil.which(program)) or str(binaries.programs() / program)
    return [path, "--no-password", f"--dbname={config.conninfo(parameters)}"], environment


def _words(output: bytes) -> str:
    return " ".join(output.decode(errors="replace").split())[:500]
