"""Keeping a benchmark from taking its machine down."""

import os
import shutil
import signal
import sys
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


@contextmanager
def capped():
    """Stops as Ctrl-C does once this process and its children pass a cap. Yields the most that they used."""
    peak, over = dict.fromkeys(MOST, 0), threading.Event()

    def watch():
        while not over.wait(0.5):
            peak.update({name: max(peak[name], count) for name, count in _used().items()})
            if any(peak[name] > MOST[name] for name in MOST) or shutil.disk_usage(".").free < LEAST_DISK:
                print(f"Stopping: the disk is nearly full, or {peak} passes {MOST}.", file=sys.stderr)
                os.kill(os.getpid(), signal.SIGINT)
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        over.set()
