import httpx
import pytest

from controlplane import testing
from controlplane.examples import refund as example


@pytest.fixture(autouse=True)
def at_the_shop(shop, monkeypatch):
    with httpx.Client(base_url=shop.url, trust_env=False) as client:
        monkeypatch.setattr(example, "shop", client)
        yield


def run(ticket):
    return testing.start(example.refund_ticket, {"ticket_id": ticket["id"]})


def test_the_customer_is_told_the_amount_that_was_approved(shop):
    ticket = shop.open_ticket(cents=12_900)
    session = run(ticket)
    assert shop.ledger(ticket["order_id"]) == []
    session.approve(cents=4_000)
    refund, note, mail = shop.ledger(ticket["order_id"])
    assert session.result["refunded_cents"] == refund["cents"] == 4_000
    assert "$40.00" in note["text"]
    assert "$40.00" in mail["text"]


def test_a_rejected_refund_is_explained_and_not_paid(shop):
    ticket = shop.open_ticket(cents=12_900)
    run(ticket).reject()
    note, mail = shop.ledger(ticket["order_id"])
    assert (note["kind"], mail["kind"]) == ("note", "mail")
    assert "cannot refund" in mail["text"]


def test_an_amount_that_the_shop_refuses_is_an_error_and_no_doubt(shop):
    session = run(shop.open_ticket(cents=12_900))
    session.approve(cents=20_000)
    session.skip(60)
    assert session.pause.reason == "error"
    assert "the order's total" in session.pause.message


def test_a_ticket_is_refunded_once_and_an_unknown_one_never(shop):
    ticket = shop.open_ticket()
    assert run(ticket).state == "completed"
    assert "refunded already" in run(ticket).error
    assert "There is no ticket 'T-0'" in run({"id": "T-0"}).error


def test_a_rollback_reverses_the_refund(shop):
    ticket = shop.open_ticket()
    run(ticket).rollback()
    assert [entry["kind"] for entry in shop.ledger(ticket["order_id"])][-1] == "reversal"
