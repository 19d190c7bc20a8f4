import uuid
from contextlib import closing

import pytest

from tests.review import desk
from tests.support.providers import Providers
from tests.support.target import Target


@pytest.fixture(scope="module")
def target(shared_installation):
    with closing(Target()) as target, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TARGET_URL", target.url)
        yield target


@pytest.fixture(scope="module")
def models():
    with Providers(desk.answers) as providers, pytest.MonkeyPatch.context() as patch:
        for name, value in providers.env.items():
            patch.setenv(name, value)
        yield providers
        assert providers.violations == []


@pytest.fixture(scope="module")
def worker(shared_installation, target, models):
    return shared_installation.worker("tests.review.deployed")


@pytest.fixture
def order(worker):
    """A name of the test's own in the target's ledger."""
    return f"A-{uuid.uuid4().hex[:6]}"
