from django.db import models
from django.db.models.functions import Now

from sessions.models.session import Session


class StatusLink(models.Model):
    """The secret in a link that shows a customer one session's promises. Only its digest is kept."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="status_links")
    digest = models.TextField(unique=True)
    created_by = models.TextField()
    created_at = models.DateTimeField(db_default=Now())
    revoked_at = models.DateTimeField(null=True)
