"""How soon a second `up` is ready (the aim is 5 s), and what an idle installation takes (500 MB)."""

import argparse
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from tests.support.embedded import Home, family

MODULE = "controlplane.examples.refund"


def timed_start(home):
    began = time.monotonic()
    return home.up(MODULE), time.monotonic() - began


def measure(home, starts, idle):
    up, first = timed_start(home)
    later = []
    for _ in range(starts):
        up.stop()
        up, seconds = timed_start(home)
        later.append(seconds)
    print(f"First start: {first:.1f} s")
    print(f"Later starts: median {statistics.median(later):.1f} s, slowest {max(later):.1f} s of {starts}")

    processes = [psutil.Process(up.pid), *family(up)]
    for process in processes:
        process.cpu_percent()
    time.sleep(idle)
    busy = sum(process.cpu_percent() for process in processes if process.is_running())
    memory = [process.memory_full_info() for process in [processes[0], *family(up)]]
    # RSS counts PostgreSQL's buffers and every library once for each process. PSS shares them out.
    shared_out, resident = (sum(getattr(m, kind, m.rss) for m in memory) / 1e6 for kind in ("pss", "rss"))
    print(f"Idle for {idle:g} s: {shared_out:.0f} MB (PSS; summed RSS {resident:.0f} MB)", end="")
    print(f" in {len(memory)} processes, {busy:.1f}% of one core")
    up.stop()
    home.processes.clear()  # Their output is of no interest.


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=5)
    parser.add_argument("--idle", type=float, default=30, metavar="SECONDS")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, closing(Home(Path(folder))) as home:
        measure(home, options.starts, options.idle)
