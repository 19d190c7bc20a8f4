"""Tell owners of new pauses and stalls, and take those that missed a deadline one step up the path."""

from django.db.models.functions import Now

from sessions.escalation import climb
from sessions.models import Pause, Stall
from sessions.sweeper import each

EVERY = 1.0
APART = True


def run() -> None:
    pauses = Pause.objects.filter(closed_at=None, tell_at__lte=Now()).only("session_id", "tell_at")
    each(pauses.order_by("tell_at")[:200], climb)
    each(Stall.objects.filter(tell_at__lte=Now()).order_by("tell_at")[:100], climb)
