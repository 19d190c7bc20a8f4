"""Let a ToolNode make all its calls, though one of them must wait.

In plain code it cancels the calls that have not started when one raises. Which of them asked for approval
would depend on the threads' timing, and a replay could miss a recorded effect and take that for drift.
"""

from typing import Any

from langgraph.prebuilt import ToolNode

from controlplane.sdk.errors import Parked


def make_patient(graph: object) -> None:
    """Outside a session nothing parks, so the nodes behave there as before."""
    for node in getattr(graph, "nodes", {}).values():  # a remote subgraph has none
        if isinstance(node.bound, ToolNode) and "_run_one" not in vars(node.bound):
            _defer_parking(node.bound)


def _defer_parking(node: ToolNode) -> None:
    call, combine = node._run_one, node._combine_tool_outputs

    def call_or_note(*arguments: Any, **options: Any) -> Any:
        try:
            return call(*arguments, **options)
        except Parked as parked:
            return parked

    def combine_or_park(outputs: list[Any], *arguments: Any, **options: Any) -> Any:
        if any(isinstance(output, Parked) for output in outputs):
            raise Parked
        return combine(outputs, *arguments, **options)

    vars(node).update(_run_one=call_or_note, _combine_tool_outputs=combine_or_park)
