"""What recording a step over HTTP adds, against a real installation on loopback. Target: half of 1.0.0's."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time

import controlplane as cp
from controlplane.embedded.child import CONTROLPLANE, Child
from controlplane.remote import Remote
from tests.support.installation import answers, free_port
from tests.support.waiting import wait_until


@cp.step
def read(number: int) -> dict:
    return {"number": number, "text": "x" * 200}


@cp.effect
def change(number: int) -> int:
    return number


@cp.workflow
def timed(steps: int, effects: bool) -> list[float]:
    times = []
    for number in range(steps):
        began = time.perf_counter()
        (change if effects else read)(number)
        times.append((time.perf_counter() - began) * 1000)
    return times


def measure(url, steps):
    command = [*CONTROLPLANE, "token", "admin", "--workflow", "timed"]
    remote = Remote(timed, url=url, token=subprocess.check_output(command, text=True))
    remote.run(remote.start(timed, {"steps": 20, "effects": False}))
    for kind in ("step", "effect"):
        times = remote.run(remote.start(timed, {"steps": steps, "effects": kind == "effect"}))["result"]
        median, tail = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        print(f"a remote {kind}: median {median:.1f} ms, 95th percentile {tail:.1f} ms, of {steps}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    steps, port = parser.parse_args().steps, free_port()
    with tempfile.TemporaryDirectory() as home:
        for name in [name for name in os.environ if name.startswith("CONTROLPLANE_")]:
            del os.environ[name]
        os.environ["CONTROLPLANE_HOME"] = home
        os.chdir(home)  # away from a developer's .env
        up = Child([*CONTROLPLANE, "up", f"--port={port}"], stdout=subprocess.PIPE, text=True)
        try:
            up.process.stdout.readline()
            wait_until(lambda: answers(f"http://127.0.0.1:{port}/readyz"), "the installation")
            measure(f"http://127.0.0.1:{port}", steps)
        finally:
            up.stop()
