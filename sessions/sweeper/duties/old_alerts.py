"""Forget alerts after a month: they quote sessions, and the audit trail has the escalations."""

from datetime import timedelta

from django.db.models.functions import Now

from sessions.models import Alert, Delivery

EVERY = 60.0
APART = True
KEPT = timedelta(days=30)


def run() -> None:
    for model in (Delivery, Alert):
        old = model.objects.filter(created_at__lt=Now() - KEPT).values("id")[:5000]
        model.objects.filter(id__in=old).delete()
