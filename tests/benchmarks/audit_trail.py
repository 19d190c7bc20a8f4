"""Time and peak memory of `audit verify` and `audit export`, each in a process of its own."""

import argparse
import subprocess
import time

import psutil

from controlplane.embedded.child import CONTROLPLANE
from tests.benchmarks.scratch import scratch_installation

STEPS = 18  # with its start and end, twenty events to a session
# Real chains, each with its session and a journal that matches it.
FILL = """
DO $$
DECLARE
    v_id uuid;
    v_arguments text := '{"order_id":"A-1001"}';
    v_result text := '{"id":"A-1001","cents":4200}';
    v_digest text;
BEGIN
    FOR n IN 1..%(sessions)d LOOP
        v_id := gen_random_uuid();
        INSERT INTO agent_sessions_session
        SELECT (jsonb_populate_record(s, jsonb_build_object('id', v_id, 'root', v_id, 'steps', %(steps)d))).*
        FROM agent_sessions_session s WHERE id = '%(template)s';
        PERFORM audit_append(v_id, 'admin', 'session.started', '{"workflow":"refund","owner":"admin"}');
        FOR step IN 1..%(steps)d LOOP
            INSERT INTO agent_sessions_checkpoint (session_id, position, revision, started_at, ended_at, key,
                                                   name, kind, status, arguments, result, attempts, facts)
            VALUES (v_id, step, 2, now(), now(), '/fetch#' || step, 'fetch', 'step', 'done',
                    v_arguments, v_result, '[]', '{}');
            v_digest := translate(encode(sha256(convert_to(concat_ws(E'\\n',
                '/fetch#' || step, 'step', 'done', v_arguments, '', v_result, ''), 'UTF8')),
                'base64'), '+/=', '-_');
            PERFORM audit_append(v_id, 'engine', 'step.finished',
                                 '{"step":' || step || ',"name":"fetch","digest":"' || v_digest || '"}');
        END LOOP;
        PERFORM audit_append(v_id, 'engine', 'session.cancelled', '{}');
    END LOOP;
END $$
"""


def fill(events):
    from django.db import connection

    from sessions.actions.control import cancel
    from sessions.actions.start import start
    from sessions.actors import SYSTEM
    from sessions.models import Workflow
    from sessions.sweeper.duties import seals

    Workflow.objects.create(name="refund")
    template = cancel(SYSTEM, start(SYSTEM, "refund")[0].id)
    left = events // (STEPS + 2)
    with connection.cursor() as cursor:
        while left:
            batch = min(left, 1000)
            cursor.execute(FILL % {"sessions": batch, "steps": STEPS, "template": template.id})
            cursor.execute("ANALYZE")
            seals.run()
            left -= batch


def measure(*arguments):
    began, peak = time.monotonic(), 0
    with subprocess.Popen([*CONTROLPLANE, "audit", *arguments]) as process:
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            peak = max(peak, watched.memory_info().rss)
            time.sleep(0.05)
    assert process.returncode == 0
    shown = " ".join(arguments)
    print(f"audit {shown}: {time.monotonic() - began:.1f} s, {peak / 1e6:.0f} MB at most", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    size = parser.parse_args().events
    with scratch_installation():
        fill(size)
        print("Targets for a million events: verify within 60 s, and each under 200 MB.", flush=True)
        measure("verify")
        measure("export", "-o", "trail.jsonl")
        measure("verify", "trail.jsonl")
        measure("export", "-o", "trail.csv")
