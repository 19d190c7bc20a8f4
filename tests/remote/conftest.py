import pytest

from tests.support.target import Target

LEASE = 2


@pytest.fixture(scope="module")
def web(shared_installation):
    """A control plane with no worker of its own, and a short lease."""
    return shared_installation.web(env={"CONTROLPLANE_LEASE_SECONDS": LEASE})


@pytest.fixture
def target(monkeypatch):
    target = Target()
    monkeypatch.setenv("TARGET_URL", target.url)
    yield target
    target.close()
