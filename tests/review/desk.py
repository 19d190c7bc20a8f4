"""A support agent whose layers a test can change one at a time. Its steps:

1 customer, 2 model, 3 look_up, 4 model, 5 pay, 6 model, 7 close
"""

import controlplane as cp
from controlplane.agents import transcript
from tests.support.providers import MODELS, Say
from tests.support.target import send

SYSTEM_PROMPT = "Refund what was lost."


@cp.step
def customer(order: str) -> dict:
    return {"name": "Ada", "email": "ada@example.com"}


@cp.step
def look_up(order: str) -> dict:
    """The order's parcel."""
    return {"scans": send(f"scan {order}", look=True)}


@cp.effect
def pay(order: str, cents: int) -> str:
    """Refund an order."""
    send(f"pay {order}")
    return "paid"


@cp.effect
def close(order: str, reason: str, email: str) -> None:
    send(f"close {order}")


def build(system=SYSTEM_PROMPT, ask="Help with order {}", remembers="Welcome back.", reason="refunded"):
    agent = cp.Agent(MODELS["anthropic"], system=system, tools=[look_up, pay])

    @cp.workflow(name="desk", sensitive=["email", "name", "number"], labels=["order"])
    def desk(order: str) -> str:
        email = customer(order)["email"]
        answer = agent.run(ask.format(order), history=[transcript.user("Hello"), transcript.said(remembers)])
        close(order, reason, email)
        return answer

    return desk


def answers(seen):
    """The stand-in model. A stingy prompt, or OpenAI's model, refunds less."""
    order = seen.said[-1].split()[-1]
    cents = 40 if "stingy" in seen.system or seen.provider == "openai" else 100
    calls = [("look_up", {"order": order}), ("pay", {"order": order, "cents": cents})]
    return Say(calls=[calls[seen.turn - 1]]) if seen.turn < 3 else Say("Refunded.")
