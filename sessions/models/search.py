"""The search index. It holds only masked values, and `sessions.search` can make it again from the journals.

A trigger removes a session's rows, so that a worker of an earlier release can erase and prune too.
"""

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.contrib.postgres.search import SearchVectorField
from django.db import models

from sessions.models.session import Session


class EffectCall(models.Model):
    """One call of an effect, in the session that made it. A fork's copy has no row."""

    pk = models.CompositePrimaryKey("session", "position")
    session = models.ForeignKey(
        Session, models.DO_NOTHING, related_name="+", db_constraint=False, db_index=False
    )
    position = models.IntegerField()
    key = models.TextField()
    stamp = models.TextField(help_text="Changes with anything that the row was made from.")
    name = models.TextField()
    state = models.TextField()
    at = models.DateTimeField(help_text="When it ended, or else began.")
    approved_by = ArrayField(models.TextField())
    rejected_by = models.TextField()
    amount = models.DecimalField(null=True, max_digits=40, decimal_places=22)
    currency = models.TextField()
    words = SearchVectorField()

    class Meta:
        indexes = [
            models.Index(fields=["at"], name="call_by_time"),
            models.Index(fields=["name", "at"], name="call_by_name"),
            models.Index(
                fields=["session"], include=["name", "state", "currency", "amount"], name="call_totals"
            ),
            GinIndex(fields=["words"], name="call_by_word"),
            GinIndex(fields=["approved_by"], name="call_by_approver"),
        ]


class SessionWords(models.Model):
    """The words in a session's labels and key."""

    session = models.OneToOneField(
        Session, models.DO_NOTHING, primary_key=True, related_name="+", db_constraint=False
    )
    words = SearchVectorField()

    class Meta:
        indexes = [GinIndex(fields=["words"], name="session_by_word")]


class UnindexedFamily(models.Model):
    """A family that has changed since the index read it."""

    root = models.UUIDField(primary_key=True)


class IndexProgress(models.Model):
    """The one row that says how far the index has followed the audit trail. Its lock orders the writers."""

    horizon = models.DateTimeField(null=True, help_text="Every event dated before this has been seen.")
    sensitive = models.JSONField(default=dict, help_text="Each workflow's sensitive names at that time.")
