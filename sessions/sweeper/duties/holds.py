"""Let sessions go on, a batch at a time, once their workflow is no longer held."""

from uuid import UUID

from django.db import transaction

from sessions import transitions
from sessions.models import Session
from sessions.sweeper import each

EVERY = 1.0


def run() -> None:
    each(Session.objects.filter(held=True, workflow__held=False).values_list("id", flat=True)[:100], _release)


@transaction.atomic
def _release(session_id: UUID) -> None:
    transitions.wake(transitions.lock(session_id))
