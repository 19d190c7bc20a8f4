from contextlib import closing

import pytest

from tests.ownership.receivers import Hook, Mailbox
from tests.ownership.team import Team


@pytest.fixture
def team(db):
    return Team()


@pytest.fixture
def mailbox(settings):
    with closing(Mailbox()) as mailbox:
        settings.SMTP_URL = mailbox.url
        yield mailbox


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with closing(Hook()) as hook:
        yield hook
