"""A support desk's tools around a ledger, and a way to run an agent on the in-memory journal."""

import controlplane as cp
from controlplane import testing
from tests.support.providers import MODELS, Say

CLAUDE, BEDROCK, GPT = MODELS.values()
LEDGER = []


@cp.step(raises=KeyError)
def fetch_order(order_id: str) -> dict:
    """Look an order up."""
    if order_id == "missing":
        raise KeyError(order_id)
    return {"id": order_id, "total": 100, "notes": "fragile " * 100}


@cp.effect(approval=lambda cents: cents >= 50, promise="We are refunding {cents} cents")
def refund(order_id: str, cents: int) -> dict:
    LEDGER.append((order_id, cents))
    return {"refund": f"re_{len(LEDGER)}", "cents": cents}


def fetches(order_id="A"):
    return Say(calls=[("fetch_order", {"order_id": order_id})])


def refunds(cents, order_id="A"):
    return Say(calls=[("refund", {"order_id": order_id, "cents": cents})])


def workflow_of(model=CLAUDE, **options):
    agent = cp.Agent(model, **{"system": "Be fair.", "tools": [fetch_order, refund], **options})

    @cp.workflow
    def ticket():
        return agent.run("Refund order A")

    return ticket


def run(model=CLAUDE, **options):
    return testing.start(workflow_of(model, **options))


def override(session, **overrides):
    session._stored.overrides = overrides
