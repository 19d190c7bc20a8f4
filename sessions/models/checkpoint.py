from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from controlplane.contract import protocol
from controlplane.contract.words import Kind, Status
from sessions.models._fields import one_of
from sessions.models.session import Session


class Checkpoint(models.Model):
    """The stored form of `protocol.Checkpoint`. Only the holder of the session's claim writes it.

    Read `arguments`, `approved` and `result` through `sessions.privacy.reader`.
    """

    pk = models.CompositePrimaryKey("session", "position")
    session = models.ForeignKey(Session, models.CASCADE, related_name="checkpoints", db_index=False)
    position = models.IntegerField()
    revision = models.IntegerField(default=1)
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    key = models.TextField()
    name = models.TextField()
    kind = models.TextField()
    status = models.TextField()
    arguments = models.TextField()
    approved = models.TextField(null=True)
    result = models.TextField(null=True)
    promise = models.TextField(null=True)
    attempts = models.JSONField(default=list)
    facts = models.JSONField(default=dict)

    class Meta:
        constraints = [
            # The condition always holds. It keeps PostgreSQL from looking for a position in this index,
            # through all of a session's steps, when its statistics take that session for a short one.
            models.UniqueConstraint(
                fields=["session", "key"], condition=Q(key__isnull=False), name="checkpoint_keys"
            ),
            one_of("checkpoint", "kind", Kind),
            one_of("checkpoint", "status", Status),
        ]
        indexes = [
            models.Index(
                fields=["session", "position"],
                condition=Q(kind="effect") | Q(promise__isnull=False),
                name="checkpoint_effects",
            ),
            models.Index(
                fields=["started_at"], condition=Q(facts__has_key="input_tokens"), name="checkpoint_costs"
            ),
        ]

    def to_protocol(self) -> protocol.Checkpoint:
        return protocol.Checkpoint(
            position=self.position,
            key=self.key,
            name=self.name,
            kind=Kind(self.kind),
            status=Status(self.status),
            arguments=self.arguments,
            started=self.started_at.timestamp(),
            revision=self.revision,
            approved=self.approved,
            result=self.result,
            promise=self.promise,
            ended=self.ended_at.timestamp() if self.ended_at else None,
            attempts=self.attempts,
            facts=self.facts,
        )


class Blob(models.Model):
    """The stored form of `values.Blob`. Sessions share none, so erasing one cannot harm another."""

    pk = models.CompositePrimaryKey("session", "digest")
    session = models.ForeignKey(Session, models.CASCADE, related_name="blobs", db_index=False)
    keep = models.IntegerField(default=0)
    digest = models.TextField(db_collation="C")
    base = models.TextField(default="", db_collation="C")
    data = models.BinaryField()


class LateResult(models.Model):
    """What an effect's attempt came to after its timeout, or after its worker had lost the claim."""

    pk = models.CompositePrimaryKey("session", "key", "attempt")
    session = models.ForeignKey(Session, models.CASCADE, related_name="late_results", db_index=False)
    key = models.TextField()
    attempt = models.IntegerField()
    outcome = models.TextField()
    result = models.TextField(null=True, help_text="Encoded.")
    error = models.TextField(default="")
    at = models.DateTimeField(db_default=Now())
