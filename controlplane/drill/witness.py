"""What the workers' notes say about each call."""

import json
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(slots=True)
class Seen:
    """Times are on the machine's monotonic clock, which its processes share."""

    runs: int = 0
    last_reached: float = 0.0  # when the latest run's worker came to the call, before it asked the journal
    finished: float | None = None  # when the journal first acknowledged its result
    results: list[str | None] = field(default_factory=list)  # of an effect's runs that returned
    keyed: bool = False
    underway: list[int] = field(default_factory=list)  # processes that may yet send the effect

    @property
    def ran_again(self) -> bool:
        return self.finished is not None and self.last_reached > self.finished


class Witness:
    def __init__(self, path: Path) -> None:
        path.touch()
        self.path = path
        self.calls: dict[tuple[str, str], Seen] = defaultdict(Seen)
        self.ready: set[int] = set()
        self.runs = self.finished = 0
        self._offset = 0
        self._lock = threading.Lock()

    def read(self) -> "Witness":
        with self._lock, self.path.open("rb") as file:
            file.seek(self._offset)
            whole = file.read().rpartition(b"\n")[0]
            self._offset += len(whole)
            for line in filter(None, whole.split(b"\n")):
                try:
                    note = json.loads(line)
                except ValueError:
                    continue
                self._take(note)
        return self

    def _take(self, note: dict[str, Any]) -> None:
        event, pid = note["event"], note["pid"]
        if event == "ready":
            self.ready.add(pid)
            return
        seen = self.calls[note["session"], note["key"]]
        if event == "intends":
            seen.underway.append(pid)
        elif event == "ran":
            self.runs += 1
            seen.runs, seen.last_reached = seen.runs + 1, max(seen.last_reached, note["reached"])
        elif event == "finished":
            self.finished += 1
            seen.finished = min(seen.finished or note["at"], note["at"])
        elif pid in seen.underway:
            seen.underway.remove(pid)
        if event == "returned":
            seen.results.append(note["result"])
            seen.keyed = note["keyed"]
