import copy
import json

import pytest

from controlplane.agents import compaction, memory, transcript
from controlplane.agents.compaction import Compaction
from controlplane.agents.model import Model, Request
from controlplane.agents.providers.client import body_of
from tests.support.providers import Seen
from tests.support.providers.server import DIALECTS


def add_round(messages, *names, output="data " * 200, **extra):
    reply = transcript.said("Working") | {
        "calls": [transcript.new_call("", n, {"name": "k", "value": "v"}) for n in names]
    }
    messages.append(transcript.number_calls(reply, messages))
    messages += [transcript.result(call, "ok", output) | extra for call in reply["calls"]]


def long_task():
    messages = [transcript.user("THE GOAL")]
    add_round(messages, "look")
    add_round(
        messages,
        "refund",
        output="REFUND re_1 " + "x" * 900,
        effect=True,
        promise="A PROMISE",
        edited={"c": 40},
    )
    add_round(messages, "email", output="", effect=True, status="unknown")
    add_round(messages, memory.SAVE_FACT, output="Saved")
    messages.append(transcript.user("AN INSTRUCTION") | {"author": "operator"})
    for turn in range(18):
        add_round(messages, *["look"] * (1 + turn % 3))
    return messages


@pytest.mark.parametrize("summary", [None, "A summary that mentions nothing"])
def test_every_cut_is_valid_and_keeps_what_matters(model, summary):
    messages, target = long_task(), Model(model)
    before = copy.deepcopy(messages)
    for cut in range(len(messages) + 1):
        if cut < len(messages) and messages[cut]["role"] == "tool":
            continue
        entry = {"role": "compaction", "mask_before": cut, "drop_before": 0, "summary": "", "tokens": 0}
        entry = compaction.summarised(messages, entry, summary) if summary else entry
        shown = compaction.context(memory.load([*messages, entry]))
        seen = Seen(target.provider, target.name, body_of(Request(target, "", [], shown)), True)
        DIALECTS[target.provider].check(seen)
        for kept in (
            "THE GOAL",
            "AN INSTRUCTION",
            "REFUND re_1",
            "A PROMISE",
            '{\\"c\\": 40}',
            "Outcome unknown",
        ):
            assert kept in seen.text, (cut, kept)
        assert "fact k: v" in seen.text or memory.SAVE_FACT in seen.text
        assert seen.text.count("Outcome unknown") == 1  # no call lost its result
    assert messages == before


@pytest.mark.parametrize("overflows", [0, 1, 2])
@pytest.mark.parametrize("keep", [0, 1, 4])
def test_a_cut_never_parts_a_call_from_its_result(keep, overflows):
    whole = long_task()
    for end in (end for end in range(1, len(whole)) if whole[end]["role"] != "tool"):
        messages = whole[:end]
        masked = compaction.mask(messages, Compaction(keep=keep), overflows)
        memory.load([*messages, compaction.summarised(messages, masked, "s")])
        if overflows < 2:
            assert compaction.context([*messages, masked])[-1] == messages[-1]  # not yet seen by the model


def test_the_context_only_grows_between_compactions():
    messages, shown, rewrites = [transcript.user("Go")], [], 0
    for _ in range(45):
        add_round(messages, "look")
        if compaction.is_due(messages, Compaction()):
            messages.append(compaction.mask(messages, Compaction()))
        before, shown = shown, compaction.context(messages)
        rewrites += shown[: len(before)] != before
        assert json.dumps(shown).count("data " * 200) < 15
    assert rewrites == 4


def test_a_summary_is_asked_for_only_when_masking_is_not_enough():
    messages = long_task()
    for tokens, needed in ((4000, False), (800, True)):
        policy = Compaction(tokens=tokens)
        assert compaction.needs_summary(compaction.mask(messages, policy), policy) == needed
    text = compaction.to_summarise(messages, compaction.mask(messages, Compaction()), 5000)
    assert len(text) <= 5000 and "THE GOAL" in text and "call00002: refund" in text


def test_a_huge_output_is_shown_a_page_at_a_time():
    messages = [transcript.user("Go")]
    add_round(messages, "look", output="a" * compaction.PAGE + "THE END")
    first = transcript.text_of(compaction.context(messages)[-1]["content"])
    assert first.endswith(f'[7 more characters: recall_output(call="call00001", offset={compaction.PAGE})]')
    assert transcript.text_of(compaction.recall(messages, "call00001", compaction.PAGE)) == "THE END"
    assert compaction.recall(messages, "call00002") is None
