"""Where a worker's workflows differ in priority, which session gets the turn that a wake-up stands for."""

import threading
from collections.abc import Callable, Mapping

from django.db import Error, connection

from controlplane.sdk.marking.definitions import Workflow
from sessions.lifecycle.priority import first_queued


class Order:
    def __init__(self, workflows: Mapping[str, Workflow], lost: Callable[[], set[str]]) -> None:
        """`lost` gives the sessions whose turn here may never return, though their claim is gone."""
        self._workflows, self._lost = workflows, lost
        self._choosing = threading.Lock()  # or threads that come free together would all choose the same
        self._chosen: set[str] = set()

    def give_turn(self, take: Callable[[str], bool]) -> bool:
        """To the first in the queue that `take` can claim. False if there is none, or no order to keep."""
        if len({workflow.priority for workflow in self._workflows.values()}) < 2:
            return False
        tried: set[str] = set()
        # Asked anew each time: after a rival took the first, it may have taken those behind it too.
        while session := self._choose(tried):
            try:
                if take(session):
                    return True
            finally:
                self._chosen.discard(session)
            tried.add(session)
        return False

    def _choose(self, tried: set[str]) -> str | None:
        with self._choosing:
            try:
                first = first_queued(self._workflows, besides=self._chosen - self._lost())
            except Error:  # the claim waits for the database
                return None
            finally:
                connection.close()
            if session := next((one for one in first if one not in tried), None):
                self._chosen.add(session)
            return session
