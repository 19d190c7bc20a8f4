"""How long the measures take over a large history, through the API and on the metrics page."""

import argparse
import statistics
import time

from tests.benchmarks.scratch import scratch_installation

PATHS = (
    "/api/v1/metrics/resumes",
    "/metrics/resumes/",
    "/metrics/resumes/?days=all",
    "/metrics/resumes/?days=30&by=time&workflow=refund_ticket",
    "/metrics/resumes/rows/?count=not_resumed",
)


def measure(runs, **size):
    from django.db import connection
    from django.test import Client

    from tests.measures.past import fill
    from tests.ownership.team import Team
    from tests.support.api import token_for

    team = Team()
    team.workflow("triage"), team.end(like := team.session())
    fill(like, ["refund_ticket", "triage"], [team.lead.user, team.night.user], **size)
    connection.cursor().execute("VACUUM")
    client = Client(headers={"Host": "127.0.0.1", "Authorization": f"Bearer {token_for('lead')}"})
    client.force_login(team.lead.user)
    print(f"{client.get(PATHS[0]).json()['interrupted']:,} interrupted sessions. Target: 500 ms (p95).")
    for path in PATHS:
        times = []
        for _ in range(runs + 1):
            began = time.perf_counter()
            assert client.get(path).status_code == 200
            times.append(1000 * (time.perf_counter() - began))
        cuts = statistics.quantiles(times[1:], n=20, method="inclusive")
        print(f"{path}: median {cuts[9]:.0f} ms, p95 {cuts[18]:.0f} ms", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=100_000)
    parser.add_argument("--steps", type=int, default=20, help="Checkpoints in each session.")
    parser.add_argument("--interrupted", type=int, default=10, help="Of every hundred sessions.")
    parser.add_argument("--runs", type=int, default=20)
    options = vars(parser.parse_args())
    with scratch_installation(fsync=False):
        measure(**options)
