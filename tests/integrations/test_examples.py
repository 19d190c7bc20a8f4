import pytest

from sessions.actions.decide import decide
from sessions.actors import SYSTEM
from tests.support import desk
from tests.support.sessions import pause_of, result_of

pytestmark = pytest.mark.long


@pytest.fixture
def ticket(shop, providers):
    ticket = shop.open_ticket(cents=12_900)
    providers.answer = desk.clerk(ticket)
    return ticket


@pytest.mark.parametrize("sdk", ["anthropic", "openai"])
def test_an_sdk_loop_outlives_its_worker(installation, shop, providers, ticket, sdk):
    session = desk.refund_and_kill(installation, shop, ticket, f"{sdk}_loop", f"{sdk}_ticket", providers.env)
    assert result_of(session, timeout=240) == desk.ANSWER
    desk.assert_one_refund(shop, ticket)
    desk.assert_each_reply_was_paid_for_once(session, providers)


def test_a_graph_outlives_its_worker(installation, shop, providers, ticket):
    session = desk.refund_and_kill(
        installation, shop, ticket, "langgraph_agent", "langgraph_ticket", providers.env
    )
    question = pause_of(session)
    assert (question.reason, question.step) == ("question", "interrupt")
    decide(SYSTEM, question.id, "answer", value="Sorry!")
    assert result_of(session, timeout=240) == f"{desk.ANSWER} Sorry!"
    desk.assert_one_refund(shop, ticket)
    desk.assert_each_reply_was_paid_for_once(session, providers)
