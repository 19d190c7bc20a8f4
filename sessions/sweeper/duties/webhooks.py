"""Call the webhook of each remote workflow for its queued sessions, again and again until they are claimed.

The queue is its own outbox. The alerts' would not do: a function answers only when its session rests.
"""

import json
import logging
import threading
import uuid
from collections import defaultdict
from contextlib import suppress

from django.db import Error, connection

from sessions.actions.remote import room_in
from sessions.alerts.webhook import Unanswered, Undelivered, send
from sessions.encryption import KeyMissing, unlocked
from sessions.models import Webhook
from sessions.sweeper import each

EVERY = 0.0
WHEN = [Webhook.objects.all()]
AT_ONCE = 64  # for each workflow, so that an address that hangs delays no other

log = logging.getLogger(__name__)
_calling: defaultdict[str, set[str]] = defaultdict(set)

# The first call is due at once. Each later one waits as long as the session has: 5 s to 5 minutes.
_DUE = """
    UPDATE agent_sessions_session SET woken_at = clock_timestamp()
    WHERE id = ANY(ARRAY(
        SELECT id FROM agent_sessions_session
        WHERE state = 'queued' AND workflow_id = %s AND (
            woken_at <= queued_at
            OR woken_at + least(greatest(woken_at - queued_at, '5 seconds'), '5 minutes') < now())
        ORDER BY queued_at LIMIT %s FOR NO KEY UPDATE SKIP LOCKED))
    RETURNING id::text
"""


def run() -> None:
    each(Webhook.objects.filter(workflow__remote=True).select_related("workflow"), _wake)


def _wake(webhook: Webhook) -> None:
    calling = _calling[webhook.workflow_id]
    room = min(AT_ONCE - len(calling), room_in(webhook.workflow, AT_ONCE))
    with connection.cursor() as cursor:
        cursor.execute(_DUE, [webhook.workflow_id, room])
        due = cursor.fetchall()
    for (session,) in due:
        calling.add(key := uuid.uuid4().hex)
        threading.Thread(target=_call, args=[webhook, session, key], name="webhook", daemon=True).start()


def _call(webhook: Webhook, session: str, key: str) -> None:
    body = json.dumps({"type": "session.queued", "session": session, "workflow": webhook.workflow_id})
    problem = ""
    try:
        with suppress(Unanswered):  # it is at work
            send(unlocked(webhook.url), unlocked(webhook.secret), key, body.encode())
    except (Undelivered, KeyMissing) as error:
        problem = str(error)
    finally:
        _calling[webhook.workflow_id].discard(key)
    if problem != webhook.error:
        if problem:
            log.warning(
                "The webhook of %s failed, and will be called again: %s", webhook.workflow_id, problem
            )
        with suppress(Error):
            Webhook.objects.filter(pk=webhook.pk, url=webhook.url).update(error=problem)
        connection.close()
