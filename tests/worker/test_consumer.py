"""When a full worker takes more work."""

from types import SimpleNamespace

import pytest

from controlplane.worker import consumer
from controlplane.worker.consumer import BATCH, Consumer


@pytest.mark.parametrize(
    ("slots", "running", "writing", "free_then"),
    [
        pytest.param(12, 11, 11, 12, id="all are writing, and end"),
        pytest.param(200, 199, 199, BATCH, id="no more than it takes at once"),
        pytest.param(12, 11, 5, 1, id="most are inside a step"),
        pytest.param(1, 0, 0, 1, id="none is running"),
    ],
)
def test_it_waits_for_more_free_threads_only_while_most_sessions_are_writing(
    monkeypatch, slots, running, writing, free_then
):
    requests = set(range(running))
    monkeypatch.setattr(consumer.state, "reserved_requests", requests)
    monkeypatch.setattr(consumer.batches, "_unfinished", set(range(writing)))
    monkeypatch.setattr(
        consumer, "time", SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: requests.pop())
    )
    Consumer.gather_threads(SimpleNamespace(free_threads=lambda: slots - len(requests)))
    assert slots - len(requests) == free_then


def test_it_waits_only_so_long_for_writes_that_hang(monkeypatch):
    slept = []
    monkeypatch.setattr(consumer.state, "reserved_requests", {1})
    monkeypatch.setattr(consumer.batches, "_unfinished", {1})
    monkeypatch.setattr(consumer, "time", SimpleNamespace(monotonic=lambda: sum(slept), sleep=slept.append))
    Consumer.gather_threads(SimpleNamespace(free_threads=lambda: 1))
    assert sum(slept) == pytest.approx(consumer.GATHERING, abs=0.003)
