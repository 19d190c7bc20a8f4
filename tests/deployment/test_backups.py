import json
import stat
from contextlib import closing

import pytest

from sessions.actions.decide import decide
from sessions.actors import SYSTEM
from tests.support.embedded import Home
from tests.support.sessions import begin, pause_of, reaches

pytestmark = pytest.mark.long

EXAMPLE = "controlplane.examples.refund"


def test_a_restore_that_forgot_a_refund_sends_nothing_until_it_is_released(installation, shop, tmp_path):
    worker = installation.worker(EXAMPLE, env={"SHOP_URL": shop.url})
    ticket, dump = shop.open_ticket(cents=9_900), tmp_path / "Zoë's backup.dump"
    session = begin("refund_ticket", ticket_id=ticket["id"])
    pause = pause_of(session)
    assert installation.run("backup", dump).returncode == 0
    assert stat.S_IMODE(dump.stat().st_mode) == 0o600
    decide(SYSTEM, pause.id, "approve")
    reaches(session, "completed")
    ledger = shop.ledger(ticket["order_id"])
    worker.kill()
    assert "overwrites nothing" in installation.run("backup", dump).stderr

    key = installation.environment["CONTROLPLANE_AUDIT_SEAL_KEY"]
    with closing(Home(tmp_path, SHOP_URL=shop.url, CONTROLPLANE_AUDIT_SEAL_KEY=key)) as home:
        (tmp_path / "cut.dump").write_bytes(dump.read_bytes()[:-200])
        assert "Nothing was restored" in home.run("restore", "cut.dump").stderr
        restored = home.run("restore", dump)
        assert "Sessions restored: 1. Unfinished: 1." in restored.stdout, restored.stderr
        assert "overwrites nothing" in home.run("restore", dump).stderr

        up = home.up(EXAMPLE)
        assert home.run("decide", pause.id, "approve").returncode == 0
        up.wait_until(lambda: home.ask("SELECT FROM agent_sessions_session WHERE held"), "it was held")
        assert home.run("cancel", session.id).returncode == 0
        assert "another PostgreSQL cluster" in home.run("effects", "status").stdout
        assert home.run("effects", "release").returncode == 0
        cancelled = "SELECT FROM agent_sessions_session WHERE state = 'cancelled'"
        up.wait_until(lambda: home.ask(cancelled), "it was cancelled")
        assert shop.ledger(ticket["order_id"]) == ledger
        assert home.run("audit", "verify").returncode == 0
        findings = json.loads(home.run("doctor", "--json").stdout)
        assert [finding["check"] for finding in findings if finding["level"] == "fail"] == ["settings"]
