"""A tool loop on OpenAI's SDK."""

import json
from collections.abc import Callable
from typing import Any

import openai

import controlplane as cp
from controlplane.examples.frameworks.desk import INSTRUCTIONS, read_ticket, refund_order
from controlplane.integrations.clients import wrap

client = wrap(openai.OpenAI())
TOOLS: dict[str, Callable[..., Any]] = {"read_ticket": read_ticket, "refund_order": refund_order}


def spec(name: str, **types: str) -> Any:
    properties = {argument: {"type": kind} for argument, kind in types.items()}
    schema = {"type": "object", "properties": properties, "required": list(types)}
    function = {"name": name, "description": TOOLS[name].__doc__, "parameters": schema}
    return {"type": "function", "function": function}


SPECS = [spec("read_ticket", ticket_id="string"), spec("refund_order", order_id="string", cents="integer")]


def result_of(call: Any) -> dict[str, str]:
    try:
        content = json.dumps(TOOLS[call.function.name](**json.loads(call.function.arguments)))
    except cp.Rejected as rejection:
        content = str(rejection)
    return {"role": "tool", "tool_call_id": call.id, "content": content}


@cp.workflow(labels="ticket_id")
def openai_ticket(ticket_id: str) -> str:
    messages: list[Any] = [
        {"role": "system", "content": INSTRUCTIONS},
        {"role": "user", "content": f"Handle ticket {ticket_id}."},
    ]
    while True:
        reply = client.chat.completions.create(model="gpt-4.1", tools=SPECS, messages=messages).choices[0]
        if not reply.message.tool_calls:
            return reply.message.content or ""
        messages += [reply.message, *map(result_of, reply.message.tool_calls)]
