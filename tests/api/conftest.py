import pytest

from tests.support.api import client_for, register_refund


@pytest.fixture
def api(db):
    register_refund()
    return client_for("olga")
