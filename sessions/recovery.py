"""Taking a session back from a worker that died, froze or was cut off."""

from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models.functions import Now

from sessions import transitions
from sessions.actors import SYSTEM
from sessions.interruptions import interrupt
from sessions.models import Session
from sessions.pauses import open_pause, question
from sessions.words import WHOLE_SESSION, Cause, Kind, Reason, State, Status

# Sessions that have lost this many workers in one step run one to a worker, so that the one which
# kills its workers goes on losing them while its bystanders get through.
SUSPECT_AFTER = 3
PAUSE_AFTER = 5


@transaction.atomic
def take_back(session_id: UUID, token: UUID, onset: datetime, *, only_if_expired: bool = False) -> None:
    session = transitions.lock(session_id)
    worker = session.worker
    if session.token != token or worker is None:
        return  # it has finished, or another sweeper was first
    if only_if_expired and not Session.objects.filter(id=session_id, lease_until__lt=Now()).exists():
        return
    summary = f"Worker {worker.name} {'stopped answering' if only_if_expired else 'died'}"
    interrupt(session, Cause.WORKER_LOST, max(onset, session.progress_at), f"worker:{worker.id}", summary)
    transitions.record(session, SYSTEM, "session.taken_back", worker=worker.id)
    if session.crashes + 1 < PAUSE_AFTER:
        transitions.queue(session, crashes=session.crashes + 1)
    else:
        _pause_crash_loop(session)


def _pause_crash_loop(session: Session) -> None:
    message = (
        f"The worker died {PAUSE_AFTER} times in a row while it ran this session, which may be the cause."
    )
    running = list(session.checkpoints.filter(status=Status.RUNNING)[:2])
    if len(running) == 1 and running[0].kind == Kind.STEP:
        step = running[0]
        asked = question(step.key, Reason.CRASH_LOOP, message)
        open_pause(session, asked, position=step.position, step=step.name)
    else:
        open_pause(session, question(WHOLE_SESSION, Reason.CRASH_LOOP, message, ["retry", "fail"]))
    # Still a suspect: a retry must not take its bystanders down with it again and again.
    transitions.update(session, state=State.PAUSED, crashes=SUSPECT_AFTER, **transitions.RELEASED)
