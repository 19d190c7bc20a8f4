import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from controlplane.observability import hooks
from sessions.actions.decide import decide
from sessions.actors import SYSTEM
from tests.support.sessions import begin, pause_of, reaches

MODULE = "tests.observability.workflows"


class Collect(BaseHTTPRequestHandler):
    def do_POST(self):
        assert (self.path, self.headers["Content-Type"]) == ("/v1/traces", "application/x-protobuf")
        export = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
        scopes = [scope for resource in export.resource_spans for scope in resource.scope_spans]
        self.server.spans += [span for scope in scopes for span in scope.spans]
        self.send_response(200)
        self.end_headers()


@pytest.fixture
def collector():
    with HTTPServer(("127.0.0.1", 0), Collect) as server:
        server.spans = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_session_on_two_workers_is_one_trace_and_its_logs_name_it(installation, collector):
    installation.environment |= {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
        "no_proxy": "127.0.0.1",
        "CONTROLPLANE_LOG_FORMAT": "JSON",
    }
    first = installation.worker(MODULE)
    session = begin("ship", parcel="a private matter")
    pause = pause_of(session)
    first.stop()
    assert "Traceback" not in first.output
    second = installation.worker(MODULE)
    decide(SYSTEM, pause.id, "approve")
    reaches(session, "completed")
    second.stop()

    spans = sorted(collector.spans, key=lambda span: span.start_time_unix_nano)
    turns = {span.span_id for span in spans if span.name == "session ship"}
    attempts = [span for span in spans if span.parent_span_id in turns]
    outcomes = [("step weigh", True), ("step weigh", False), ("effect send", False)]
    assert [(span.name, bool(span.status.code)) for span in attempts] == outcomes
    assert attempts[0].parent_span_id != attempts[2].parent_span_id
    assert {span.trace_id for span in spans} == {session.id.bytes}
    assert "ConnectionError" in str(attempts[0])
    assert "private matter" not in str(spans)

    lines = [json.loads(line) for line in second.output.splitlines() if not line.startswith("Worker ")]
    (line,) = [line for line in lines if line["logger"] == "shipping"]
    place = {"session": str(session.id), "workflow": "ship", "step": "send", "attempt": 1}
    assert (place | {"message": "It is\non its way"}).items() <= line.items()
    assert "session" not in lines[-1]


def test_by_default_nothing_is_put_around_a_step(monkeypatch):
    monkeypatch.setattr(hooks, "AROUND_RUNS", [])
    monkeypatch.setattr(hooks, "AROUND_ATTEMPTS", [])
    hooks.install()
    assert hooks.AROUND_ATTEMPTS == []
