"""Keeping a benchmark from taking its machine down."""

import os
import shutil
import signal
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress

import psutil

MOST = {"MB": 4000, "processes": 100, "threads": 6000}
LEAST_DISK = 5e9


def _used():
    used, own = dict.fromkeys(MOST, 0), psutil.Process()
    for process in (own, *own.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            used["MB"] += process.memory_info().rss // 10**6
            used["threads"] += process.num_threads()
            used["processes"] += 1
    return used


def _disk_is_short():
    return shutil.disk_usage(tempfile.gettempdir()).free < LEAST_DISK


@contextmanager
def capped():
    """Stops as Ctrl-C does once this process and its children pass a cap. Yields the most that they used."""
    peak, over = dict.fromkeys(MOST, 0), threading.Event()

    def watch():
        while not over.wait(0.5):
            peak.update({name: max(peak[name], count) for name, count in _used().items()})
            if any(peak[name] > MOST[name] for name in MOST) or _disk_is_short():
                print(f"Stopping: the disk is nearly full, or {peak} passes {MOST}.", file=sys.stderr)
                os.kill(os.getpid(), signal.SIGINT)
                return

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        over.set()
