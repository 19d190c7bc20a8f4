from django.db import models
from django.db.models.functions import Now

from sessions.models.people import User


class PasswordAttempt(models.Model):
    """A try at a password that has not turned out right. Rows are shared by all web processes."""

    name = models.TextField(help_text="A digest, since people type passwords into the name's field.")
    client = models.TextField()
    at = models.DateTimeField(db_default=Now())

    class Meta:
        indexes = [
            models.Index(fields=["name", "at"], name="password_attempt_by_name"),
            models.Index(fields=["client", "at"], name="password_attempt_by_client"),
        ]


class OidcIdentity(models.Model):
    """Who a user is to an OpenID Connect provider. An email address can change hands; a subject cannot."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    issuer = models.TextField()
    subject = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["issuer", "subject"], name="oidc_subject_is_one_user"),
            models.UniqueConstraint(fields=["user", "issuer"], name="oidc_user_is_one_subject"),
        ]
