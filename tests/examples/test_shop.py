from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.shop import open_shop


@pytest.fixture
def ticket(shop):
    return shop.open_ticket(cents=2000)


def refund(shop, ticket, cents=500, key=None, **options):
    headers = {"Idempotency-Key": key} if key else {}
    body = {"order_id": ticket["order_id"], "cents": cents}
    return shop.http.post("/refunds", json=body, headers=headers, **options)


def test_a_key_pays_once_however_many_send_it(shop, ticket):
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda _: refund(shop, ticket, key=ticket["id"]).text, range(8)))
    assert len(set(answers)) == 1
    assert [entry["requests"] for entry in shop.ledger(ticket["order_id"])] == [8]
    assert refund(shop, ticket, cents=600, key=ticket["id"]).status_code == 409


def test_without_a_key_it_pays_twice_and_a_reversal_takes_one_back(shop, ticket):
    first, _ = refund(shop, ticket).json(), refund(shop, ticket)
    assert shop.http.get(f"/orders/{ticket['order_id']}").json()["refunded_cents"] == 1000
    shop.http.post(f"/refunds/{first['id']}/reversal")
    assert shop.http.get(f"/orders/{ticket['order_id']}").json()["refunded_cents"] == 500


def test_notes_can_be_looked_up_but_notes_and_mail_ignore_keys(shop, ticket):
    key, mail = {"Idempotency-Key": "ignored"}, {"order_id": ticket["order_id"], "to": "a@b", "text": "<b>"}
    for _ in range(2):
        note = shop.http.post(f"/tickets/{ticket['id']}/notes", json={"text": "hi"}, headers=key).json()
        shop.http.post("/mail", json=mail, headers=key)
    assert shop.http.get(f"/tickets/{ticket['id']}").json()["notes"][1] == note
    assert len(shop.ledger(ticket["order_id"], "mail")) == 2
    assert shop.http.get("/mail").status_code == 404
    assert "&lt;b&gt;" in shop.http.get("/").text


def test_a_stall_withholds_the_answer_to_a_change_that_was_made(shop, ticket):
    shop.stall("refund", ticket["order_id"])
    with pytest.raises(httpx.ReadTimeout):
        refund(shop, ticket, key=ticket["id"], timeout=1)
    assert refund(shop, ticket, key=ticket["id"]).is_success
    assert [entry["requests"] for entry in shop.ledger(ticket["order_id"])] == [2]


@pytest.mark.parametrize("cents", [0, -1, 2001, "500", 5.5, True, None])
def test_a_bad_amount_changes_nothing(shop, ticket, cents):
    assert refund(shop, ticket, cents).status_code == 422
    assert shop.ledger(ticket["order_id"]) == []


def test_other_bad_requests_are_refused(shop):
    assert shop.http.post("/refunds", content=b"{").status_code == 400
    assert shop.http.get("/orders/T-1001").status_code == 404
    assert shop.http.post("/refunds/x/reversal").status_code == 404


def test_the_ledger_outlives_the_process(tmp_path):
    with open_shop(tmp_path / "shop.db") as shop:
        refund(shop, shop.open_ticket())
    with open_shop(tmp_path / "shop.db") as shop:
        assert [entry["kind"] for entry in shop.ledger()] == ["refund"]
