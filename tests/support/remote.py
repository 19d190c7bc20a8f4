"""Remote agents in tests."""

import httpx
from django.core.handlers.wsgi import WSGIHandler

from controlplane.remote.client import Client
from tests.support.api import token_for


def client_in_process(token):
    """The real client and the real routes, with no socket between them."""
    client = Client("http://localhost", token)
    client._http = httpx.Client(transport=httpx.WSGITransport(WSGIHandler()))
    return client


def agents_environment(url, *workflows, home):
    """All that an agent is given. With no installation in `home`, it can reach no database."""
    return {
        "CONTROLPLANE_URL": url,
        "CONTROLPLANE_TOKEN": token_for("olga", workflows=list(workflows)),
        "CONTROLPLANE_HOME": str(home),
        "CONTROLPLANE_DATABASE_URL": "",
    }
