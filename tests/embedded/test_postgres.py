import signal
import stat

import psycopg
import pytest

from controlplane.config import InstallationError
from controlplane.embedded.postgres import Postgres


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    closed = tmp_path_factory.mktemp("closed")
    closed.chmod(0o700)
    server = Postgres(closed / "Zoë's home" / ("long" * 30), fsync=False)
    server.start()
    yield server
    server.stop()


def ask(server, query):
    with psycopg.connect(server.conninfo) as connection:
        return connection.execute(query).fetchone()[0]


def test_only_its_owner_can_reach_it(server):
    assert ask(server, "SHOW listen_addresses") == ""
    assert stat.S_IMODE(server.sockets.stat().st_mode) == 0o700
    assert stat.S_IMODE(server.home.parent.parent.stat().st_mode) == 0o700
    assert server.data.stat().st_uid != 0


def test_case_is_folded_beyond_ascii(server):
    assert ask(server, "SELECT upper('zoë')") == "ZOË"


def test_data_survives_a_kill(server):
    with psycopg.connect(server.conninfo) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 42 AS answer")
    server.child.signal(signal.SIGKILL)
    server.child.wait()
    server.start()
    assert ask(server, "SELECT answer FROM kept") == 42


def test_a_server_left_behind_is_replaced(server):
    earlier = server.child
    server.start()
    assert not earlier.is_alive()
    assert ask(server, "SELECT 1") == 1


def test_a_failed_start_gives_the_reason(tmp_path):
    (tmp_path / "postgres").mkdir()
    broken = Postgres(tmp_path)
    with pytest.raises(InstallationError, match=r"PostgreSQL did not start: .*postgresql\.conf"):
        broken.start()
    broken.stop()
