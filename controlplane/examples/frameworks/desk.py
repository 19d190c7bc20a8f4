"""What the agents are told, and the two tools that they share."""

from typing import Any

import controlplane as cp
from controlplane.examples.refund import dollars, get, post

INSTRUCTIONS = (
    "You work at a shop's support desk. Read the ticket, refund what is left of its order if the reason "
    "is fair, and answer in one sentence."
)


@cp.step
def read_ticket(ticket_id: str) -> dict[str, Any]:
    """Read a ticket and the order that it is about."""
    ticket = get(f"/tickets/{ticket_id}")
    return {"reason": ticket["reason"], "order": get(f"/orders/{ticket['order_id']}")}


@cp.effect(
    idempotent=True,
    approval=lambda order_id, cents: cents > 5_000,
    promise=lambda order_id, cents: f"We are refunding {dollars(cents)} for order {order_id}.",
)
def refund_order(order_id: str, cents: int) -> dict[str, Any]:
    """Pay money back to the customer."""
    return post("/refunds", {"order_id": order_id, "cents": cents}, key=cp.idempotency_key())
