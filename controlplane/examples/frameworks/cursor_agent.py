"""An agent that goes from Anthropic to Bedrock to Cursor as each fails, and keeps what it knows."""

import controlplane as cp
from controlplane.examples.frameworks.desk import INSTRUCTIONS, read_ticket, refund_order

agent = cp.Agent(
    model="anthropic:claude-sonnet-4-5",
    fallback=["bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0", "cursor:composer-2"],
    system=INSTRUCTIONS,
    tools=[read_ticket, refund_order],
)


@cp.workflow(labels="ticket_id")
def cursor_ticket(ticket_id: str) -> str:
    return agent.run(f"Handle ticket {ticket_id}.")
