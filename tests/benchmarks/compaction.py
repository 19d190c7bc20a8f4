"""Input tokens of the recorded conversations of 20 or more calls, with and without compaction.

The real loop and SDK send each request to a loopback server that answers as the recording did. A token is
counted as four characters of the request. Whether a model would still solve the task is not measured.
"""

import json
import os
from dataclasses import dataclass, replace
from unittest import mock

import controlplane as cp
from controlplane import testing
from controlplane.agents import Compaction, transcript
from tests.support import recorded
from tests.support.providers import MODELS, Providers

SUMMARY = "word " * 400  # as long as a summary may be
POLICIES = {
    "none": None,
    "default": Compaction(),
    "calls=5, keep=1": Compaction(calls=5, keep=1),
    "tokens=3000": Compaction(tokens=3000),
}


@dataclass
class Totals:
    tokens: int = 0
    history: int = 0  # those outside the system prompt and the tools, which compaction never touches
    uncached: int = 0  # those past the start that a request shares with the one before
    effects: int = 0
    kept: int = 0


def play(providers, talk, compaction):
    """The requests that one conversation makes."""
    turns = iter(range(talk.messages[0]["role"] == "assistant", len(talk.replies)))
    providers.reset(lambda seen: recorded.answer(replace(seen, turn=next(turns))) if seen.tools else SUMMARY)

    @cp.workflow
    def conversation():
        return talk.play(MODELS["openai"], compaction=compaction).messages

    assert recorded.gist(testing.start(conversation).result) == recorded.gist(talk.messages)
    return providers.requests


def measure(providers, talks, compaction):
    totals = Totals()
    for talk in talks:
        previous = ""
        for seen in play(providers, talk, compaction):
            system, *history = seen.body["messages"]
            text = json.dumps([seen.body.get("tools"), system, *history])
            totals.tokens += len(text) // 4
            totals.history += len(json.dumps(history) if seen.tools else text) // 4
            totals.uncached += (len(text) - len(os.path.commonprefix([previous, text]))) // 4  # noqa: RUF071
            previous = text if seen.tools else previous
        known = _calls_known(providers.requests[-1])
        for call in (call for call in talk.calls if recorded.is_effect(call["name"])):
            start = transcript.text_of(talk.outputs[call["id"]])[:200]
            totals.effects += 1
            totals.kept += f"{transcript.describe(call)}: {start}" in known
    return totals


def _calls_known(seen):
    """Each call that the request holds with its output, in the words that a recap uses."""
    calls = [call["function"] for message in seen.body["messages"] for call in message.get("tool_calls", [])]
    pairs = zip(calls, seen.results, strict=True)
    return "\n".join([*seen.said, *(f"{call['name']}({call['arguments']}): {told}" for call, told in pairs)])


def main():
    if not (talks := [talk for talk in recorded.recordings() if len(talk.calls) >= 20]):
        raise SystemExit("Needs the recorded data sets: put them in ../shared/data, beside this checkout.")
    with Providers() as providers, mock.patch.dict(os.environ, providers.env):
        results = {name: measure(providers, talks, policy) for name, policy in POLICIES.items()}
    print(f"{len(talks)} conversations, {sum(len(talk.calls) for talk in talks)} tool calls")
    print(f"{'compaction':18}{'input tokens':>18}{'of them history':>18}{'not cacheable':>18}  effects kept")
    for name, totals in results.items():
        counts = [
            (getattr(totals, f), getattr(results["none"], f)) for f in ("tokens", "history", "uncached")
        ]
        cells = "".join(f"{count:>12,}{count / whole:>6.0%}" for count, whole in counts)
        print(f"{name:18}{cells}  {totals.kept} of {totals.effects}")
    if any(totals.kept < totals.effects for totals in results.values()):
        raise SystemExit("Compaction lost an effect.")


if __name__ == "__main__":
    main()
