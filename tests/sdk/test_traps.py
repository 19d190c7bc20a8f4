"""Ordinary code that must not turn into a wrong call, a changed value or a session with no way out."""

import asyncio
import enum
import threading
from dataclasses import dataclass
from pathlib import Path

import pydantic
import pytest

import controlplane as cp
from controlplane import testing


@dataclass
class Order:
    id: str


class Code(enum.Enum):
    EXPIRED = 54


class Declined(Exception):
    order: Order

    def __init__(self, code: Code, order):
        super().__init__("declined")
        self.code, self.order = code, order


def start_calling(function, *arguments):
    @cp.workflow
    def flow():
        return function(*arguments)

    return testing.start(flow)


def test_what_is_sent_is_what_was_approved_though_the_workflow_reuses_its_dict():
    sent = []

    @cp.effect(approval=True)
    async def pay(payment: dict):
        sent.append(dict(payment))

    @cp.workflow
    async def flow():
        payment = {"cents": 1}
        paying = pay(payment)
        payment["cents"] = 1_000_000
        await paying

    session = testing.start(flow)
    assert session.pause.arguments == {"payment": {"cents": 1}}
    session.approve()
    assert sent == [{"cents": 1}]


def test_each_attempt_of_an_effect_gets_the_recorded_arguments():
    sent = []

    @cp.effect(idempotent=True)
    def pay(payment: dict):
        payment["cents"] *= 100
        sent.append(payment["cents"])
        if len(sent) == 1:
            raise ConnectionError

    assert start_calling(pay, {"cents": 5}).state == "completed"
    assert sent == [500, 500]


def test_a_reading_is_taken_again_with_its_recorded_arguments():
    @cp.step(fresh_for=0)
    def count(query: dict) -> int:
        return query["page"]

    @cp.effect
    def report(): ...

    @cp.workflow
    def flow():
        query = {"page": 1}
        count(query)
        query["page"] = 2
        report()

    assert testing.start(flow).state == "completed"


def test_a_timeout_is_no_refusal_however_wide_raises_is():
    release, sent = threading.Event(), []

    @cp.effect(timeout=0.01, raises=Exception)
    def pay():
        sent.append(1)
        release.wait()

    @cp.workflow
    def flow():
        try:
            pay()
        except Exception:
            pay()

    session = testing.start(flow)
    reasons = [pause.reason for pause in session.pauses]
    release.set()
    assert reasons == ["in_doubt"]
    assert len(sent) <= 1


@pytest.mark.parametrize("nothing", [False, []])
def test_a_look_up_that_says_no_in_its_own_way_is_not_taken_for_found(nothing):
    @cp.effect(reconcile=lambda: nothing)
    def pay():
        raise ConnectionError

    assert start_calling(pay).pause.reason == "in_doubt"


def test_effects_that_share_a_name_are_each_undone_by_their_own_undo():
    undone = []

    class Payments:
        @cp.effect(undo=lambda made: undone.append(("refund", made)))
        def create(self):
            return "charge"

    class Tickets:
        @cp.effect(undo=lambda made: undone.append(("close", made)))
        def create(self):
            return "ticket"

    payments, tickets = Payments(), Tickets()

    @cp.workflow
    def flow():
        return [payments.create(), tickets.create()]

    testing.start(flow).rollback()
    assert undone == [("close", "ticket"), ("refund", "charge")]


def test_namesakes_that_cannot_be_told_apart_are_left_to_a_person():
    undone = []

    def shop(name):
        @cp.effect(undo=lambda made: undone.append((name, made)))
        def order():
            return name

        return order

    north, south = shop("north"), shop("south")

    @cp.workflow
    def flow():
        return [north(), south()]

    session = testing.start(flow)
    session.rollback()
    assert undone == []
    assert len(session.pause.details["remaining"]) == 2


def test_a_broken_link_does_not_keep_a_doubt_from_being_settled():
    @cp.effect(link="https://shop.example/{order[number]}")
    def pay(order: dict):
        raise ConnectionError

    session = start_calling(pay, {"id": 1})
    session.cancel()
    session.decide("not_happened")
    assert session.state == "cancelled"


def test_errors_that_share_a_name_keep_their_class():
    billing, crm = (type("NotFound", (Exception,), {"__module__": name}) for name in ("billing", "crm"))

    @cp.step(raises=(billing, crm))
    def find():
        raise crm

    @cp.workflow
    def flow():
        try:
            find()
        except Exception as error:
            return type(error).__module__

    assert testing.start(flow).result == "crm"


def test_the_annotated_attributes_of_an_error_keep_their_classes():
    @cp.step(raises=Declined)
    def check():
        raise Declined(Code.EXPIRED, Order("A1"))

    @cp.workflow
    def flow():
        try:
            check()
        except Declined as error:
            return [error.code is Code.EXPIRED, isinstance(error.order, Order)]

    assert testing.start(flow).result == [True, True]


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Path | str, "https://shop.example/a"),
        (Path | str, Path("a")),
        (Order | dict, {"id": "A1"}),
        (list[Code | int], [54]),
    ],
)
def test_a_union_does_not_turn_a_plain_value_into_a_class(annotation, value):
    seen = []

    @cp.step
    def read() -> annotation:
        return value

    @cp.workflow
    def flow():
        seen.append(read())
        cp.sleep(5)

    testing.start(flow).skip()
    assert seen == [value, value]


def test_retry_does_not_pass_on_an_effects_result_without_its_class():
    @cp.effect
    def place():
        return Order("A1")

    session = start_calling(place)
    session.decide("retry")
    assert session.pause.reason == "bad_output"
    assert len(session.calls(place)) == 1


def test_a_parallel_that_is_never_awaited_does_not_pass_for_done():
    @cp.effect
    async def pay():
        await asyncio.sleep(0)

    @cp.workflow
    async def flow():
        cp.parallel(pay, pay)

    assert "cp.parallel was called but never awaited" in testing.start(flow).pause.message


@dataclass
class Price:
    cents: int

    def __post_init__(self):
        self.cents += 30  # a fee


def test_a_child_gets_its_input_without_a_constructor_running_again():
    @cp.workflow
    def priced(price: Price):
        return price.cents

    @cp.workflow
    def flow():
        return cp.spawn(priced, Price(100)).result()

    assert testing.start(flow).result == 130


def test_an_approvers_edit_is_sent_as_it_is_recorded():
    @cp.effect(approval=True)
    def pay(price: Price):
        return price.cents

    session = start_calling(pay, Price(100))
    session.approve(price={"cents": 50})
    assert session.result == session.steps[0].arguments["price"]["cents"] == 80


def test_an_undo_that_cannot_take_the_result_is_refused_before_a_rollback_needs_it():
    with pytest.raises(cp.UsageError, match="one argument"):

        @cp.effect(undo=lambda order_id, cents: None)
        def pay(order_id, cents): ...


def test_an_effects_copy_of_a_model_is_equal_and_its_own():
    class Basket(pydantic.BaseModel, extra="allow", frozen=True):
        items: list[Order]

    basket = Basket(items=[Order("A1")], tags=["gift"])

    @cp.effect
    def empty(given):
        alike = given == basket
        given.items[0].id = ""
        given.tags.clear()
        return alike

    assert start_calling(empty, basket).result is True
    assert basket == Basket(items=[Order("A1")], tags=["gift"])
