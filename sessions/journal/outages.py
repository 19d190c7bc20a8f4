"""While a target is down, one session at a time probes it and the rest wait."""

from datetime import timedelta

from django.db.models.functions import Now
from django.utils import timezone

from sessions.models import Outage

PROBE_EVERY = 5.0
LONGEST_WAIT = 60.0


def wait_after(down_for: float) -> float:
    return min(max(PROBE_EVERY, down_for / 10), LONGEST_WAIT)


def admit(target: str) -> float:
    outage = Outage.objects.filter(target=target).first()
    if outage is None:
        return 0.0
    wait = wait_after((timezone.now() - outage.since).total_seconds())
    due = Outage.objects.filter(target=target, probe_at__lte=Now())
    return 0.0 if due.update(probe_at=Now() + timedelta(seconds=wait)) else wait


def mark(target: str, up: bool) -> None:
    if up:
        Outage.objects.filter(target=target).delete()
    else:
        outage = Outage(target=target, probe_at=Now() + timedelta(seconds=PROBE_EVERY))
        Outage.objects.bulk_create([outage], ignore_conflicts=True)
