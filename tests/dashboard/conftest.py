import pytest

from tests.ownership.team import Team


@pytest.fixture
def team(db):
    return Team()
