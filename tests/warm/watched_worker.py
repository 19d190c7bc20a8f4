"""A worker's module. The worker takes no message while the folder SWITCHES holds a file named by its pid."""

import os
from pathlib import Path

import controlplane as cp
from controlplane.worker.consumer import Consumer
from controlplane.worker.neighbours import Neighbours
from tests.support.waiting import wait_until

FOLDER = Path(os.environ["SWITCHES"])
DEAF = FOLDER / str(os.getpid())
Neighbours.patience = float(os.environ["PATIENCE"])
await_free_thread, note = Consumer.await_free_thread, Neighbours._note


def await_hearing(self):
    await_free_thread(self)
    if DEAF.exists():
        DEAF.write_text("deaf")
        wait_until(lambda: self.free_threads() == self.pool.limit or not DEAF.exists(), timeout=600)
        print("idle" if DEAF.exists() else "hearing")
        wait_until(lambda: not DEAF.exists(), timeout=600)


def note_aloud(self, session, keeper):
    note(self, session, keeper)
    print("heard of", session)


Consumer.await_free_thread, Neighbours._note = await_hearing, note_aloud


@cp.step
def answer(said: str) -> int:
    if said == "slowly":
        print("began slowly")
        wait_until((FOLDER / "go on").exists)
    return os.getpid()


@cp.workflow
def watched_chat() -> list[int]:
    print("from the top")
    for _ in range(50):
        cp.uuid()
    answered_by = []
    while (said := cp.wait_for("message")) is not None:
        answered_by.append(answer(said))
    return answered_by


@cp.workflow
def errand(how: str) -> int:
    return answer(how)
