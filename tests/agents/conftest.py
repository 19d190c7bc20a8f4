import json

import pytest

from tests.agents.desk import LEDGER
from tests.support.providers import MODELS, Providers


@pytest.fixture(scope="session")
def provider_server():
    with Providers() as server:
        yield server


@pytest.fixture
def providers(provider_server, monkeypatch):
    """The three stand-ins, named by the environment. A request that breaks their rules fails the test."""
    provider_server.reset()
    for name, value in provider_server.env.items():
        monkeypatch.setenv(name, value)
    yield provider_server
    assert provider_server.violations == []


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]


@pytest.fixture(scope="session")
def conversations(shared_data):
    files = sorted((shared_data / "tau2-bench").glob("*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


@pytest.fixture
def ledger():
    LEDGER.clear()
    return LEDGER
