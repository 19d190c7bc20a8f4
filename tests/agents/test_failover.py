import importlib.util

import pytest

from controlplane import testing
from controlplane.agents import Budget, Compaction, Model
from tests.agents.desk import BEDROCK, CLAUDE, GPT, fetches, override, refunds, run, workflow_of
from tests.support.providers import KEY, Fail, Say, script


def causes(session):
    return [(event.cause, event.fingerprint) for event in session._stored.interruptions]


def test_a_fallback_takes_over_and_the_dead_model_is_left_alone(providers):
    replies = script(fetches("A"), fetches("B"), "Done")
    providers.answer = lambda seen: replies(seen) if seen.provider == "openai" else Fail(503)
    session = run(fallback=[BEDROCK, GPT])
    assert session.result == "Done"
    assert [seen.provider for seen in providers.requests] == ["anthropic", "bedrock", *["openai"] * 3]
    assert causes(session) == [("failover", f"model:{CLAUDE}:outage")]


def test_there_and_back_again_each_gets_only_its_own_reasoning(providers, ledger):
    providers.answer = lambda seen: Say(calls=refunds(60 + seen.turn).calls, thinking=f"Thought {seen.turn}")
    session = run()
    before = session.steps[0].result
    for model in (BEDROCK, CLAUDE):
        override(session, model=model)
        session.approve()
    assert [(seen.provider, seen.reasoning) for seen in providers.requests] == [
        ("anthropic", 0),
        ("bedrock", 0),
        ("anthropic", 1),
    ]
    assert session.steps[0].result == before == session.steps[-2].arguments["messages"][1]


def test_a_rate_limit_is_waited_out_without_spending_retries(providers, model):
    limited = Fail(429, headers={"retry-after": "600"})
    providers.answer = lambda seen: limited if len(providers.requests) <= 6 else "Done"
    session = run(model)
    assert (session.result, len(providers.requests)) == ("Done", 7)
    assert session._journal.skipped > 5 * 600
    assert ("retrying", f"model:{model}:rate_limit") in causes(session)


@pytest.mark.parametrize("breaks", ["drop", "end", "error"])
def test_a_broken_stream_runs_no_call_and_is_asked_again(providers, model, ledger, breaks):
    broken = Say("Refunding", refunds(5).calls, breaks=breaks)
    providers.answer = lambda seen: broken if len(providers.requests) == 1 else "Done"
    assert (run(model).result, ledger) == ("Done", [])


def test_a_bad_key_says_what_to_do_and_the_session_goes_on(providers, model):
    providers.key = "another"
    session = run(model)
    assert "where the worker runs" in session.pause.message
    assert KEY not in repr(session._stored)
    providers.key = KEY
    session.decide("retry")
    assert (session.result, len(providers.requests)) == ("Hello", 2)


def test_a_missing_key_or_extra_says_what_to_do(providers, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("ANTHROPIC_API_KEY")
        session = run()
        assert "Set ANTHROPIC_API_KEY" in session.pause.message
        patch.setattr(importlib.util, "find_spec", lambda name: None)
        session.decide("retry")
        assert "Install 'controlplane[anthropic]'" in session.pause.message
    session.decide("retry")
    assert session.result == "Hello"


def test_an_unknown_model_says_what_to_do(providers):
    providers.answer = lambda seen: Fail(404, "No such model") if seen.model == "gpt-0" else "Done"
    session = run("openai:gpt-0")
    assert "Check the model's name" in session.pause.message
    override(session, model=GPT)
    session.decide("retry")
    assert session.result == "Done"


@pytest.mark.parametrize("budget", [Budget(usd=2), Budget(tokens=2), Budget(replies=1)])
def test_a_budget_pauses_before_the_next_call(providers, budget):
    providers.answer = script(fetches("A"), fetches("B"), "Done")
    session = run(Model(GPT, price=(1e6, 1e6)), budget=budget)
    assert (session.pause.reason, len(providers.requests)) == ("budget", 1)
    session.decide("raise", 1_000_000)
    assert session.result == "Done"


def test_a_budget_in_dollars_does_not_take_an_unknown_price_for_free(providers):
    providers.answer = script(fetches("A"), fetches("B"), "Done")
    session = run("openai:home-made", budget=Budget(usd=1))
    assert "price of openai:home-made is unknown" in session.pause.message
    session.decide("raise")
    assert session.result == "Done"


def long_talk(seen):
    """A refund at step 2, and a second that waits for approval after 40 more calls."""
    if not seen.tools:
        return "Many orders were read."
    long_talk.turn += 1
    return {2: refunds(7), 43: refunds(100), 44: "Done"}.get(long_talk.turn) or fetches(f"O{long_talk.turn}")


@pytest.mark.parametrize("tokens", [60_000, 1_000])
def test_after_compaction_the_model_still_knows_of_the_refund(providers, model, ledger, tokens):
    long_talk.turn, providers.answer = 0, long_talk
    session = run(model, compaction=Compaction(tokens=tokens))
    last = providers.requests[-1].text
    assert "re_1" in last and "Refund order A" in last and "We are refunding 7 cents" in last
    assert last.count("fragile") <= 1300
    assert ("Many orders were read" in last) == (tokens == 1_000)
    original = session.steps[-2].arguments["messages"]
    assert sum("fragile" in str(message) for message in original if message["role"] == "tool") == 41


@pytest.mark.parametrize(
    "options",
    [{"compaction": None}, {"compaction": Compaction(calls=2)}, {"system": "New"}, {"model": GPT}],
)
def test_a_deploy_that_changes_the_agents_settings_causes_no_drift(providers, ledger, options):
    long_talk.turn, providers.answer = 30, long_talk
    session = run()
    session.deploy(workflow_of(**options))
    session.approve()
    assert (session.result, len(providers.requests)) == ("Done", 14)


def test_a_lower_budget_applies_from_the_next_new_turn(providers, ledger):
    providers.answer = script(fetches(), refunds(100), "Done")
    session = run()
    session.deploy(workflow_of(budget=Budget(replies=1)))
    session.approve()
    assert (session.pause.reason, ledger) == ("budget", [("A", 100)])


def test_an_overflow_compacts_and_a_masked_output_can_be_recalled(providers):
    recalls = Say(calls=[("recall_output", {"call": "call00001"})])
    replies = [fetches("A"), fetches("B"), Fail(400, "prompt is too long"), "Summary", recalls, "Done"]
    providers.answer = lambda seen: replies.pop(0)
    session = run()
    assert session.result == "Done"
    assert providers.requests[4].tokens < providers.requests[2].tokens
    assert '"id": "A"' in providers.requests[5].results[-1]


@pytest.mark.parametrize("compaction", [None, Compaction()])
def test_a_prompt_that_can_never_fit_pauses(providers, compaction):
    providers.answer = lambda seen: (
        Fail(400, "prompt is too long") if seen.provider == "anthropic" else "Done"
    )
    session = testing.start(workflow_of(compaction=compaction))
    assert "larger context window" in session.pause.message
    override(session, model=GPT)
    session.decide("retry")
    assert session.result == "Done"
