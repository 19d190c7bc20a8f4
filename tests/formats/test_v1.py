"""What format version 1 stored opens, verifies and resumes."""

import runpy
from contextlib import closing
from pathlib import Path

from controlplane import testing
from sessions.values import loads
from tests.formats.write import CASES, SEAL_KEY, await_states, pause_of, session_of, succeed
from tests.support.embedded import Home

FOLDER = Path(__file__).parent / "v1"


def test_the_exported_session_replays():
    assert testing.replay(
        runpy.run_path(str(FOLDER / "workflows.py"))["ticket"], FOLDER / "session.json"
    ).same


def test_the_database_verifies_and_its_sessions_resume(tmp_path):
    with closing(Home(tmp_path, CONTROLPLANE_AUDIT_SEAL_KEY=SEAL_KEY)) as home:
        assert "Sessions restored: 5. Unfinished: 4." in succeed(home, "restore", FOLDER / "database.dump")
        up = home.up(FOLDER / "workflows.py")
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
