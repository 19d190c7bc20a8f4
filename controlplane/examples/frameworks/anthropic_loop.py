"""A tool loop on Anthropic's SDK, with streamed replies."""

import json
from collections.abc import Callable
from typing import Any

import anthropic
from anthropic.types import MessageParam, ToolResultBlockParam, ToolUseBlock

import controlplane as cp
from controlplane.examples.frameworks.desk import INSTRUCTIONS, read_ticket, refund_order
from controlplane.integrations.clients import wrap

client = wrap(anthropic.Anthropic())
TOOLS: dict[str, Callable[..., Any]] = {"read_ticket": read_ticket, "refund_order": refund_order}
SPECS: list[Any] = [anthropic.beta_tool(tool).to_dict() for tool in TOOLS.values()]


def result_of(call: ToolUseBlock) -> ToolResultBlockParam:
    try:
        content = json.dumps(TOOLS[call.name](**call.input))
    except cp.Rejected as rejection:
        content = str(rejection)
    return {"type": "tool_result", "tool_use_id": call.id, "content": content}


@cp.workflow(labels="ticket_id")
def anthropic_ticket(ticket_id: str) -> str:
    messages: list[MessageParam] = [{"role": "user", "content": f"Handle ticket {ticket_id}."}]
    while True:
        with client.messages.stream(
            model="claude-sonnet-4-5", max_tokens=1024, system=INSTRUCTIONS, tools=SPECS, messages=messages
        ) as stream:
            reply = stream.get_final_message()
        if reply.stop_reason != "tool_use":
            return "".join(block.text for block in reply.content if block.type == "text")
        results = [result_of(block) for block in reply.content if block.type == "tool_use"]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
