"""Take a session from code that has not come to rest in the grace after a cancel or a rollback.

Its holder learns of that from its next heartbeat, and can write nothing more.
"""

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Q

from controlplane.contract.words import State
from sessions.actors import SYSTEM
from sessions.lifecycle import transitions
from sessions.models import Session
from sessions.sweeper import each
from sessions.sweeper.breaks import contact

EVERY = 1.0
NEW = True
_ASKED = """
    SELECT id, token FROM agent_sessions_session s
    WHERE worker_id IS NOT NULL AND (cancel_requested OR rollback)
      AND NOT EXISTS (SELECT FROM agent_sessions_checkpoint
                      WHERE session_id = s.id AND kind = 'effect' AND status = 'running')
"""
WHEN = [_ASKED]
_ASKS = "action IN ('session.cancel_requested', 'session.rollback_requested')"
_LAST = "ORDER BY number DESC LIMIT 1"  # from its end, since a chain may be long
# The grace begins anew with whatever the holder records, such as the end of an effect.
# A claim that came after the request runs no workflow: it only settles doubts and undoes.
_OVERDUE = f"""
    {_ASKED} AND CASE
        WHEN (SELECT at FROM audit_event WHERE chain = s.id AND ({_ASKS} OR actor = 'engine') {_LAST})
             < now() - %(grace)s
        THEN (SELECT {_ASKS} FROM audit_event
              WHERE chain = s.id AND ({_ASKS} OR action = 'session.claimed') {_LAST}) END
"""


def run() -> None:
    if contact.is_steady():  # or the holder may have a result that it could not yet save
        each(_overdue("LIMIT 200"), lambda row: _take(*row))


def _overdue(more: str, **terms: UUID) -> list[tuple[UUID, UUID]]:
    grace: Any = timedelta(seconds=settings.CANCEL_SECONDS)
    with connection.cursor() as cursor:
        cursor.execute(f"{_OVERDUE} {more}", {"grace": grace, **terms})
        return list(cursor.fetchall())


@transaction.atomic
def _take(id: UUID, token: UUID) -> None:
    # Ending a session wakes its parent, so that is locked too.
    parent = Session.objects.values_list("parent_id", flat=True).get(id=id)
    locked = {found.id: found for found in transitions.lock_free(Q(id__in=[id, parent or id]))}
    session = locked.get(id)
    if not session or (session.parent_id and session.parent_id not in locked):
        return
    if _overdue("AND id = %(id)s", id=id) != [(id, token)]:
        return
    transitions.record(session, SYSTEM, "session.taken_back", worker=session.worker_id)
    if session.cancel_requested and not transitions.has_unresolved_effect(session):
        transitions.end(session, SYSTEM, State.CANCELLED)
    else:
        transitions.queue(session)
