"""A reviewer's notes on an incident. They are audit events, so they cannot be changed later."""

from django.db import transaction

from sessions.actors import Actor
from sessions.errors import Invalid
from sessions.incidents import find_incident
from sessions.masking import scrub_all
from sessions.models import Incident, Session
from sessions.trail.recording import record
from sessions.validation import note_text
from sessions.words import Role


def add_review_note(actor: Actor, incident_id: int | str, text: str) -> Incident:
    actor.require(Role.OPERATOR)
    incident = find_incident(incident_id)
    if not (note := note_text(text)):
        raise Invalid("The note is empty.")
    note = masked_note(incident, note)
    with transaction.atomic():
        record(actor, "incident.noted", incident=incident.id, note=note)
    return incident


def masked_note(incident: Incident, note: str) -> str:
    """A note without the sensitive values of the incident's sessions."""
    return scrub_all(note, Session.objects.filter(id__in=incident.interruptions.values("session")))
