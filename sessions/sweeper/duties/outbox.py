"""Send what is due in the outbox."""

import time

from django.db.models.functions import Now

from sessions.alerts.sending import AT_ONCE, send_due
from sessions.models import Delivery

EVERY = 0.5
APART = True
WHEN = [Delivery.objects.filter(due_at__lte=Now())]
_BUDGET = 2.0


def run() -> None:
    until = time.monotonic() + _BUDGET
    while send_due() == AT_ONCE and time.monotonic() < until:
        pass
