"""Agents whose workers are killed."""

import subprocess
import threading
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest

from sessions.actions.decide import decide
from sessions.actions.steer import move
from sessions.actors import SYSTEM
from sessions.measures.costs import costs
from sessions.measures.scope import Scope
from sessions.models import Checkpoint
from tests.agents.desk import GPT
from tests.support import recorded
from tests.support.providers import MODELS, Say, script
from tests.support.sessions import begin, pause_of, result_of
from tests.support.target import Target
from tests.support.waiting import wait_until

pytestmark = pytest.mark.long


@pytest.mark.timeout(900)
def test_every_recorded_conversation_survives_a_kill_and_a_change_of_provider(
    installation, providers, shared_data
):
    """Half are killed in a streamed reply, and half in a tool call."""
    talks, models, go_on = recorded.recordings(), list(MODELS.values()), threading.Event()
    in_reply = {(talk.number, len(talk.replies) // 2) for talk in talks[::2]}
    in_tool = [f"{talk.number}/{talk.calls[len(talk.calls) // 2]['id']}" for talk in talks[1::2]]

    def turn(seen):
        return recorded.recording_of(seen).number, seen.turn

    providers.answer = lambda seen: replace(
        recorded.answer(seen), hold=go_on if turn(seen) in in_reply else None
    )
    with closing(Target()) as target:
        for name in in_tool:
            target.hold(name)
        environment = providers.env | {"TARGET_URL": target.url}
        worker = installation.worker("tests.agents.workflows", concurrency=50, env=environment)
        sessions = [begin("recorded_talk", number=n, model=models[n % 3]) for n in range(len(talks))]

        def all_held():
            begun = Checkpoint.objects.filter(status="running").count()
            return (
                begun == 50
                and all(target.callers[n] for n in in_tool)
                and in_reply <= {*map(turn, providers.requests)}
            )

        worker.wait_until(all_held, "all were halfway", timeout=400)
        worker.kill()
        paid = sum(c.facts["input_tokens"] for c in Checkpoint.objects.filter(name="model", status="done"))
        go_on.set()
        for name in in_tool:
            target.release(name)
        for number, session in enumerate(sessions):
            move(SYSTEM, session.id, models[(number + 1 + number // 3 % 2) % 3])
        installation.worker("tests.agents.workflows", env=environment)
        memories = [result_of(session, timeout=400) for session in sessions]

    assert len(talks) == 50
    for talk, memory in zip(talks, memories, strict=True):
        assert recorded.gist(memory) == recorded.gist(talk.messages)
        assert len({message["model"] for message in memory if "model" in message}) == 2
    assert {key for key, count in Counter(map(turn, providers.requests)).items() if count > 1} == in_reply
    assert {name for name, callers in target.callers.items() if len(callers) > 1} == set(in_tool)
    assert list(target.ledger.values()) == [1] * sum(len(talk.calls) for talk in talks)
    report = costs(Scope())
    assert (report.saved.sessions, report.saved.input_tokens) == (50, paid)
    assert report.by_workflow["recorded_talk"].steps == len(providers.requests) - len(in_reply)


def test_a_kill_during_a_commit_through_mcp_server_git_leaves_one_commit(installation, providers, tmp_path):
    def git(*arguments):
        return subprocess.check_output(["git", "-C", tmp_path, *arguments], text=True)

    git("init", "--quiet")
    git("config", "user.name", "Test")
    git("config", "user.email", "test@example.com")
    git("config", "core.hooksPath", ".git/hooks")
    git("commit", "--quiet", "--allow-empty", "--message", "Begin")
    (tmp_path / "notes.txt").write_text("Hello")
    # The commit is made, but the server cannot answer while its hook runs.
    hook, running = tmp_path / ".git/hooks/post-commit", tmp_path / ".git/running"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\ntouch '{running}'\nwhile [ -e '{running}' ]; do sleep 0.1; done\n")
    hook.chmod(0o755)
    calls = [
        ("git_status", {}),
        ("git_add", {"files": ["notes.txt"]}),
        ("git_commit", {"message": "Add notes"}),
    ]
    replies = [Say(calls=[(name, {"repo_path": str(tmp_path), **rest})]) for name, rest in calls]
    providers.answer = script(*replies, "Committed")
    environment = providers.env | {"REPOSITORY": tmp_path, "AGENT_MODELS": GPT}

    worker = installation.worker("controlplane.examples.repository_agent", env=environment)
    session = begin("repository_agent")
    decide(SYSTEM, pause_of(session).id, "approve")
    try:
        wait_until(running.exists, "the commit's hook")
        worker.kill()
    finally:
        hook.unlink()
        running.unlink(missing_ok=True)
    installation.worker("controlplane.examples.repository_agent", env=environment)

    assert result_of(session) == "Committed"
    assert git("log", "--format=%s").splitlines() == ["Add notes", "Begin"]
    assert git("rev-parse", "HEAD").strip() in providers.requests[-1].results[-1]
    assert (len(providers.requests), session.checkpoints.get(name="git.git_commit").facts["found"]) == (
        4,
        True,
    )
    assert session.checkpoints.get(name="git.git_status").kind == "step"


def test_the_refund_agent_says_which_key_to_set_and_goes_on_with_it(installation, providers, shop):
    ticket = shop.open_ticket(cents=2_000)
    order = {"order_id": ticket["order_id"]}
    calls = [
        ("fetch_ticket", {"ticket_id": ticket["id"]}),
        ("fetch_order", order),
        ("refund", order | {"cents": 2_000}),
        ("final_answer", {"answer": {"refunded_cents": 2_000, "reason": "Damaged"}}),
    ]
    providers.answer = script(*[Say(calls=[call]) for call in calls])
    environment = providers.env | {"SHOP_URL": shop.url}
    no_keys = environment | {"ANTHROPIC_API_KEY": "", "OPENAI_API_KEY": "", "OPENAI_BASE_URL": ""}

    worker = installation.worker("controlplane.examples.refund_agent", env=no_keys)
    session = begin("refund_agent", ticket_id=ticket["id"])
    pause = pause_of(session)
    assert "Set ANTHROPIC_API_KEY" in pause.message and "Set OPENAI_API_KEY" in pause.message
    worker.kill()
    installation.worker("controlplane.examples.refund_agent", env=environment)
    decide(SYSTEM, pause.id, "retry")
    assert result_of(session)["refunded_cents"] == 2_000
    assert len(shop.ledger(ticket["order_id"], "refund")) == 1
