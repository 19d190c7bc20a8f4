"""What real workers run in the agents' tests."""

import controlplane as cp
from controlplane.agents import Compaction, Model
from tests.support import recorded
from tests.support.providers import MODELS
from tests.support.target import send


@cp.step
def fetch_order(order_id: str) -> dict:
    return {"id": order_id, "email": "pat@example.com", "notes": "<script>alert(1)</script> " * 20}


@cp.effect(approval=True, promise="We are refunding {cents} cents")
def refund(order_id: str, cents: int) -> dict:
    return {"refund": "re_1", "cents": cents}


@cp.workflow
def appraise(item: str) -> str:
    return cp.Agent(MODELS["anthropic"]).run(f"Appraise {item}")


def agent(model):
    tools = [fetch_order, refund, appraise]
    return cp.Agent(model, system="Be fair.", tools=tools, facts=True, compaction=Compaction(calls=3, keep=1))


@cp.workflow
def ticket(
    prompt: str = "Refund order A", model: str = MODELS["anthropic"], history: dict | None = None
) -> str:
    return agent(model).run(prompt, history=history)


@cp.workflow(sensitive=["email"])
def private_ticket() -> str:
    return agent(MODELS["anthropic"]).run("Refund order A")


@cp.workflow
def recorded_talk(number: int, model: str) -> list:
    def on_call(call_id):
        send(f"{number}/{call_id}", key=cp.idempotency_key())

    return recorded.recordings()[number].play(model, on_call).messages


@cp.step
def parcel_status(parcel: str) -> str:
    """Look up where a parcel is."""
    send("look-up")
    return "The parcel is in Lisbon."


@cp.workflow
def local_model(url: str) -> str:
    """A very small model calls a tool only when it must, and then never stops. So it goes by two names."""
    calling, talking = (
        Model(
            f"openai:{choice}",
            base_url=url,
            max_tokens=100,
            settings={"tool_choice": choice, "temperature": 0},
        )
        for choice in ("required", "none")
    )
    agent = cp.Agent(calling, fallback=[talking], tools=[parcel_status], system="Answer in one sentence.")
    return agent.run("Look up the status of parcel P7, and tell me where it is.")
