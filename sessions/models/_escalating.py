from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now


class Escalating(models.Model):
    """Something that needs a person, and how far it has climbed the escalation path."""

    told = ArrayField(models.TextField(), default=list, help_text="The owner, then each step of the path.")
    tell_at = models.DateTimeField(null=True, db_default=Now(), help_text="When the next person is told.")

    class Meta:
        abstract = True

    @property
    def escalated_to(self) -> str:
        return self.told[-1] if len(self.told) > 1 else ""
