"""Recording what interrupted a session, and grouping it with others of the same cause."""

from datetime import datetime
from typing import Any

from sessions import transitions
from sessions.actors import ENGINE
from sessions.models import Incident, Interruption, Pause, Session
from sessions.values import clean, digest
from sessions.words import COUNTED_APART, Cause


def interrupt(
    session: Session,
    cause: Cause,
    onset: datetime,
    fingerprint: str,
    summary: str,
    *,
    position: int | None = None,
    pause: Pause | None = None,
) -> None:
    """Record an interruption of a locked session, with its owner and last promise as they stood."""
    summary = clean(summary)[:300]
    promise = _last_promise(session, onset)
    incident = None
    if cause not in COUNTED_APART:
        incident, _ = Incident.objects.get_or_create(
            fingerprint=clean(fingerprint)[:300],
            closed_at=None,
            defaults={"cause": cause, "summary": summary, "opened_at": onset},
        )
    Interruption.objects.create(
        session=session,
        root=session.root,
        incident=incident,
        pause=pause,
        cause=cause,
        counted=cause not in COUNTED_APART and not session.drill,
        summary=summary,
        onset=onset,
        position=position or session.steps,
        owner_id=session.owner_id,
        **promise,
    )
    transitions.update(session, interrupted=True)
    if incident:
        transitions.record(session, ENGINE, "session.interrupted", cause=cause, incident=incident.id)


def _last_promise(session: Session, onset: datetime) -> dict[str, Any]:
    """The session's own last promise or else, since a child counts under its root, an ancestor's."""
    maker: Session | None = session
    while maker:
        made = maker.checkpoints.filter(promise__isnull=False, started_at__lte=onset)
        if last := made.order_by("position").values_list("position", "promise").last():
            return {
                "promise_position": last[0],
                "promise_digest": digest(last[1] or ""),
                "promise_session": None if maker is session else maker.id,
            }
        maker = maker.parent
    return {}
