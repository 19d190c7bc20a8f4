"""Steady sessions, API calls, pages and sockets on `controlplane up`. Exits 1 if its footprint grows."""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
from collections import defaultdict, deque
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import psutil
from websockets.sync.client import connect

from controlplane.drill.orders import SIGNAL
from controlplane.drill.target import Target
from tests.support.embedded import Home

WINDOWS = 5  # the first is for warming up
# How far the last window's median may lie above the second's.
SLACK = {"MiB": 5, "threads": 5, "open files": 5, "connections": 5}


class Traffic:
    def __init__(self, home, link, target, stack):
        token = home.run("token", "admin").stdout.strip()
        options = {"trust_env": False, "timeout": 60}
        headers = {"Authorization": f"Bearer {token}"}
        self.api = stack.enter_context(
            httpx.Client(base_url=f"{home.url}/api/v1", headers=headers, **options)
        )
        self.pages = stack.enter_context(httpx.Client(base_url=home.url, follow_redirects=True, **options))
        self.pages.get(link).raise_for_status()
        self.url, self.target, self.sockets = home.url, target, deque()
        self.requests = 0
        stack.callback(lambda: [socket.close() for socket in self.sockets])

    def call(self, client, path, body=None):
        self.requests += 1
        return client.request("GET" if body is None else "POST", path, json=body).raise_for_status()

    def order(self, number):
        body = {"workflow": "drill_order", "input": {"order": number}}
        session = self.call(self.api, "/sessions", body).json()["id"]
        if number % 10 == 7:
            self.call(self.api, f"/sessions/{session}/signal", {"name": SIGNAL})
        if number % 4 == 0:
            pages = ["/", "/sessions/", f"/sessions/{session}/"]
            self.call(self.pages, pages[number // 4 % len(pages)])
        if number % 10 == 0:
            self.approve()
            self.open_a_tab()
        if number % 50 == 0:
            self.target.troubles[("timeout", "rate-limit", "garbage")[number // 50 % 3]] = 2

    def approve(self):
        for pause in self.call(self.api, "/pauses").json()["items"]:
            if pause["reason"] == "approval":
                self.call(self.api, f"/pauses/{pause['id']}/decision", {"choice": "approve"})

    def open_a_tab(self):
        cookies = "; ".join(f"{name}={value}" for name, value in self.pages.cookies.items())
        options = {"origin": self.url, "additional_headers": {"Cookie": cookies}, "max_queue": None}
        self.sockets.append(tab := ExitStack())
        tab.enter_context(connect(f"ws{self.url[4:]}/live/", proxy=None, **options))
        if len(self.sockets) > 5:
            self.sockets.popleft().close()


def sample(home, processes):
    query = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
    yield ("PostgreSQL", "connections"), home.ask(query)[0][0]
    for name, process in processes.items():  # one that has died, and been replaced, raises here
        yield (name, "MiB"), process.memory_info().rss / 2**20
        yield (name, "threads"), process.num_threads()
        yield (name, "open files"), process.num_fds()


def soak(seconds, rate):
    samples = defaultdict(lambda: [[] for _ in range(WINDOWS)])
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        target = stack.enter_context(closing(Target(folder / "target")))
        home = stack.enter_context(closing(Home(folder, DRILL_TARGET=str(folder / "target"))))
        up = home.up("controlplane.drill.orders", "--workers", 2)
        children = psutil.Process(up.pid).children()
        processes = {"web": next(child for child in children if "web" in child.cmdline())}
        workers = [child for child in children if "worker" in child.cmdline()]
        processes |= {f"worker {number}": worker for number, worker in enumerate(workers, 1)}
        traffic, began = Traffic(home, up.link, target, stack), time.monotonic()
        for number in itertools.count():
            time.sleep(max(began + number / rate - time.monotonic(), 0))
            if (share := (time.monotonic() - began) / seconds) >= 1:
                break
            traffic.order(number)
            if number % 7 == 0:
                for name, value in sample(home, processes):
                    samples[name][int(share * WINDOWS)].append(value)
        states = dict(home.ask("SELECT state, count(*) FROM agent_sessions_session GROUP BY 1"))
        pauses = home.ask(
            "SELECT reason, step, count(*) FROM agent_sessions_pause WHERE closed_at IS NULL GROUP BY 1, 2"
        )
    print(f"{number:,} orders and {traffic.requests:,} requests in {seconds:g} s. Sessions: {states}")
    print(f"Open pauses: {pauses}")
    return {name: [statistics.median(window) for window in windows] for name, windows in samples.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=float, default=3, help="sessions a second")
    options = parser.parse_args()
    grew = False
    medians = soak(options.minutes * 60, options.rate)
    print(f"Medians of each {options.minutes / WINDOWS:g} minutes:")
    for (process, unit), values in medians.items():
        grew |= (grows := values[-1] > values[1] + SLACK[unit])
        print(f"{process:<11}{unit:<12}", *(f"{value:7.1f}" for value in values), "GROWS" if grows else "")
    sys.exit(grew)


if __name__ == "__main__":
    main()
