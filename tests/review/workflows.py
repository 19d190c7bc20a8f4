from dataclasses import dataclass
from datetime import date

import controlplane as cp
from tests.support.target import send


@dataclass
class Order:
    cents: int
    email: str
    placed: date


@cp.step
def fetch(order: str) -> Order:
    send(f"fetch {order}")
    return Order(100, "ada@example.com", date(2026, 1, 2))


@cp.step
def stock(order: str) -> int:
    return send(f"stock {order}", look=True)


@cp.effect(idempotent=True)
def take_back(receipt: str) -> None:
    send(f"undo {receipt}", key=cp.idempotency_key())


@cp.effect(undo=take_back)
def reserve(order: str) -> str:
    send(f"reserve {order}")
    return f"reserve {order}"


@cp.effect(undo=take_back, approval=lambda cents: cents > 1000, promise="We are refunding order {order}")
def refund(order: str, cents: int) -> str:
    send(f"refund {order}")
    return f"refund {order}"


@cp.effect
def notify(order: str, email: str) -> None:
    send(f"notify {order}")


@cp.workflow(sensitive=["email"], labels=["order"])
def ticket(order: str, mail: bool = False, wait: bool = False) -> str:
    found = fetch(order)
    reserve(order)
    stock(order)
    refund(order, found.cents)
    if mail:
        notify(order, found.email)
    if wait:
        cp.wait_for("parcel")
    return f"{found.cents} cents in {found.placed.year}"


@cp.workflow
def batch(order: str, wait: bool = False) -> str:
    stock(order)
    return cp.spawn(ticket, order, wait=wait).result()


@cp.step(retries=0)
def check(order: str) -> int:
    if not send(f"mended {order}", look=True):
        raise ConnectionError("The warehouse is down")
    return 1


@cp.workflow(labels=["order"])
def shaky(order: str) -> str:
    refund(order, 250)
    check(order)
    return reserve(order)
