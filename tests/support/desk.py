"""The trial that every framework's example goes through."""

from sessions.actions.decide import decide
from sessions.actors import SYSTEM
from sessions.models import Worker
from tests.support.providers import Say, script
from tests.support.sessions import begin, pause_of

ANSWER = "The order is refunded."


def clerk(ticket):
    """What a model that handles this ticket says, turn by turn."""
    return script(
        Say(calls=[("read_ticket", {"ticket_id": ticket["id"]})]),
        Say(calls=[("refund_order", {"order_id": ticket["order_id"], "cents": 12_900})]),
        ANSWER,
    )


def refund_and_kill(installation, shop, ticket, module, workflow, env):
    """Approve the refund for less, kill -9 the worker once the shop has paid, and start another."""
    example, order = f"controlplane.examples.frameworks.{module}", ticket["order_id"]
    env = env | {"SHOP_URL": shop.url}

    def start_worker():
        worker = installation.worker(example, env=env, wait=False)
        joined = Worker.objects.filter(pid=worker.pid).exists
        worker.wait_until(joined, "the worker joined", timeout=240, interval=0.2)  # frameworks import slowly
        return worker

    worker = start_worker()
    session = begin(workflow, ticket_id=ticket["id"])
    worker.wait_until(session.pauses.exists, "a pause", timeout=240, interval=0.2)
    approval = pause_of(session)
    assert (approval.reason, approval.step, shop.ledger(order)) == ("approval", "refund_order", [])
    shop.stall("refund", order, 600)
    decide(SYSTEM, approval.id, "approve", value={"cents": 9_900})
    worker.wait_until(lambda: shop.ledger(order), "the refund")
    worker.kill()
    assert session.checkpoints.get(name="refund_order").status == "running"
    start_worker()
    return session


def assert_one_refund(shop, ticket):
    (refund,) = shop.ledger(ticket["order_id"])
    assert (refund["cents"], refund["requests"]) == (9_900, 2)


def assert_each_reply_was_paid_for_once(session, providers):
    costs = [checkpoint.facts["usd"] for checkpoint in session.checkpoints.filter(name="model")]
    assert len(costs) == len(providers.requests) == 3 and all(costs)
    assert "9900" in providers.requests[-1].results[-1]
