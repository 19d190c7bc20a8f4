"""Past each limit, a real web process or worker says why, under the kernel's cap on its memory and time."""

import json
import resource

import httpx
import psutil
import pytest

from controlplane.json_input import MAX_ITEMS, parse_json
from tests.support.api import token_for
from tests.support.sessions import begin, pause_of, result_of

MIB = 2**20
pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="Needs Linux's prlimit.")


def cap(process, *, mib=500, seconds=10):
    """It may take this much more than it has. Beyond that it gets MemoryError, or is killed."""
    used = psutil.Process(process.pid)
    more = {
        resource.RLIMIT_DATA: used.memory_info().data + mib * MIB,
        resource.RLIMIT_CPU: int(sum(used.cpu_times()[:2])) + 1 + seconds,
    }
    for kind, limit in more.items():
        resource.prlimit(process.pid, kind, (limit, resource.getrlimit(kind)[1]))


@pytest.fixture(scope="module")
def parts(shared_installation):
    return shared_installation.worker("tests.limits.workflows"), shared_installation.web()


@pytest.fixture
def api(parts):
    cap(web := parts[1])
    headers = {"Authorization": f"Bearer {token_for('olga')}", "Content-Type": "application/json"}
    with httpx.Client(base_url=f"{web.url}/api/v1", headers=headers, trust_env=False, timeout=200) as client:
        yield client


def starting(value):
    return f'{{"workflow": "takes", "input": {{"value": {value}}}}}'


BODIES = {
    "body": (lambda: starting(json.dumps("x" * 41 * MIB)), "it can take 40 MiB"),
    "value": (lambda: starting(json.dumps("x" * 17 * MIB)), "limit of 16 MiB"),
    "items": (lambda: starting("[" + "{}," * 13 * MIB + "{}]"), "more than 2,000,000 items"),
    "values": (lambda: "1 " * 19 * MIB, "must hold one JSON value"),
    "nesting": (lambda: starting("[" * 101 + "]" * 101), "deeper than 100 levels"),
    "deep nesting": (lambda: starting("[" * MIB + "]" * MIB), "deeper than 100 levels"),
    "digits": (lambda: starting("9" * 30 * MIB), "too many digits"),
}


@pytest.mark.parametrize("limit", BODIES)
def test_a_request_past_a_limit(api, limit):
    body, says = BODIES[limit]
    answer = api.post("/sessions", content=body())
    status = {"body": 413, "values": 400}.get(limit, 422)
    assert (answer.status_code, says in answer.text) == (status, True), answer.text[:500]
    assert len(answer.content) < 1000


def test_headers_past_their_size(api):
    try:
        status = api.get("/sessions", headers={"X-Padding": "x" * 2 * MIB}).status_code
    except (httpx.WriteError, httpx.ReadError):  # it hung up before the rest was sent
        status = 400
    assert status == 400
    assert api.get("/sessions", headers={"X-Padding": "x" * 60_000}).status_code == 200


def test_a_body_arrives_with_an_offer_of_http2(api):
    """Java's HttpClient makes that offer unless it is told not to."""
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"}
    answer = api.post("/sessions", content=starting("7"), headers=offer)
    assert answer.status_code == 201, answer.text


def test_a_page_past_its_size(api):
    answer = api.get("/sessions", params={"limit": 10**9})
    assert (answer.is_client_error, "200" in answer.text) == (True, True)


def test_commas_in_text_are_no_items():
    text = '\\",' * (MAX_ITEMS + 1)
    assert parse_json(json.dumps([text]), "The body") == [text]


@pytest.mark.parametrize(
    ("kind", "says"),
    [
        ("large", "limit of 16 MiB"),
        ("doubling", "limit of 16 MiB"),
        ("deep", "deeper than 100 levels"),
        ("circular", "contains itself"),
    ],
)
def test_a_result_past_a_limit_pauses_its_session_alone(parts, kind, says):
    cap(parts[0], seconds=30)
    assert says in pause_of(begin("makes", kind=kind)).message
    assert result_of(begin("takes", value=1)) == 1


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_session_without_end_stops_at_its_last_step(parts):
    cap(parts[0], seconds=120)
    session = begin("endless")
    parts[0].wait_until(session.pauses.exists, "it paused", timeout=1700, interval=1)
    assert "A session can have 100,000 steps" in pause_of(session).message
    assert session.steps == 100_000
