"""What an operator can do to one session, or to many at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from sessions.actions import control, ownership
from sessions.actors import Actor


@dataclass(frozen=True)
class Control:
    apply: Callable[[Actor, UUID, dict[str, Any]], object]
    done: str
    past: str


CONTROLS = {
    "pause": Control(
        lambda actor, session, form: control.pause(actor, session, note=form["note"]),
        "Paused. A step in progress finishes first.",
        "Paused",
    ),
    "resume": Control(
        lambda actor, session, form: control.resume(actor, session, note=form["note"]), "Resumed.", "Resumed"
    ),
    "cancel": Control(
        lambda actor, session, form: control.cancel(actor, session, note=form["note"]),
        "Cancelled. What was already done stays done.",
        "Cancelled",
    ),
    "reassign": Control(
        lambda actor, session, form: ownership.reassign(actor, session, form["owner"], note=form["note"]),
        "The session has a new owner.",
        "Reassigned",
    ),
    "note": Control(
        lambda actor, session, form: ownership.add_note(actor, session, form["note"]),
        "Your note is on the timeline.",
        "Added the note to",
    ),
}
