"""Refund an order, then hand the rest of the ticket to an agent that connects with `controlplane mcp`."""

from typing import Any

import controlplane as cp
from controlplane.examples.refund import fetch_order, fetch_ticket, refund


@cp.workflow(labels="ticket_id")
def refund_and_follow_up(ticket_id: str) -> Any:
    ticket = fetch_ticket(ticket_id)
    order = fetch_order(ticket["order_id"])
    refund(order["id"], order["cents"])
    task = cp.spawn(
        "follow_up",
        goal="Find out why this order went wrong, and write to the customer. Get the mail approved first.",
        memory={"order": order["id"], "email": order["email"], "complaint": ticket["reason"]},
    )
    return task.result()
