import json
from typing import Any

from django.db import models


class Event(models.Model):
    """One link of a chain. The database refuses to update or delete it."""

    pk = models.CompositePrimaryKey("chain", "number")
    chain = models.UUIDField(help_text="A session's id, or the installation's chain.")
    number = models.IntegerField()
    at = models.DateTimeField()
    actor = models.TextField()
    action = models.TextField()
    details = models.TextField(help_text="JSON, kept as the very text that was hashed.")
    hash = models.BinaryField()

    class Meta:
        indexes = [models.Index(fields=["at"], name="event_by_time")]

    @property
    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = json.loads(self.details)
        return facts


class Seal(models.Model):
    """The stored form of `records.Seal`. The database refuses to update or delete it."""

    number = models.IntegerField(primary_key=True)
    at = models.DateTimeField()
    horizon = models.DateTimeField(help_text="Every event dated before this is under a seal.")
    heads = models.TextField()
    previous = models.TextField()
    key = models.TextField()
    signature = models.TextField()


class Head(models.Model):
    """The stored form of `records.Head`. The database refuses to update or delete it."""

    pk = models.CompositePrimaryKey("chain", "number")
    chain = models.UUIDField()
    number = models.IntegerField()
    seal = models.IntegerField()
    hash = models.BinaryField()
