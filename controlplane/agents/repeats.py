"""Noticing a model that goes round in circles."""

import json
from collections.abc import Sequence

from controlplane.agents.transcript import Call

LONGEST_CYCLE = 3


class Repeats:
    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._rounds: list[str] = []

    def circling(self, calls: Sequence[Call]) -> bool:
        """Notes a reply's calls. True if they end a cycle that has now come more than `limit` times."""
        self._rounds.append(json.dumps([[call["name"], call["arguments"]] for call in calls], sort_keys=True))
        if self._limit is None:
            return False
        times = self._limit + 1
        return any(
            self._rounds[-length * times :] == self._rounds[-length:] * times
            for length in range(1, LONGEST_CYCLE + 1)
        )

    def forget(self) -> None:
        self._rounds.clear()
