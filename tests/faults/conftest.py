from contextlib import closing

import pytest

from tests.support.target import Target


@pytest.fixture
def target(installation):
    with closing(Target()) as target:
        installation.environment["TARGET_URL"] = target.url
        yield target


@pytest.fixture
def worker(installation, target):
    """Starts a worker on this folder's workflows."""
    return lambda **options: installation.worker("tests.faults.workflows", **options)
