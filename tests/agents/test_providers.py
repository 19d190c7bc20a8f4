import copy
import json
import socket
import sys
import traceback

import pytest

from controlplane.agents import memory, transcript
from controlplane.agents.model import Model, Request
from controlplane.agents.providers.client import body_of, complete
from controlplane.agents.providers.errors import ProviderError
from tests.support.providers import KEY, MODELS, Fail, Raw, Say, Seen
from tests.support.providers.script import Violation
from tests.support.providers.server import DIALECTS

TOOLS = [{"name": "shop.look_up", "description": "", "schema": {"type": "object", "properties": {}}}]
PNG = transcript.image(b"\x89PNG\r\n\x1a\n")
HELLO = [transcript.user("Hello")]


def ask(model, messages=HELLO, system="Be brief", tools=TOOLS, **options):
    reply = complete(Request(Model(model, **options), system, tools, messages))
    return transcript.number_calls(reply, messages)


def refusal(model, **options):
    with pytest.raises(ProviderError) as caught:
        ask(model, **options)
    return caught.value


@pytest.mark.parametrize("stream", [True, False])
def test_reads_text_calls_usage_and_cost(providers, model, stream):
    providers.answer = lambda seen: Say("Looking é", [(seen.tools[0], {"id": 1}), (seen.tools[0], {})], "hm")
    reply = ask(model, stream=stream)
    assert (reply["text"], reply["stop"], reply["model"]) == ("Looking é", "done", model)
    assert [(c["id"], c["name"], c["arguments"]) for c in reply["calls"]] == [
        ("call00001", "shop.look_up", {"id": 1}),
        ("call00002", "shop.look_up", {}),
    ]
    assert reply["usage"] == {
        "input": providers.requests[0].tokens,
        "output": 10,
        "cache_read": 0,
        "cache_write": 0,
    }
    assert 0 < reply["usd"] < 0.01
    assert memory.load([*HELLO, reply]) == [*HELLO, reply]


def test_prices_are_listed_given_or_unknown(providers):
    assert ask("openai:gpt-4.1")["usd"] == pytest.approx((providers.requests[0].tokens * 2 + 10 * 8) / 1e6)
    assert ask("openai:my-own", price=(0, 1000))["usd"] == pytest.approx(0.01)
    assert "usd" not in ask("openai:my-own")


def test_streams_text_as_it_comes(providers, model):
    providers.answer = lambda seen: "One two three"
    pieces = []
    complete(Request(Model(model), "", [], HELLO), pieces.append)
    assert len(pieces) > 1 and "".join(pieces) == "One two three"


@pytest.mark.parametrize("target", [*MODELS.values(), "bedrock:meta.llama3-3-70b-instruct-v1:0"])
@pytest.mark.parametrize("tools", [TOOLS, []])
def test_an_awkward_history_is_made_acceptable(providers, target, tools):
    messages = [
        transcript.said("Hi!"),
        transcript.user(["  ", PNG]),
        transcript.said(" \n"),
        transcript.user(""),
    ]
    for provider_id in ["functions.f:0", "x" * 70, "same", "same", "", "call00007"]:
        reply = transcript.said("") | {"model": target}
        reply["calls"] = [
            transcript.new_call(provider_id, name, "{broken") for name in ("a.b", "", "n" * 128)
        ]
        messages.append(transcript.number_calls(reply, messages))
        first, second, _never_answered = reply["calls"]
        messages.append(transcript.result(second, "ok", "half \ud83d \0") | {"content": [PNG]})
        messages.append(transcript.result(first, "error", ""))
    messages += [transcript.user("Stop \ud83d \0") | {"author": "operator"}, transcript.said("Yes")]
    before = copy.deepcopy(messages)
    assert ask(target, messages, system=" ", tools=tools)["text"] == "Hello"
    assert messages == before
    results = providers.requests[0].results
    assert len(results) == 18 and results[0] == "Error:" and results[2].startswith("Outcome unknown")


@pytest.mark.parametrize("other", MODELS.values())
def test_signed_reasoning_returns_only_to_its_own_model(providers, model, other):
    providers.answer = lambda seen: Say("Next", [(seen.tools[0], {}, "same")], thinking="private thought")
    messages = list(HELLO)
    for target in (model, model, other, model, other):
        reply = ask(target, messages)
        messages += [reply, transcript.result(reply["calls"][0], "ok", "fine")]
    expected = [0, 1, 2, 3, 4] if other == model else [0, 1, 0, 2, 1]
    assert [seen.reasoning for seen in providers.requests] == expected
    assert [seen.text.count("private thought") for seen in providers.requests] == expected


def test_reasoning_is_dropped_when_what_came_before_it_changes(providers, model):
    providers.answer = lambda seen: Say("Yes", thinking="")
    messages = [*HELLO, ask(model), transcript.user("More")]
    ask(model, messages)
    ask(model, messages, system="A new prompt")
    ask(model, messages, tools=[])
    ask(model, [transcript.user("Redacted"), *messages[1:]])
    assert [seen.reasoning for seen in providers.requests] == [0, 1, 0, 0, 0]


def test_reasoning_is_bound_by_the_same_digest_as_in_the_first_release(providers):
    providers.answer = lambda seen: Say("Yes", thinking="hm")
    looked = transcript.said("é") | {"calls": [transcript.new_call("", "shop.look_up", {"b": 1, "a": 2.5})]}
    (call,) = transcript.number_calls(looked, [])["calls"]
    messages = [looked, transcript.result(call, "ok", "half \ud83d"), *HELLO, transcript.said("Done")]
    prefix = ask("anthropic:claude-sonnet-4-5", messages)["native"]["prefix"]
    assert prefix == "8c6ec20d20f7b628999b982c408b83d9fed920d3bbb1eddbbad9141b0cd8a1c3"


