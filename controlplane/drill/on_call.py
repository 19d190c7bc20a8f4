"""Plays the person on call: approves, retries, and settles a doubt only on evidence."""

from collections import Counter
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.db.models.functions import Now

from controlplane.contract.errors import Conflict, Refusal
from controlplane.contract.values import loads
from controlplane.contract.words import Reason, Role, State
from controlplane.drill import orders
from controlplane.drill.stage import Stage
from sessions.actions.decide import NO_VALUE, decide
from sessions.actions.signal import signal
from sessions.actors import SYSTEM, Actor
from sessions.models import Pause, Session

RETRIES = 5
LANDS_WITHIN = timedelta(seconds=1)  # a dead worker's last request may still be on its way


class OnCall:
    def __init__(self, stage: Stage, *, has_ledger: bool) -> None:
        self.stage, self.has_ledger = stage, has_ledger
        self._retries: Counter[tuple[object, str]] = Counter()

    def turn(self) -> None:
        for pause in Pause.objects.filter(closed_at=None, opened_at__lt=Now() - LANDS_WITHIN):
            if answer := self._answer(pause):
                actor = Actor(f"drill {len(pause.approved_by) + 1}", Role.OPERATOR)
                with suppress(Refusal):  # a late result was quicker, or the value does not fit
                    decide(actor, pause.id, answer[0], value=answer[1])
        if self.has_ledger:
            waiting = Session.objects.filter(state=State.WAITING, waiting_for__endswith=orders.SIGNAL)
            for session in waiting.values_list("id", flat=True):
                with suppress(Conflict):  # a fork has just cancelled it
                    signal(SYSTEM, session, orders.SIGNAL, key="once")

    def _answer(self, pause: Pause) -> tuple[str, Any] | None:
        if pause.reason == Reason.APPROVAL:
            return "approve", NO_VALUE
        if pause.reason == Reason.REPEAT and self.has_ledger:
            # A child that was cancelled with the origin is run again, and then asks about its own effect.
            is_child = pause.step == orders.drill_mail.__name__
            return "run_again" if is_child else "reuse", NO_VALUE
        if pause.reason == Reason.IN_DOUBT:
            return self._settle(pause)
        if pause.reason in (Reason.ERROR, Reason.BAD_OUTPUT, Reason.CRASH_LOOP):
            self._retries[place := (pause.session_id, pause.key)] += 1
            # An error in the body of the drill's own workflow can only be the engine's.
            ours = self.has_ledger and not pause.key and pause.reason == Reason.ERROR
            if self._retries[place] <= RETRIES and not ours:
                return "retry", NO_VALUE
        return None

    def _settle(self, pause: Pause) -> tuple[str, Any] | None:
        living = self.stage.living()  # first, so that all notes of the dead are read
        seen = self.stage.witness.read().calls[str(pause.session_id), pause.key]
        if living & set(seen.underway):
            return None  # a frozen worker may yet send it
        if self.has_ledger:
            receipts = self.stage.target.receipts(loads(pause.arguments)["order"], pause.step)
            return ("happened", receipts[0]) if receipts else ("not_happened", NO_VALUE)
        if seen.results:
            return "happened", loads(seen.results[0])
        return None if seen.runs else ("not_happened", NO_VALUE)
