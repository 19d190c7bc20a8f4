"""The sessions that one worker keeps warm. They hold no claim, and any may be dropped at any time."""

import gc
import threading
from collections.abc import Callable
from contextlib import suppress

from controlplane.contract.protocol import Bookmark, Claim, Snapshot
from controlplane.sdk.run import Run
from controlplane.sdk.warm.body import Body, is_forked

ClaimSince = Callable[[Claim, Bookmark | None], tuple[Snapshot, Bookmark] | None]
_CHECKPOINT_BYTES = 1024  # a rough weight, since most hold their large values in blobs


class WarmSessions:
    seconds = 600.0  # for how long one is kept
    from_steps = 50  # a shorter one is as quickly replayed
    most_bytes = 64_000_000  # of all their journals, as stored
    collect_after = 30.0  # seconds from a workflow's end until its memory is freed

    def __init__(self, claim_since: ClaimSince, most: int, tidy: Callable[[], object]) -> None:
        """`tidy` gives back what the calling thread has borrowed, such as a connection."""
        self._claim_since, self._most, self._tidy = claim_since, most, tidy
        self.on_keep: Callable[[str], None] = lambda session: None  # before its claim is given up
        self._collector: threading.Timer | None = None
        self._resting: dict[str, tuple[Body, int]] = {}  # by session, oldest first, each with its bytes
        self._threads: set[threading.Thread] = set()  # also of those in a turn, which have two each
        self._lock = threading.Lock()

    def __contains__(self, session: str) -> bool:
        return session in self._resting

    def claim(self, claim: Claim, new_run: Callable[[Snapshot], Run]) -> Run | None:
        """The run that rests here, if it may go on, and otherwise a new one. None without the claim."""
        if resting := self._resting.get(claim.session):
            body, since = resting[0], resting[0].bookmark
            if not (loaded := self._claim_since(claim, since)):
                return None
            if self.take(body):
                if body.bookmark is since and body.wake(*loaded):
                    return body.run
                body.drop()
        if not (loaded := self._claim_since(claim, None)):
            return None
        snapshot, bookmark = loaded
        run = new_run(snapshot)
        if len(snapshot.checkpoints) >= self.from_steps and not is_forked(snapshot):
            self._give_thread(run, bookmark)
        return run

    def _give_thread(self, run: Run, bookmark: Bookmark) -> None:
        with self._lock, suppress(RuntimeError):  # no thread is to be had
            self._threads = {thread for thread in self._threads if thread.is_alive()}
            if len(self._threads) - len(self._resting) < self._most:
                (body := Body(run, bookmark, self)).thread.start()
                self._threads.add(body.thread)
                run.body = body

    def keep(self, body: Body) -> bool:
        """Make room for it. False if it is too large."""
        session, run = body.run.claim.session, body.run
        size = run.store.size + _CHECKPOINT_BYTES * len(run.checkpoints)
        if size > self.most_bytes:
            return False
        with self._lock:
            if session in self._resting:
                self._resting.pop(session)[0].drop()
            self._resting[session] = body, size
            while len(self._resting) > self._most or self._bytes() > self.most_bytes:
                self._resting.pop(next(iter(self._resting)))[0].drop()
        with suppress(Exception):  # this is the workflow's thread, which must not see it
            self.on_keep(session)
        return True

    def _bytes(self) -> int:
        return sum(size for _, size in self._resting.values())

    def take(self, body: Body) -> bool:
        """Whoever gets True must wake it or drop it."""
        session = body.run.claim.session
        with self._lock:
            if is_here := session in self._resting and self._resting[session][0] is body:
                del self._resting[session]
            return is_here

    def drop(self, session: str) -> None:
        with self._lock:
            if resting := self._resting.pop(session, None):
                resting[0].drop()

    def tidy(self) -> None:
        with suppress(Exception):  # the session is none the worse
            self._tidy()

    def collect_soon(self) -> None:
        """Only a full collection frees a run that has lived long, and an idle process never makes one."""
        with self._lock, suppress(RuntimeError):
            if self._collector is None:
                collector = threading.Timer(self.collect_after, self._collect, [threading.current_thread()])
                collector.name, collector.daemon = "collector", True
                collector.start()
                self._collector = collector

    def _collect(self, ending: threading.Thread) -> None:
        with self._lock:
            self._collector = None
        ending.join()
        gc.collect()
