"""Input tokens of the recorded conversations of 20 or more calls, with and without compaction.

The real loop and SDK send each request to a loopback server that answers as the recording did. A token is
counted as four characters of the request. Whether a model would still solve the task is not measured.
"""

import argparse
import os
from dataclasses import dataclass
from unittest import mock

import controlplane as cp
from controlplane import testing
from controlplane.agents import Compaction
from tests.support import recorded
from tests.support.providers import MODELS, Providers


@dataclass
class Totals:
    tokens: int = 0
    new: int = 0  # those past the start that a request shares with the one before, which no cache can serve
    effects: int = 0
    kept: int = 0


def measure(providers, talks, compaction):
    totals = Totals()
    for talk in talks:
        providers.reset(recorded.answer)

        @cp.workflow
        def play(talk=talk):
            return talk.play(MODELS["openai"], compaction=compaction).messages

        assert recorded.gist(testing.start(play).result) == recorded.gist(talk.messages)
        previous = ""
        for seen in providers.requests:
            text = f"{seen.body['tools']}{seen.body['messages']}"
            totals.tokens += len(text) // 4
            totals.new += (len(text) - len(os.path.commonprefix([previous, text]))) // 4
            previous = text
        last = providers.requests[-1]
        sent = [call["function"] for message in last.body["messages"] for call in message.get("tool_calls", [])]
        for call, function, output in zip(talk.calls, sent, last.results, strict=True):
            if recorded.is_effect(call["name"]):
                start = "".join(part["text"] for part in talk.outputs[call["id"]])[:200]
                totals.effects += 1
                totals.kept += function["name"] == call["name"] and output.startswith(start)
    return totals


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=Compaction.calls)
    parser.add_argument("--keep", type=int, default=Compaction.keep)
    options = parser.parse_args()
    if not (talks := [talk for talk in recorded.recordings() if len(talk.calls) >= 20]):
        raise SystemExit("Needs the recorded data sets: put them in ../shared/data, beside this checkout.")
    with Providers() as providers, mock.patch.dict(os.environ, providers.env):
        whole = measure(providers, talks, None)
        compacted = measure(providers, talks, Compaction(calls=options.calls, keep=options.keep))
    print(f"{len(talks)} conversations, {sum(len(talk.calls) for talk in talks)} tool calls")
    print(f"{'':12}{'input tokens':>14}{'not cacheable':>15}{'effects in the last context':>29}")
    for name, totals in (("whole", whole), ("compacted", compacted)):
        print(f"{name:12}{totals.tokens:>14,}{totals.new:>15,}{f'{totals.kept} of {totals.effects}':>29}")
    print(f"Compaction leaves {compacted.tokens / whole.tokens:.0%} of the input tokens.")


if __name__ == "__main__":
    main()
