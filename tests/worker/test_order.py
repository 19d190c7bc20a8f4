"""Priority holds when many threads come free at once."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from controlplane.worker.order import Order
from sessions.models import Session
from tests.ownership.team import Team


@pytest.fixture
def queue(transactional_db):
    team = Team()
    workflows = {name: team.workflow(name, priority=points) for name, points in {"low": 0, "high": 5}.items()}
    ids = {name: [str(team.session(name).id) for _ in range(10)] for name in workflows}
    lost = set()
    return SimpleNamespace(order=Order(workflows, lost.copy), lost=lost, **ids)


def test_threads_that_choose_together_take_the_first_ones(queue):
    taken, all_chose = [], threading.Barrier(8)

    def take(session):
        taken.append(session)
        return all_chose.wait(60) >= 0

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(queue.order.give_turn, [take] * 8))
    assert sorted(taken) == sorted(queue.high[:8])


def test_after_losing_to_other_workers_it_takes_the_first_that_they_left(queue):
    asked = []

    def take(session):
        asked.append(session)
        Session.objects.filter(id__in=queue.high[:6]).update(state="waiting")
        return session not in queue.high[:6]

    assert queue.order.give_turn(take)
    assert asked == [queue.high[0], queue.high[6]]


def test_sessions_that_cannot_be_claimed_hide_no_other_workflows_and_are_tried_again_later(queue):
    for _ in range(2):
        asked = []
        assert not queue.order.give_turn(asked.append)
        assert asked == queue.high[:4] + queue.low[:4]


def test_a_session_whose_thread_is_lost_can_be_chosen_again(queue):
    asked = []

    def hang(session):
        queue.lost.add(session)
        return not queue.order.give_turn(asked.append)

    assert queue.order.give_turn(hang)
    assert asked[0] == queue.high[0]
