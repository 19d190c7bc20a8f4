"""Setting a user's password."""

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction

from sessions.actors import Actor
from sessions.errors import Invalid
from sessions.models import User
from sessions.trail.recording import record
from sessions.values import clean
from sessions.words import Role


@transaction.atomic
def set_password(actor: Actor, user: User, password: str) -> None:
    """This also signs the user out of every browser."""
    actor.require(Role.VIEWER if actor.user == user else Role.ADMIN)
    if clean(password) != password or "\n" in password:
        raise Invalid("A password must be one line of text.")
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise Invalid(" ".join(error.messages)) from None
    user.set_password(password)
    user.save(update_fields=["password"])
    record(actor, "user.password_set", user=user.name)
