from django.db import models


class EffectHold(models.Model):
    """The one row that says which database this is, and whether effects are held for all workflows."""

    id = models.SmallIntegerField(primary_key=True, default=1)
    identity = models.JSONField(help_text="`database_identity()` at the start, or at the last release.")
    since = models.DateTimeField(null=True, help_text="Set while effects are held.")
    reason = models.TextField(default="")

    class Meta:
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="effect_hold_is_one_row")]
