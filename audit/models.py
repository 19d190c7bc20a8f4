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

    @property
    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = json.loads(self.details)
        return facts
