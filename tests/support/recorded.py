"""Recorded conversations played again: a stand-in says the model's part, and real tools give the outputs."""

import inspect
import json
import re
from functools import cache
from pathlib import Path

import controlplane as cp
from controlplane.agents import from_openai, transcript
from controlplane.sdk.attempt import current
from tests.support.providers import Say

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "data" / "tau2-bench"
_READS = ("get_", "find_", "search_", "list_", "check_", "can_", "calculate")


class Recording:
    def __init__(self, number, chat):
        self.number = number
        self.system = f"Recording {number}.\n{chat[0]['content']}"
        self.messages = from_openai(chat)
        if self.messages[0]["calls"]:  # it had no user
            self.messages.insert(0, transcript.user("Solve the ticket."))
        self.replies = [message for message in self.messages if message["role"] == "assistant"]
        self.calls = list(transcript.calls_in(self.messages))
        self.outputs = {m["call"]: m["content"] for m in self.messages if m["role"] == "tool"}
        while self.messages[-1]["role"] == "user":  # a goodbye that was never answered
            self.messages.pop()

    def play(self, model, on_call=lambda call_id: None, **options):
        """Inside a workflow: say the user's part, and give the conversation."""
        tools = [self._tool(name, on_call) for name in sorted({call["name"] for call in self.calls})]
        agent = cp.Agent(model, system=self.system, tools=tools, **options)
        talk = agent.conversation(self.messages[:1] if self.messages[0]["role"] == "assistant" else None)
        for message in self.messages:
            if message["role"] == "user":
                talk.send(message["content"])
        return talk

    def _tool(self, name, on_call):
        def tool(**arguments):
            call_id = re.search(r"call\d{5}", current().call.key)[0]
            on_call(call_id)
            return self.outputs[call_id] or ""

        names = sorted({key for call in self.calls if call["name"] == name for key in call["arguments"]})
        keyword = inspect.Parameter.KEYWORD_ONLY
        tool.__signature__ = inspect.Signature([inspect.Parameter(n, keyword, default=None) for n in names])
        return cp.effect(name=name, idempotent=True)(tool) if is_effect(name) else cp.step(name=name)(tool)


def is_effect(name):
    return not name.startswith(_READS)


@cache
def recordings():
    lines = [line for file in sorted(FOLDER.glob("*.jsonl")) for line in file.read_text().splitlines()]
    return [Recording(number, json.loads(line)["messages"]) for number, line in enumerate(lines)]


def recording_of(seen):
    return recordings()[int(re.match(r"Recording (\d+)", seen.system)[1])]


def answer(seen):
    reply = recording_of(seen).replies[seen.turn]
    return Say(reply["text"], [(c["name"], c["arguments"], c["provider_id"]) for c in reply["calls"]])


def gist(messages):
    """A transcript without what depends on the provider: its ids, its counts and when it was compacted."""
    return [
        (m["text"].strip(), [(c["id"], c["name"], c["arguments"]) for c in m["calls"]])
        if m["role"] == "assistant"
        else (m.get("call"), m.get("status"), transcript.text_of(m["content"]))
        for m in messages
        if m["role"] != "compaction"
    ]
