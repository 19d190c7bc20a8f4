"""When a full worker takes more work."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from celery import bootsteps

from controlplane.worker import consumer
from controlplane.worker.consumer import BATCH, Consumer


class Full(Consumer):
    """A turn ends at each of the first `ends` sleeps, the newest first. It takes work once, and stops."""

    def __init__(self, ages, ends):
        self.requests = {n: SimpleNamespace(time_start=100 - age) for n, age in enumerate(ages)}
        self.ends, self.slept, self.pool = ends, 0, SimpleNamespace(limit=len(ages))
        self.blueprint = SimpleNamespace(state=bootsteps.RUN)
        self.create_task_handler = self.task_consumer = self.on_ready = self.connection = Mock()
        self.connection.drain_events = lambda timeout: setattr(self.blueprint, "state", bootsteps.CLOSE)

    def sleep(self, seconds):
        self.slept += seconds / 10  # so that many can end within the longest wait
        if self.ends:
            self.ends -= 1
            self.requests.popitem()


@pytest.mark.parametrize(
    ("ages", "writing", "ends", "free_then"),
    [
        pytest.param([0] * 12, 12, 12, 12, id="short turns, all writing"),
        pytest.param([0] * 200, 200, 200, BATCH, id="no more than it takes at once"),
        pytest.param([0] * 12, 5, 12, 1, id="most are inside a step"),
        pytest.param([60, 60, 60, 0], 4, 4, 1, id="the others are long"),
        pytest.param([60, 60, 0, 0], 4, 4, 2, id="one other is short"),
        pytest.param([0] * 12, 12, 3, 3, id="the writes hang"),
    ],
)
def test_it_waits_for_more_free_threads_only_while_short_turns_are_writing(
    monkeypatch, ages, writing, ends, free_then
):
    worker = Full(ages, ends)
    clock = SimpleNamespace(monotonic=lambda: worker.slept, time=lambda: 100, sleep=worker.sleep)
    monkeypatch.setattr(consumer, "time", clock)
    monkeypatch.setattr(consumer.state, "requests", worker.requests)
    monkeypatch.setattr(consumer.state, "reserved_requests", worker.requests)
    worker.writes = lambda: writing
    for name in ("running", "last_poll"):
        monkeypatch.setattr(Consumer, name, getattr(Consumer, name))
    worker.loop()
    assert worker.free_threads() == free_then
    assert worker.slept < consumer.GATHERING + 0.001
