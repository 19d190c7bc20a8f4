from controlplane.drill import on_call, orders
from sessions.actions.control import cancel
from sessions.actions.register import register
from sessions.actions.signal import signal
from sessions.actors import SYSTEM
from sessions.models import Session, Signal
from tests.support.sessions import begin


def test_a_session_that_ends_just_before_its_signal_does_not_stop_the_drill(db, monkeypatch):
    register(SYSTEM, {"name": "order"})
    gone, staying = begin("order"), begin("order")
    Session.objects.update(state="waiting", waiting_for=orders.SIGNAL)

    def after_a_cancel(actor, session, *more, **named):
        if session == gone.id:
            cancel(SYSTEM, session)
        signal(actor, session, *more, **named)

    monkeypatch.setattr(on_call, "signal", after_a_cancel)
    on_call.OnCall(None, has_ledger=True).turn()
    assert [sent.session_id for sent in Signal.objects.all()] == [staying.id]
