"""The one event loop on which all async steps run, so that clients made at import time keep working."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

_lock = threading.Lock()
_loops: list[asyncio.AbstractEventLoop] = []
os.register_at_fork(after_in_child=_loops.clear)


def _shared() -> asyncio.AbstractEventLoop:
    with _lock:
        if not _loops:
            _loops.append(asyncio.new_event_loop())
            # Every session's `asyncio.to_thread` lands here, and the default would run only a few at once.
            _loops[0].set_default_executor(ThreadPoolExecutor(10_000))
            threading.Thread(target=_loops[0].run_forever, name="async-steps", daemon=True).start()
        return _loops[0]


def submit(awaitable: Awaitable[Any], future: Future[Any]) -> Callable[[], object]:
    """Await it in the caller's context and settle `future`. Returns a way to cancel it."""

    async def settle() -> None:
        try:
            future.set_result(await awaitable)
        except BaseException as error:  # even SystemExit must not stop the loop of every other session
            future.set_exception(error)

    return asyncio.run_coroutine_threadsafe(settle(), _shared()).cancel
