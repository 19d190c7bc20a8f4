"""What each format version stored opens, verifies and resumes."""

import runpy
from contextlib import closing
from pathlib import Path

import pytest

from controlplane import testing
from sessions.values import loads
from tests.formats.write import CASES, NOTE, SEAL_KEY, WORKFLOWS, await_states, pause_of, session_of, succeed
from tests.support.embedded import Home

pytestmark = pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("v*")), ids=lambda f: f.name)


def test_the_exported_session_replays(folder):
    assert testing.replay(runpy.run_path(str(WORKFLOWS))["ticket"], folder / "session.json").same


@pytest.mark.long
def test_the_database_verifies_and_its_sessions_resume(tmp_path, folder):
    with closing(Home(tmp_path, CONTROLPLANE_AUDIT_SEAL_KEY=SEAL_KEY)) as home:
        assert "Sessions restored: 5. Unfinished: 4." in succeed(home, "restore", folder / "database.dump")
        up = home.up(WORKFLOWS)
        assert home.ask("SELECT text FROM audit_note") == ([] if folder.name == "v1" else [(NOTE,)])
        assert "needs_approval" in succeed(home, "effects", "calls", "--totals")
        succeed(home, "effects", "release")
        succeed(home, "decide", pause_of(home, "approval", "approval"), "approve")
        succeed(home, "decide", pause_of(home, "in doubt", "in_doubt"), "happened", "--value", '"sent"')
        ((child,),) = home.ask("SELECT id FROM agent_sessions_session WHERE parent_id IS NOT NULL")
        succeed(home, "signal", child, "rating", "--value", '"good"')
        await_states(home, up, *["completed"] * 5)
        for case in CASES:
            ((result,),) = home.ask(
                "SELECT result FROM agent_sessions_session WHERE id = %s", session_of(home, case)
            )
            rating = "good" if case == "waiting" else None
            assert loads(result) == [("nul \0 half \ud83d", b"\xff"), 6000, "refunded 12.50", "sent", rating]
        assert home.ask("SELECT max(jsonb_array_length(attempts)) FROM agent_sessions_checkpoint") == [(1,)]
        succeed(home, "audit", "verify")
