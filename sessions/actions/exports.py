"""Noting that someone took data out as a file."""

from django.db import transaction

from sessions.actors import Actor
from sessions.trail.recording import record


@transaction.atomic
def note_export(actor: Actor, what: str, **details: object) -> None:
    record(actor, f"{what}.exported", **details)
