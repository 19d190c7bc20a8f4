import pytest

from sessions.actions.control import cancel
from sessions.actions.ownership import add_note
from sessions.actions.start import start
from sessions.actors import SYSTEM
from sessions.models import Workflow


@pytest.fixture
def sessions(db):
    """Three sessions, in the order of their chains. Each has a start, three notes and a cancel."""
    Workflow.objects.create(name="refund", labels=["order"], sensitive=["email"])
    made = [start(SYSTEM, "refund", {"order": f"A-{n}", "email": "ada@example.com"})[0] for n in range(3)]
    for session in made:
        for text in ("=1+1", "Müller called", "wrote to ada@example.com"):
            add_note(SYSTEM, session.id, text)
        cancel(SYSTEM, session.id)
    return sorted(made, key=lambda session: session.id)
