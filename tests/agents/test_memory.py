import json

import pytest

from controlplane.agents import memory, transcript

CALL = {"id": "x", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}
CHAT = [
    {"role": "system", "content": "Policy"},
    {"role": "user", "content": "é \0 \ud83d"},
    {"role": "assistant", "content": None, "tool_calls": [CALL, CALL]},
    {"role": "tool", "tool_call_id": "x", "content": "first"},
    {"role": "tool", "tool_call_id": "x", "content": "second"},
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_export_comes_back_as_it_was(encoding):
    messages = memory.from_openai(CHAT)
    assert memory.load(json.dumps(memory.export(messages)).encode(encoding)) == messages


def test_repeated_ids_keep_their_own_results():
    pairs = transcript.finished_calls(memory.from_openai(CHAT))
    assert [(call["id"], transcript.text_of(result["content"])) for call, result in pairs] == [
        ("call00001", "first"),
        ("call00002", "second"),
    ]


@pytest.mark.parametrize(
    ("document", "complaint"),
    [
        ("{", "not valid JSON"),
        ({"messages": []}, "not an exported transcript"),
        (memory.export([]) | {"version": 2}, "version 2"),
        (CHAT, "from_openai"),
        ([transcript.user("a") | {"colour": 1}], "messages.0.user.colour"),
        (memory.from_openai(CHAT)[2:], "answers no open call"),
        (memory.from_openai(CHAT) * 2, "again"),
        (
            [{"role": "compaction", "mask_before": 5, "drop_before": 0, "summary": "", "tokens": 0}],
            "impossible",
        ),
    ],
)
def test_a_bad_transcript_is_refused_with_the_reason(document, complaint):
    with pytest.raises(memory.BadTranscript, match=complaint):
        memory.load(document)
