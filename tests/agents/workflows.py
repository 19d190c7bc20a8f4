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
    """The workflow makes the look-up itself, since a very small model cannot be relied on to call a tool."""
    model = Model("openai:local", base_url=url, max_tokens=200, settings={"temperature": 0})
    talk = cp.Agent(model, system="Answer in one short sentence.").conversation()
    talk.send("I am waiting for parcel P7.")
    return talk.send(f"{parcel_status('P7')} Where is my parcel?")
