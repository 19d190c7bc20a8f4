"""Figures that have a target of their own."""

import fcntl
import json
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from statistics import mean, median

import psutil

from sessions.actions.signal import signal
from sessions.actors import SYSTEM
from sessions.models import Checkpoint, Pause, Session
from tests.benchmarks.caps import capped
from tests.support.waiting import wait_until


def report(title, seconds):
    low, middle, high = (1000 * pick(seconds) for pick in (min, median, max))
    print(f"{title}: {middle:,.0f} ms ({low:,.0f} to {high:,.0f})", flush=True)


def start(stage, rounds):
    with stage.worker():
        taken = []
        for _ in range(10 * rounds + 1):
            began = time.time()
            taken.append(stage.results(stage.begin("conversation", count=0))[0] - began)
        report("from a start to its first step", taken[1:])


def resume(stage, rounds):
    with stage.worker():
        for growing in (False, True):
            taken = []
            for _ in range(rounds):
                session = stage.begin("conversation", count=2000, growing=growing, then_wait=True)
                stage.await_state([session], "waiting")
                began = time.time()
                signal(SYSTEM, session.id, "go")
                taken.append(stage.results(session)[0] - began)
            report(f"from a signal to the next step after 2,000{', growing conversation' * growing}", taken)


def chat(stage, rounds, last=1000):
    """Young and old sessions take their turns alternately, so that both meet the same machine."""
    with stage.worker(12), stage.worker(12), instant_model() as url:
        for workflow, input in (("plain_chat", {}), ("agent_chat", {"url": url})):
            old = stage.begin(workflow, **input)
            for _ in range(last - 1):
                chat_turn(stage, old)
            early, late = [], []
            for _ in range(rounds):
                young = stage.begin(workflow, **input)
                for _ in range(10):
                    early.append(chat_turn(stage, young))
                    late.append(chat_turn(stage, old))
            report(f"{workflow}, a turn among the first ten", early)
            ratios = f"{median(late) / median(early):.2f}×; of the means, {mean(late) / mean(early):.2f}×"
            report(f"{workflow}, a turn from {last:,} on ({ratios})", late)


def chat_turn(stage, session):
    """From a signal until the session waits again."""
    await_rest(stage, session)
    began = time.time()
    signal(SYSTEM, session.id, "message", "And what about my other order?")
    return await_rest(stage, session) - began


def await_rest(stage, session):
    """When it began to wait."""
    sql = """SELECT CASE WHEN state = 'waiting' THEN (
                 SELECT at FROM audit_event WHERE chain = s.id ORDER BY number DESC LIMIT 1) END
             FROM agent_sessions_session s WHERE id = %s"""
    return wait_until(lambda: stage.one(sql, session.id), "the session to wait", interval=0.005).timestamp()


class InstantModel(BaseHTTPRequestHandler):
    """Answers in OpenAI's form, without parsing the request."""

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        message = {
            "role": "assistant",
            "content": "It left our warehouse today, and should arrive on Friday.",
        }
        answer = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.wfile.write(b"HTTP/1.0 200 OK\r\ncontent-type: application/json\r\n\r\n" + answer)


@contextmanager
def instant_model():
    with HTTPServer(("127.0.0.1", 0), InstantModel) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def inside_slow_calls(stage, count):
    """Sessions that stay inside a step until the block ends."""
    with (stage.postgres.home / "gate").open("w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        sessions = stage.begin_many(count, "slow", gate=gate.name)
        await_attempt(sessions, 1)
        yield sessions


def await_attempt(sessions, nth):
    running = Checkpoint.objects.filter(session__in=sessions, revision=nth)
    wait_until(lambda: running.count() == len(sessions), f"attempt {nth}", timeout=600, interval=0.5)


def takeover(stage, rounds):
    wait_until(lambda: stage.one("SELECT now() > pg_postmaster_start_time() + interval '6 s'"))
    for count in (1, 500):
        taken = []
        for _ in range(min(rounds, 5)):
            with ExitStack() as workers:
                doomed = workers.enter_context(stage.worker(600))
                with inside_slow_calls(stage, count) as sessions:
                    workers.enter_context(stage.worker(600))
                    killed = time.time()
                    doomed.kill()
                    await_attempt(sessions, 2)
                taken.append(max(stage.results(*sessions)) - killed)
        report(f"from kill -9 to the last of {count} running again", taken)


def crowd(stage, rounds):
    for count in (1000, 2000, 3500, 5000):
        with capped() as peak, stage.worker(count) as worker:
            with inside_slow_calls(stage, count) as sessions:
                process = psutil.Process(worker.pid)
                memory = process.memory_info().rss
                connections = len(process.net_connections("all"))  # every socket, so an upper bound
            stage.results(*sessions)
        used = f"{memory / 1e6:,.0f} MB, {connections} connections"
        print(f"{count:,} sessions inside a slow call: {used}; all processes at most {peak}", flush=True)


def multiply(stage, model, column, original, numbers, *renewed):
    """Copy a row once for each number. The `renewed` columns get an id made from it and from `original`."""
    table, names = model._meta.db_table, [field.column for field in model._meta.concrete_fields]
    values = ["md5(%(id)s::text || n)::uuid" if name in renewed else f"t.{name}" for name in names]
    stage.database.execute(
        f"""INSERT INTO {table} ({", ".join(names)}) SELECT {", ".join(values)}
            FROM {table} t, generate_series({numbers[0]}, {numbers[1] - 1}) n WHERE {column} = %(id)s""",
        {"id": original},
    )


def waiting(stage, rounds, counts=(2, 100_000)):
    """Half wait for a timer, and half for a person."""
    with stage.worker() as worker, stage.web() as web:
        (asleep,) = stage.await_state([stage.begin("idle")], "waiting")
        (paused,) = stage.await_state([stage.begin("undecided")], "paused")
        wait_until(paused.pauses.filter(tell_at=None).exists, "the owner to be told")
        parts = {"PostgreSQL": stage.postgres.child, "web": web, "worker": worker}
        for count in counts:
            numbers = Session.objects.filter(state="paused").count(), count // 2
            for session in (asleep, paused):
                multiply(stage, Session, "id", session.id, numbers, "id", "root")
            multiply(stage, Pause, "session_id", paused.id, numbers, "id", "session_id")
            stage.database.execute("VACUUM ANALYZE")
            stage.database.execute("CHECKPOINT")
            before = {name: cpu_seconds(child) for name, child in parts.items()}
            time.sleep(90)  # the longest that the sweeper rests between two looks at every session
            shares = {name: (cpu_seconds(child) - before[name]) / 90 for name, child in parts.items()}
            each = ", ".join(f"{name} {share:.1%}" for name, share in shares.items())
            print(f"{count:,} sessions at rest: {sum(shares.values()):.1%} of a core ({each})", flush=True)


def million_waiting(stage, rounds):
    with capped() as peak:
        waiting(stage, rounds, [250_000, 500_000, 1_000_000])
    print(f"All processes at most {peak}", flush=True)


def cpu_seconds(child):
    parent = psutil.Process(child.pid)
    return sum(sum(process.cpu_times()[:4]) for process in (parent, *parent.children()))
