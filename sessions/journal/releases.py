"""How a claim's holder lets go of a session: to wait, or for good."""

from django.db import transaction
from django.db.models.functions import Now
from django.utils import timezone

from controlplane.contract.protocol import Claim, Ending, Fenced, Suspension
from controlplane.contract.values import clean
from controlplane.contract.words import Cause, State, Stop
from sessions.actors import ENGINE
from sessions.journal.restarts import restart
from sessions.journal.writes import mark_applied
from sessions.lifecycle import sharing, transitions
from sessions.lifecycle.interruptions import interrupt
from sessions.lifecycle.lineage import lock_family, wake_askers
from sessions.lifecycle.pauses import open_pause
from sessions.models import Session, Workflow
from sessions.rules import stops

_UNCLAIMABLE = 10  # how many may head a queue without being able to run, such as suspects of a crash


@transaction.atomic
def suspend(claim: Claim, suspension: Suspension) -> bool:
    session = transitions.lock(claim.session)
    if str(session.token) != claim.token:
        return True
    if suspension.applies:
        mark_applied(session, suspension.applies)
    news = session.wakeups != suspension.wakeups
    if (asked := suspension.opens) and not (news and (session.cancel_requested or session.rollback)):
        open_pause(session, asked, position=asked.position, step=asked.step)
    elif suspension.stop == Stop.DRAIN:
        interrupt(session, Cause.DEPLOY, timezone.now(), "", "Its worker handed it back")
        transitions.record(session, ENGINE, "session.handed_back", worker=session.worker_id)
        transitions.queue(session)
        return True
    elif news:
        return False
    state = State.PAUSED if session.pauses.filter(closed_at=None).exists() else State.WAITING
    held, what = suspension.stop == Stop.HOLD, clean(suspension.waiting_for)
    if held:
        what = stops.waiting_for(session) or "its hold to be lifted"
    transitions.update(
        session,
        state=state,
        held=held,
        waiting_for=what[:500],
        wake_at=transitions.moment(suspension.wake_at),
        crashes=0,
        **transitions.RELEASED,
    )
    transitions.record(session, ENGINE, "session.suspended", state=state)
    _give_turn(session)
    return True


@transaction.atomic
def end(claim: Claim, ending: Ending) -> None:
    if ending.restart or ending.rolled_back:
        lock_family(claim.session)
    session = transitions.lock(claim.session, to_end=True)
    if str(session.token) != claim.token:
        if session.ended:
            return
        raise Fenced
    if session.rollback and not ending.rolled_back and not session.cancel_requested:
        transitions.queue(session)
    elif session.cancel_requested:
        transitions.end(session, ENGINE, State.CANCELLED)
    elif not ending.restart or session.rollback:
        transitions.end(session, ENGINE, ending.state, result=ending.result, error=clean(ending.error))
        if ending.rolled_back:
            sharing.roll_back_predecessor(session)
    elif not restart(session, ending.restart):
        transitions.update(session, state=State.PAUSED, crashes=0, **transitions.RELEASED)
        transitions.record(session, ENGINE, "session.suspended", state=State.PAUSED)
    if session.rollback and session.ended and sharing.is_forked(session):
        wake_askers(session.root)
    _give_turn(session)


def _give_turn(session: Session) -> None:
    """Under a concurrency limit, wake the session that has waited longest."""
    # Asked apart: joined with the sessions, it has PostgreSQL read every queued one even without a limit.
    served = Workflow.objects.filter(name=session.workflow_id, remote=False)
    if (limit := served.values_list("concurrency", flat=True).first()) is None:
        return
    # Each of the other places may have had one of them woken already.
    oldest = Session.objects.filter(workflow=session.workflow_id, state=State.QUEUED).order_by("queued_at")
    head = list(oldest.values_list("id", flat=True)[: min(limit, 100) + _UNCLAIMABLE])
    # One may have been claimed since. `iexact` keeps the plan off the index of all queued sessions.
    still_queued = Session.objects.filter(id__in=head, state__iexact=State.QUEUED)
    free = still_queued.select_for_update(no_key=True, skip_locked=True)
    if waiting := free.order_by("woken_at").values_list("id", flat=True).first():
        Session.objects.filter(id=waiting).update(woken_at=Now())
        transitions.send_wakeup(waiting, session.workflow_id)