def test_reasoning_bound_to_another_account_is_dropped(providers):
    stale = Fail(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    providers.answer = lambda seen: stale if seen.reasoning else Say("Yes", thinking="hm")
    model = MODELS["anthropic"]
    assert ask(model, [*HELLO, ask(model), transcript.user("More")])["text"] == "Yes"


@pytest.mark.parametrize(
    ("given", "read"), [("cut_off", "cut_off"), ("refused", "refused"), ("novel", "unknown")]
)
def test_stops_that_are_not_success(providers, model, given, read):
    providers.answer = lambda seen: Say("Part", [("refund", '{"cents": 1')], stop=given)
    reply = ask(model)
    assert (reply["stop"], reply["calls"][0]["unparsed"]) == (read, '{"cents": 1')


@pytest.mark.parametrize("breaks", ["drop", "end", "error"])
def test_a_broken_stream_is_an_outage_and_never_a_reply(providers, model, breaks):
    providers.answer = lambda seen: Say("One two three", [("refund", {})], breaks=breaks)
    assert refusal(model).kind == "outage"


@pytest.mark.parametrize(
    ("answer", "kind", "wait"),
    [
        (Fail(429, headers={"retry-after": "3600"}), "rate_limit", 3600),
        (Fail(429, headers={"retry-after-ms": "1500"}), "rate_limit", 1.5),
        (Fail(429, headers={"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}), "rate_limit", 0),
        (Fail(429, "Too many tokens, please wait", {"retry-after": "nan"}), "rate_limit", None),
        (Fail(429, "insufficient_quota"), "billing", None),
        (Fail(500), "outage", None),
        (Fail(529), "outage", None),
        (Raw(b"<html>Bad gateway</html>", "text/html", 502), "outage", None),
        (Fail(400, "Input is too long for requested model"), "overflow", None),
        (Fail(404), "unknown_model", None),
    ],
)
def test_errors_are_sorted_and_the_sdk_never_retries(providers, model, answer, kind, wait):
    providers.answer = lambda seen: answer
    error = refusal(model)
    assert (error.kind, error.retry_after, len(providers.requests)) == (kind, wait, 1)


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    "answer", [Raw(b"{}"), Raw(b"[]"), Raw(b"<html>Please sign in first</html>", "text/html")]
)
def test_a_page_that_is_no_reply_is_refused(providers, model, answer, stream):
    providers.answer = lambda seen: answer
    assert refusal(model, stream=stream).kind in ("bad_reply", "outage")


def test_a_closed_port_is_an_outage(providers, model):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert refusal(model, base_url=f"http://127.0.0.1:{unused.getsockname()[1]}").kind == "outage"


def test_a_bad_key_names_its_variable_and_is_never_quoted(providers, model):
    providers.key = "another"
    error = refusal(model)
    assert error.kind == "credentials" and "[key]" in str(error)
    assert "_API_KEY" in str(error) or "AWS_ACCESS_KEY_ID" in str(error)
    assert error.__context__ is None and KEY not in "".join(traceback.format_exception(error))


def test_a_missing_key_or_sdk_says_what_to_do(providers, model, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    options = {"key_env": "OPENAI_API_KEY"} if model.startswith("openai") else {}
    assert "no key is set. Set " in str(refusal(model, **options))
    for name in ("anthropic", "boto3", "openai"):
        monkeypatch.setitem(sys.modules, name, None)
    assert f"Install 'controlplane[{model.partition(':')[0]}]'" in str(refusal(model))


def test_the_openai_key_is_not_sent_to_a_server_named_in_code(providers):
    assert "Bearer none" in str(refusal("openai:local", base_url=f"{providers.url}/v1"))
    assert ask("openai:local", base_url=f"{providers.url}/v1", key_env="OPENAI_API_KEY")["text"] == "Hello"


def test_body_of_is_what_is_sent(providers, model):
    settings = {"inferenceConfig": {"temperature": 0}} if "bedrock" in model else {"temperature": 0}
    request = Request(
        Model(model, max_tokens=50, settings=settings), "Hi", TOOLS, [transcript.user(["See", PNG])]
    )
    complete(request)
    sent, built = providers.requests[0].body, body_of(request)
    sent.pop("stream", None), built.pop("modelId", None)
    assert sent == built and '"temperature": 0' in json.dumps(sent) and ": 50" in json.dumps(sent)


@pytest.mark.parametrize("name", ["gpt-4.1", "antropic:claude", "openai:", "openai: x"])
def test_a_misspelt_model_is_refused(name):
    with pytest.raises(ValueError, match="anthropic:NAME"):
        Model(name)


def test_the_stand_ins_refuse_a_call_without_its_result(model):
    reply = transcript.number_calls(transcript.said("") | {"calls": [transcript.new_call("a", "f", {})]}, [])
    target = Model(model)
    body = body_of(Request(target, "", TOOLS, [*HELLO, reply]))
    DIALECTS[target.provider].check(Seen(target.provider, target.name, body, True))
    body["messages"][-1] = body["messages"][0]
    with pytest.raises(Violation):
        DIALECTS[target.provider].check(Seen(target.provider, target.name, body, True))
