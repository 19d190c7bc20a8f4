"""Taking data out as a file, which goes on record."""

from collections.abc import Iterator

from django.db import transaction

from audit import jsonl, reading, sealing
from sessions.actors import Actor
from sessions.errors import Invalid
from sessions.spreadsheet import csv_lines
from sessions.trail import keys
from sessions.trail.recording import record
from sessions.trail.search import Search
from sessions.words import Role

FORMATS = {"jsonl": "application/jsonl", "csv": "text/csv; charset=utf-8"}


@transaction.atomic
def note_export(actor: Actor, what: str, **details: object) -> None:
    record(actor, f"{what}.exported", **details)


def export_trail(actor: Actor, search: Search, format: str) -> Iterator[str]:
    """Record the export at once, and return its lines to be read as they are needed."""
    actor.require(Role.VIEWER)
    if format not in FORMATS:
        raise Invalid(f"There is no format {format!r:.40}. Choose {' or '.join(FORMATS)}.")
    events, filters = search.events(), search.filters()
    # The text searched for may be a customer's, and an event can never be erased.
    shown = {name: "…" if name == "text" else value for name, value in filters.items()}
    note_export(actor, "audit", format=format, filters=shown or None)
    if format == "csv":
        rows = (
            (e.at, e.chain, e.number, e.actor, e.action, e.details, e.hash.hex())
            for e in reading.by_time(events)
        )
        return csv_lines(("at", "chain", "number", "actor", "action", "details", "hash"), rows)
    if filters:
        return jsonl.write(reading.by_chain(events), filters, keys.signer())
    sealing.seal(keys.signer())
    return jsonl.write(reading.whole_trail(), filters, keys.signer())
