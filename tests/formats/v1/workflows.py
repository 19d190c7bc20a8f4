"""The program that wrote this folder's files. Like them, it never changes."""

from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

import controlplane as cp


@dataclass
class Order:
    total: Decimal
    placed: datetime
    notes: tuple[str, bytes]


@cp.step
def fetch_order() -> Order:
    return Order(Decimal("12.50"), datetime(2026, 1, 2, tzinfo=UTC), ("nul \0 half \ud83d", b"\xff"))


@cp.step
def reply(history: list[str]) -> str:
    return f"message {len(history)} " * 200


@cp.effect(idempotent=True, approval=True, promise="We are refunding {total}")
def refund(total: Decimal) -> str:
    return f"refunded {total}"


@cp.effect
def mail(lose_answer: bool) -> str:
    if lose_answer:
        raise ConnectionError("no answer")
    return "sent"


@cp.workflow
def survey() -> str:
    return cp.wait_for("rating")


@cp.workflow(labels="case")
def ticket(case: str) -> list:
    order, history = fetch_order(), []
    for _ in range(3):
        history.append(reply(history))
    paid, sent = cp.parallel(lambda: refund(order.total), lambda: mail(case == "in doubt"))
    cp.sleep(0)
    rating = cp.spawn(survey).result() if case == "waiting" else None
    return [order.notes, len("".join(history)), paid, sent, rating]
