"""What became of a promise made to a customer."""

from typing import Literal

from sessions.models import Checkpoint, Session
from sessions.words import COMMITTED, Kind, Status


def promise_state(session: Session, checkpoint: Checkpoint) -> Literal["pending", "kept", "broken"]:
    if (session.rollback and "kept_for" not in checkpoint.facts) or checkpoint.status == Status.RAISED:
        return "broken"
    if checkpoint.status == Status.DONE or (
        checkpoint.kind == Kind.EFFECT and checkpoint.status in COMMITTED
    ):
        return "kept"
    return "broken" if session.ended else "pending"
