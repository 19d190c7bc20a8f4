"""Fixtures for a module in which two operators work on sessions that a real worker runs."""

from contextlib import closing

import pytest

from sessions.actions.users import add_user
from sessions.actors import SYSTEM
from tests.support.target import Target


@pytest.fixture(scope="module")
def target(shared_installation):
    with closing(Target()) as target:
        shared_installation.environment["TARGET_URL"] = target.url
        shared_installation.worker("tests.dashboard.workflows")
        yield target


@pytest.fixture(scope="module")
def day(target):
    return add_user(SYSTEM, "day", "operator")


@pytest.fixture(scope="module")
def night(target):
    return add_user(SYSTEM, "night", "operator")
