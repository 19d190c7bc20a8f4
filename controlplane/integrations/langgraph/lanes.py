"""A branch for each node and tool that LangGraph runs, so that their steps keep their identity.

A node that runs again, after an interrupt, a retry or a crash, gets a new branch of the same name.
Its calls are thus counted from one again, and find their records.
"""

import asyncio
import json
import threading
from collections import Counter
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables.config import var_child_runnable_config

from controlplane.sdk.branch import Branch
from controlplane.sdk.errors import Parked
from sessions.values import digest


def mark_of(task: str) -> str:
    """The part of a task's id, or of a namespace that ends in one, that its steps' keys hold."""
    return f":{task.rpartition(':')[2].partition('|')[0][-12:]}/"


@dataclass(eq=False)
class _Lane:
    branch: Branch
    namespace: str = ""
    parent: "_Lane | None" = None
    opened_by: UUID | None = None
    user: UUID | None = None  # the runnable that called its last step
    tools: Counter[str] = field(default_factory=Counter)

    def is_under(self, other: "_Lane") -> bool:
        return self.parent is not None and (self.parent is other or self.parent.is_under(other))


class Lanes(BaseCallbackHandler):
    raise_error = True
    run_inline = True

    def __init__(self, branch: Branch) -> None:
        self._root = _Lane(branch)
        self._runs: dict[UUID | None, _Lane] = {}
        self._open: set[_Lane] = set()  # running or parked
        self._lock = threading.RLock()
        self.branch = _Switch(self, branch)

    def current(self) -> Branch:
        run_id = getattr((var_child_runnable_config.get() or {}).get("callbacks"), "parent_run_id", None)
        lane = self._runs.get(run_id, self._root)
        if lane is self._root:
            lane.branch.misused("In a graph, steps can be called only from nodes, edges and tools.")
        if lane.user != run_id:  # LangGraph moves between threads as it goes from a node to its edges
            lane.user = run_id
            lane.branch.adopt()
        return lane.branch

    def has_parked(self, task: str) -> bool:
        return any(mark_of(task) in lane.branch.path for lane in self._parked())

    def parked_in(self, namespace: str) -> bool:
        return any(lane.namespace.startswith(namespace) for lane in self._parked())

    def _parked(self) -> list[_Lane]:
        with self._lock:
            return [lane for lane in self._open if lane.branch.parked]

    def on_chain_start(self, serialized: Any, inputs: Any, **run: Any) -> None:
        parent = self._runs.get(run["parent_run_id"], self._root)
        namespace = (run.get("metadata") or {}).get("langgraph_checkpoint_ns", parent.namespace)
        if namespace == parent.namespace:
            self._runs[run["run_id"]] = parent
        else:
            node = namespace.rpartition("|")[2].partition(":")[0]
            self._add(run["run_id"], parent, namespace, _short(node) + mark_of(namespace).rstrip("/"))

    def on_tool_start(self, serialized: Any, input_str: str, **run: Any) -> None:
        """Tools start in any order, and models repeat call ids, so a call goes by what it asks for."""
        parent = self._runs.get(run["parent_run_id"], self._root)
        asked = json.dumps(run.get("inputs") or input_str, sort_keys=True, default=lambda _: None)
        name = f"{_short(serialized['name'])}.{digest(asked)[:8]}"
        with self._lock:
            parent.tools[name] += 1
            self._add(run["run_id"], parent, parent.namespace, f"{name}.{parent.tools[name]}")

    def on_chain_end(self, outputs: Any, **run: Any) -> None:
        self._close(run["run_id"])

    def on_chain_error(self, error: BaseException, **run: Any) -> Any:
        self._close(run["run_id"], parked=isinstance(error, Parked))

    def on_tool_end(self, output: Any, **run: Any) -> None:
        self._close(run["run_id"])

    def on_tool_error(self, error: BaseException, **run: Any) -> None:
        self._close(run["run_id"])

    def _add(self, run_id: UUID, parent: _Lane, namespace: str, name: str) -> None:
        with self._lock:
            self._runs[run_id] = lane = _Lane(parent.branch.child(name), namespace, parent, run_id)
            self._open.add(lane)

    def _close(self, run_id: UUID, *, parked: bool = False) -> None:
        with self._lock:
            # The tools of a node that waits may not all have started yet, and must still find it.
            lane = self._runs.get(run_id) if parked else self._runs.pop(run_id, None)
            if lane is None or lane.opened_by != run_id:
                return
            lane.branch.parked |= parked
            if not lane.branch.parked:
                ended = {lane, *(other for other in self._open if other.is_under(lane))}
                self._open -= {other for other in ended if not other.branch.parked}


class AsyncLanes(Lanes):
    async def on_chain_error(self, error: BaseException, **run: Any) -> None:
        """LangGraph cancels the other tasks when one raises, so a node that must wait lets them finish."""
        lane = self._runs.get(run["run_id"])
        super().on_chain_error(error, **run)
        if lane and lane.parent and lane.opened_by == run["run_id"] and isinstance(error, Parked):
            while self._busy_under(lane.parent) and not lane.branch.run.over:
                await asyncio.sleep(0.01)

    def _busy_under(self, parent: _Lane) -> bool:
        with self._lock:
            return any(lane.is_under(parent) and not lane.branch.parked for lane in self._open)


class _Switch(Branch):
    """The branch that a graph's threads and tasks inherit. It hands each call to the lane it is made in."""

    def __init__(self, lanes: Lanes, branch: Branch) -> None:
        super().__init__(branch.run, branch.path)
        self._lanes = lanes

    def here(self) -> Branch:
        return self._lanes.current()


def _short(name: str) -> str:
    return quote(name, safe="", errors="replace")[:60]
