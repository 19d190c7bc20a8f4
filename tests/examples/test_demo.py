import shutil
from collections import Counter
from contextlib import closing

import httpx
import psutil
import pytest

from controlplane.demo import lines
from tests.support.demo import Demo
from tests.support.embedded import Home, family, living
from tests.support.providers.server import Providers

KEYS = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "AGENT_MODELS")

REMEMBERED = "SELECT 1 FROM agent_sessions_fact WHERE value LIKE %s"


@pytest.fixture
def home(tmp_path):
    with closing(Home(tmp_path, **dict.fromkeys(KEYS, ""))) as home:
        yield home


def decide(demo, number, reason, choice):
    [(pause,)] = demo.home.ask(
        "SELECT id FROM agent_sessions_pause JOIN agent_sessions_label l USING (session_id) "
        "WHERE l.value = %s AND reason = %s",
        *(f"T-{number}", reason),
    )
    decided = demo.home.run("decide", pause, choice)
    assert decided.returncode == 0, decided.stderr


def stop(demo):
    processes = family(demo.process)
    assert demo.process.stop(60) == 0
    assert living(processes) == []
    assert "Traceback" not in demo.process.output


@pytest.mark.long
def test_it_shows_a_resume_an_approval_and_a_doubt_that_really_happened(home):
    home.environment["AGENT_MODELS"] = "openai:not-to-be-asked"
    with closing(Demo(home, "--pace", 0.5)) as demo:
        paid, pid = demo.told(r"T-(\d+) +kill -9 .*process (\d+).* the refund").groups()
        assert not psutil.pid_exists(int(pid))
        demo.told(rf"T-{paid} +resumed .*asked for 2 times, made once")
        assert demo.changes(paid) == [("refund", 2), ("note", 1), ("mail", 1)]

        demo.told(r"T-1001 +approval")
        assert demo.changes(1001) == []
        decide(demo, 1001, "approval", "approve")
        [refund] = demo.until(lambda: demo.shop.ledger("A-1001", "refund"), "the approved refund")
        assert refund["cents"] == 12_900

        mailed = demo.told(r"T-(\d+) +kill -9 .* the mail")[1]
        demo.told(rf"T-{mailed} +in doubt")
        assert demo.changes(mailed) == [("refund", 1), ("note", 1), ("mail", 1)]
        assert "The model is a script" in demo.browser.get(demo.process.link).text
        stop(demo)


@pytest.mark.long
@pytest.mark.timeout(600)
def test_the_guide_leads_to_what_it_tells_of_and_a_second_run_goes_on(home):
    with closing(Demo(home, "--pace", 1)) as demo:
        noted = demo.told(r"T-(\d+) +kill -9 .* the note")[1]
        demo.told(rf"T-{noted} +resumed")
        assert demo.changes(noted) == [("refund", 1), ("note", 1), ("mail", 1)]
        parts = demo.told(r"T-(\d+) +refused +by the rule “Small refunds for one order”")[1]
        assert sum(entry["cents"] for entry in demo.shop.ledger(f"A-{parts}", "refund")) == 8_900
        others = {f"A-{number}" for number in range(1001, int(noted))} - {f"A-{parts}"}
        made = Counter((e["order_id"], e["kind"]) for e in demo.shop.ledger() if e["order_id"] in others)
        assert set(made.values()) == {1}

        assert "manager" in demo.browser.get(demo.process.link).text
        sights = ["Refund 129.00", "2 attempts", "It did not happen", "has stopped me", "scripted is down"]
        for step, sight in enumerate(sights, 1):
            page = demo.press(step).text
            assert sight in page
            assert 'id="guide-text"' in page
        assert demo.press(1).text.count("Yes, please.") == 1  # both a signal and what the agent was told
        assert "by minute" in demo.browser.get("/metrics/resumes/").text
        hidden = demo.press("hide").text
        assert "Settle a doubt" not in hidden
        assert "The model is a script" in hidden
        assert "Settle a doubt" in demo.press("show").text

        if shutil.which("git"):
            pushing = demo.told(r"coding +approval .*\n.*Decide at (\S+)")[1]
            assert "(100 - percent)" in demo.browser.get(f"{pushing}changes/").text
        mailed = demo.told(r"T-(\d+) +kill -9 .* the mail")[1]
        stop(demo)

    with closing(Demo(home, "--pace", 1)) as demo:
        decide(demo, mailed, "in_doubt", "happened")
        demo.until(lambda: home.ask(REMEMBERED, f"%order A-{mailed}%"), "the chat to go on")
        demo.told(r"T-\d+ +resumed")
        assert demo.changes(mailed) == [("refund", 1), ("note", 1), ("mail", 1)]
        assert home.ask("SELECT count(*) FROM agent_sessions_rule") == [(5,)]
        checked = (
            "SELECT 1 FROM agent_sessions_session WHERE workflow_id = 'check_ledger' AND state = 'completed'"
        )
        demo.until(lambda: home.ask(checked), "a run of the schedule")
        assert home.ask("SELECT paused_by FROM agent_sessions_schedule") == [("",)]
        stop(demo)

    up = home.up("controlplane.examples.refund")
    assert home.ask("SELECT paused_by FROM agent_sessions_schedule") == [("system",)]
    with httpx.Client(base_url=home.url, trust_env=False, timeout=60, follow_redirects=True) as browser:
        assert 'id="guide"' not in browser.get(up.link).raise_for_status().text
        assert browser.get("/guide/").status_code == 404


@pytest.mark.long
def test_it_asks_a_real_model_when_told_to(home):
    with Providers(lambda seen: "How can I help?") as providers:
        home.environment |= providers.env
        with closing(Demo(home, "--real-model")) as demo:
            demo.told(r"T-1001 +completed")
            page = demo.browser.get(demo.process.link).text
            stop(demo)
    assert "The model is anthropic:claude-sonnet-4-5" in page
    assert any("about order A-1001" in seen.text for seen in providers.answered)
    assert providers.violations == []


def test_the_script_owns_up_when_it_has_no_line():
    said = [
        ("system", "This chat is about ticket T-1."),
        ("user", "Hello"),
        ("assistant", ""),
        ("tool", "Eh?"),
    ]
    assert lines.next_line([{"role": role, "content": text} for role, text in said]).text == lines.NO_LINE


def test_a_real_model_needs_a_key(home):
    refused = home.run("demo", "--port", home.port, "--real-model")
    assert refused.returncode == 2
    assert "--real-model needs ANTHROPIC_API_KEY" in refused.stderr
    assert not home.path.exists()


def test_it_keeps_out_of_an_outside_database(home):
    home.environment["CONTROLPLANE_DATABASE_URL"] = f"host={home.folder} dbname=production"
    refused = home.run("demo", "--port", home.port)
    assert refused.returncode == 2
    assert "only on the embedded installation" in refused.stderr
    assert not home.path.exists()
