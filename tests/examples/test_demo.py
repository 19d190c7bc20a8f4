import re
from collections import Counter
from contextlib import closing

import psutil
import pytest

from controlplane.examples.shop.client import ShopClient
from tests.support.embedded import Home, family, living


@pytest.fixture
def home(tmp_path):
    with closing(Home(tmp_path)) as home:
        yield home


def told(demo, pattern):
    return demo.wait_until(lambda: re.search(pattern, demo.output), f"a line like {pattern}", timeout=120)


def test_it_shows_a_resume_an_approval_and_a_doubt_that_really_happened(home):
    demo = home.up("--pace", 0.3, command="demo")
    shop = ShopClient(int(re.search(r"Shop +http://127.0.0.1:(\d+)", demo.output)[1]))

    def changes(number):
        return [(entry["kind"], entry["requests"]) for entry in shop.ledger(f"A-{number}")]

    def decide(number, reason, choice):
        [(pause,)] = home.ask(
            "SELECT id FROM agent_sessions_pause JOIN agent_sessions_label l USING (session_id) "
            "WHERE l.value = %s AND reason = %s",
            *(f"T-{number}", reason),
        )
        decided = home.run("decide", pause, choice)
        assert decided.returncode == 0, decided.stderr
        told(demo, rf"T-{number} .*completed")

    paid, pid = told(demo, r"T-(\d+) +kill -9 .*process (\d+).* the refund").groups()
    assert not psutil.pid_exists(int(pid))
    told(demo, rf"T-{paid} +resumed .*asked for 2 times, made once")
    assert changes(paid) == [("refund", 2), ("note", 1), ("mail", 1)]

    large = told(demo, r"T-(\d+) +approval")[1]
    assert changes(large) == []
    decide(large, "approval", "approve")
    assert shop.ledger(f"A-{large}", "refund")[0]["cents"] == 12_900

    mailed = told(demo, r"T-(\d+) +kill -9 .* the mail")[1]
    told(demo, rf"T-{mailed} +in doubt")
    decide(mailed, "in_doubt", "happened")

    noted = told(demo, r"T-(\d+) +kill -9 .* the note")[1]
    told(demo, rf"T-{noted} +resumed")
    for number in (mailed, noted):
        assert changes(number) == [("refund", 1), ("note", 1), ("mail", 1)]
    assert set(Counter((entry["order_id"], entry["kind"]) for entry in shop.ledger()).values()) == {1}

    shop.http.close()
    processes = family(demo)
    assert demo.stop(60) == 0
    assert living(processes) == []
    assert "Traceback" not in demo.output


def test_it_keeps_out_of_an_outside_database(home):
    home.environment["CONTROLPLANE_DATABASE_URL"] = f"host={home.folder} dbname=production"
    refused = home.run("demo", "--port", home.port)
    assert refused.returncode == 2
    assert "only on the embedded installation" in refused.stderr
    assert not home.path.exists()
