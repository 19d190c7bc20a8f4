"""Actions on many sessions, beside their targets: python -m tests.benchmarks.many --help"""

import argparse
import os
import statistics
import subprocess
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import pairwise

from controlplane.embedded.child import CONTROLPLANE, Child
from controlplane.web.memory import collect_in_short_pauses
from tests.benchmarks.scratch import scratch_installation
from tests.support.waiting import wait_until

CASES = ("bulk", "children", "hand-over")


def timed(action, *arguments, **options):
    began = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - began


def show(name, small, large, most):
    ratio = large / small
    verdict = "met" if ratio <= most else "MISSED"
    print(
        f"{name:28}{small * 1000:10.1f} ms{large * 1000:11.0f} ms{ratio:8.1f}x  at most {most:g}x: {verdict}"
    )


class Bench:
    def __init__(self, home):
        from sessions.actions.register import register
        from sessions.actions.users import add_user
        from sessions.actors import SYSTEM, Actor

        self.home = home
        self.day, self.night, self.other = (
            Actor.of(add_user(SYSTEM, name, "operator")) for name in ("day", "night", "other")
        )
        register(SYSTEM, {"name": "unserved"})

    @contextmanager
    def workers(self):
        """Two of 12 threads."""
        from sessions.models import Worker
        from tests.support.installation import ROOT

        command = [*CONTROLPLANE, "worker", "tests.benchmarks.many_workflows", "--concurrency", "12"]
        env = os.environ | {"CONTROLPLANE_LOG_LEVEL": "error", "PYTHONPATH": str(ROOT)}
        children = [Child(command, env=env, cwd=self.home, stdout=subprocess.DEVNULL) for _ in range(2)]
        try:
            joined = Worker.objects.filter(pid__in=[child.pid for child in children])
            wait_until(lambda: joined.count() == 2, "the workers", timeout=120)
            yield
        finally:
            for child in children:
                child.stop()

    def waiting(self, count):
        """The ids of new sessions of the day shift, which no worker takes."""
        from sessions.actions.start import Entry, start_all
        from sessions.models import Session

        ids = []
        while left := min(count - len(ids), 1000):
            ids += [session.id for session, _ in start_all(self.day, "unserved", [Entry("", {})] * left)]
        Session.objects.filter(id__in=ids).update(state="waiting", waiting_for="a signal")
        return ids

    def begin(self, actor, workflow, **input):
        from sessions.actions.start import start

        return start(actor, workflow, input)[0]

    def reach(self, state, count=1, interval=0.05, **which):
        from sessions.models import Session

        rows = Session.objects.filter(state=state, **which)
        wait_until(lambda: rows.count() == count, f"{count} to be {state}", timeout=1800, interval=interval)

    def act(self, count):
        """Each action's name, with how long it took for one session and for `count` new ones."""
        from django.db import transaction

        from controlplane.contract.words import Reason
        from sessions.actions import bulk, control, ownership
        from sessions.actions.decide import decide
        from sessions.lifecycle import transitions
        from sessions.lifecycle.pauses import open_pause, question

        def fail(id):
            with transaction.atomic():
                session = transitions.lock(id)
                transitions.update(session, state="paused")
                return open_pause(session, question("/step#1", Reason.ERROR, "It failed."), position=1).id

        few, many, note = self.waiting(21), self.waiting(count), "The bank is down"
        alone = {
            "pause": control.pause,
            "resume": control.resume,
            "retry": partial(decide, choice="retry"),
            "reassign": partial(ownership.reassign, owner="night"),
            "cancel": control.cancel,
        }
        for name, action in alone.items():
            subjects = [fail(id) for id in few + many][: len(few)] if name == "retry" else few
            one = statistics.median(timed(action, self.day, id, note=note) for id in subjects)
            began = time.perf_counter()
            outcome = bulk.apply(self.day, name, many, owner="night" * (name == "reassign"), note=note)
            yield name, (one, time.perf_counter() - began)
            assert outcome.changed == count, outcome.refused

    def bulk(self, count, rounds):
        """The middle round and the worst, since the machine's speed may change between one and many."""
        times = defaultdict(list)
        for _ in range(rounds):
            for name, pair in self.act(count):
                times[name].append(pair)
        print(f"{'':28}{'one':>13}{count:>14,}")
        for name, pairs in times.items():
            pairs.sort(key=lambda pair: pair[1] / pair[0])
            show(name, *pairs[rounds // 2], count / 10)
            show("  its worst round", *pairs[-1], count / 10)

    def family(self, count):
        """How long each action took, and the parent that completed."""
        from sessions.actions.control import cancel
        from sessions.actions.rollback import preview_rollback
        from sessions.actions.rollback import rollback as roll_back

        took, began = {}, time.perf_counter()
        done = self.begin(self.day, "parent", count=count)
        self.reach("completed", id=done.id)
        took["running them"] = time.perf_counter() - began
        done.refresh_from_db()
        assert len(preview_rollback(self.day, done).effects) == count
        for name, action in {"cancelling their parent": cancel, "asking for a rollback": roll_back}.items():
            waiting = self.begin(self.day, "parent", count=count, waits=True)
            self.reach("waiting", count + 1, 0.5, root=waiting.id)
            took[name] = timed(action, self.day, waiting.id)
            if action is roll_back:
                took["rolling them back"] = timed(self.reach, "cancelled", id=waiting.id)
            self.reach("cancelled", count + 1, root=waiting.id)
        return took, done

    def children(self, count, rounds):
        """The sizes take turns, since the machine's speed may change meanwhile. Each time is a median."""
        from sessions.actions.rollback import preview_rollback

        few, times, parents = count // 10, defaultdict(lambda: defaultdict(list)), {}
        with self.workers():
            self.family(10)  # so that neither size pays for the workers' first turns
            for size in (few, count, few) * rounds:
                took, parents[size] = self.family(size)
                for name, seconds in took.items():
                    times[name][size].append(seconds)
            for size in (few, count) * 5 * rounds:
                times["previewing a rollback"][size].append(timed(preview_rollback, self.day, parents[size]))
        print(f"{'children':28}{few:>13,}{count:>14,}")
        for name, taken in times.items():
            show(name, statistics.median(taken[few]), statistics.median(taken[count]), 11)

    def hand_over(self, count):
        from django.db import connection

        from controlplane.contract.values import loads
        from sessions.actions import bulk
        from sessions.actions.ownership import add_note, hand_over

        ids = self.waiting(count)

        def timer():
            session = self.begin(self.other, "napping")
            self.reach("completed", id=session.id)
            session.refresh_from_db()
            return loads(session.result)

        def longest_gap(session, since):
            began = session.checkpoints.filter(position__gte=since).order_by("position")
            times = list(began.values_list("started_at", flat=True))
            return max((b - a).total_seconds() for a, b in pairwise(times))

        probes = {
            "another owner's start": lambda: timed(self.begin, self.other, "unserved"),
            "another owner's timer": timer,
            "a write to one that moves": lambda: timed(add_note, self.other, ids[0], "Seen"),
        }

        def worst(work):
            def probe(once):
                found = [once()]
                while not busy.done():
                    time.sleep(0.05)
                    found.append(once())
                connection.close()
                return max(found)

            stepping.refresh_from_db()
            with ThreadPoolExecutor(4) as pool:
                busy = pool.submit(lambda: (timed(work), connection.close())[0])
                found = dict(zip(probes, pool.map(probe, probes.values()), strict=True))
            return busy.result(), found | {"another owner's step": longest_gap(stepping, stepping.steps)}

        with self.workers():
            running = [self.begin(self.day, "stepping").id for _ in range(6)]
            stepping = self.begin(self.other, "stepping")
            self.reach("running", 7, id__in=[*running, stepping.id])
            _, calm = worst(partial(time.sleep, 2))
            took, during = worst(partial(hand_over, self.day, "day", "night", note="Quiet so far"))
            bulk.apply(self.day, "cancel", [*running, stepping.id])
        print(f"Handing over {count:,} waiting sessions and six running ones took {took:.2f} s.")
        print(f"{'the longest wait for':28}{'before':>13}{'meanwhile':>14}")
        for name, wait in during.items():
            verdict = "met" if wait < calm[name] + 0.5 else "MISSED"
            print(f"{name:28}{calm[name] * 1000:10.0f} ms{wait * 1000:11.0f} ms  under 0.5 s more: {verdict}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=CASES, action="append")
    parser.add_argument("--sessions", type=int, default=1000, help="in a bulk action, at most 1,000")
    parser.add_argument("--children", type=int, default=2000, help="compared with a tenth as many")
    parser.add_argument("--rounds", type=int, default=3, help="of the bulk actions and the children")
    parser.add_argument("--handed-over", type=int, default=3000)
    given = parser.parse_args()
    with scratch_installation() as server:
        bench = Bench(server.home)
        collect_in_short_pauses()  # as the web process does, where people ask for these actions
        cases = {
            "bulk": partial(bench.bulk, given.sessions, given.rounds),
            "children": partial(bench.children, given.children, given.rounds),
            "hand-over": partial(bench.hand_over, given.handed_over),
        }
        for name in given.only or CASES:
            cases[name]()
            print(flush=True)


if __name__ == "__main__":
    main()
