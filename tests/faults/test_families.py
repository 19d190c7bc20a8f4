"""Starts, crashes, decisions, forks, cancels and rollbacks in any order, judged by the bank's own ledger."""

import os
import random
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import pytest
from django.db.models.functions import Now

import controlplane as cp
from controlplane.contract.errors import Conflict
from controlplane.contract.values import loads
from controlplane.contract.words import UNFINISHED
from controlplane.sdk.marking.sheet import describe
from sessions.actions.control import cancel
from sessions.actions.decide import decide
from sessions.actions.fork import fork
from sessions.actions.register import register
from sessions.actions.rollback import rollback
from sessions.actions.start import start
from sessions.actors import SYSTEM
from sessions.models import Checkpoint, Pause, Session
from sessions.sweeper.duties import shared_children, timers
from sessions.trail.integrity import verify_database
from tests.faults.turns import Turn
from tests.support.sweeping import sweep


@dataclass
class Payment:
    payee: str
    session: str
    undone: int = 0


payments = {}  # by receipt, which is the key that it was sent under
landed = set()  # the keys of undos too
seen = Counter()


@cp.step
def plan(entries: list[str]) -> list[str]:
    return entries


@cp.effect
def reverse(receipt: str) -> None:
    landed.add(cp.idempotency_key())
    payments[receipt].undone += 1


@cp.effect(undo=reverse, approval=lambda payee: payee == "c")
def pay(payee: str) -> str:
    landed.add(receipt := cp.idempotency_key())
    Families.current.judge(payee, cp.session_id(), receipt)
    payments[receipt] = Payment(payee, cp.session_id())
    return receipt


@cp.workflow
def errands(entries: list[str]) -> list[str]:
    """A capital letter is paid by a child."""
    return [pay(e) if e.islower() else cp.spawn(errands, [e.lower()]).result()[0] for e in plan(entries)]


MISHAPS = ["", "", "", "rival", "rival", "death", "takeover", "lost answer", "error", "cancel", "rollback"]
MOVES = {
    "work": 6,
    "answer": 3,
    "come_to_rest": 2,
    "fork_with_another_plan": 3,
    "fork_from_a_step": 1,
    "act": 2,
}


class Families:
    """One case and its forks. The methods named in MOVES are what can happen to it."""

    workflow = errands

    def __init__(self, dice):
        Families.current, self.dice, self.broken = self, dice, []
        self.root = start(SYSTEM, "errands", {"entries": self.plan()})[0].id
        self.informed = {}  # by session and key: whose payments of this very call its last pause showed
        self.held, self.undone = set(), set()  # as of the last step

    def check(self, holds, what):
        if not holds:
            self.broken.append(what)

    def judge(self, payee, session, receipt):
        journal = Checkpoint.objects.filter(session=session, name="pay")
        key, own = journal.get(status="running").key, {loads(c.result) for c in journal}
        standing = [p for r, p in payments.items() if p.payee == payee and not p.undone and r not in own]
        unknown = Counter(p.session for p in standing) - self.informed.get((session, key), Counter())
        self.check(not unknown and receipt not in payments, f"{payee} was paid again with no informed choice")
        seen["paid again"] += bool(standing)

    def sessions(self, **which):
        return list(Session.objects.filter(root=self.root, **which).order_by("created_at"))

    def tops(self):
        return self.sessions(id=self.root) + self.sessions(origin__isnull=False)

    def pauses(self):
        return list(Pause.objects.filter(session__root=self.root, closed_at=None).order_by("opened_at"))

    def one_of(self, rows):
        return self.dice.sample(rows, min(len(rows), 1))

    def plan(self):
        """A payee comes twice only within one session, whose journal then says what it is entitled to."""
        spellings = [["a", "a", "aa", "A"], ["b", "b", "B"], ["c"]]
        return list("".join(map(self.dice.choice, self.dice.sample(spellings, self.dice.randint(1, 3)))))

    def work(self, mishap=None):
        mishap = self.dice.choice(MISHAPS) if mishap is None else mishap
        for session in self.one_of(self.sessions(state="queued")):
            Turn(self, session.id, mishap, self.dice.randint(2, 14) if mishap else 0).take()

    def come_to_rest(self):
        """With no mishap but each other, until all have ended."""
        for _ in range(60):
            if not self.sessions(state__in=UNFINISHED):
                return
            Session.objects.filter(root=self.root, wake_at__isnull=False).update(wake_at=Now())
            sweep(timers), sweep(shared_children)
            for pause in self.pauses():
                self.decide(pause)
            for _ in self.sessions(state="queued"):
                self.work("rival")
            self.the_ledger_is_right()
        raise AssertionError([(s.state, s.waiting_for) for s in self.sessions(state__in=UNFINISHED)])

    def fork_with_another_plan(self):
        origin, entries = self.dice.choice(self.tops()), self.plan()
        for _ in range(self.dice.randint(1, 2)):
            with suppress(Conflict):
                if origin.checkpoints.filter(position=1, name="plan").exists():
                    self.forked(fork(SYSTEM, origin.id, 1, result=entries))
        self.work("rival")

    def fork_from_a_step(self):
        origin = self.dice.choice(self.tops())
        with suppress(Conflict):
            self.forked(fork(SYSTEM, origin.id, self.dice.randint(1, origin.steps + 1)))

    def forked(self, new):
        seen["fork of a fork" if new.origin.origin_id else "fork"] += 1

    def act(self):
        sessions = self.dice.choice([self.tops(), self.sessions()])
        self.operate(self.dice.choice(sessions).id, self.dice.choice(["cancel", "rollback", "rollback"]))

    def undo_everything(self):
        for session in self.dice.sample(tops := self.tops(), len(tops)):
            rollback(SYSTEM, session.id)
            self.dice.choice([self.come_to_rest, lambda: None])()
        self.come_to_rest()
        assert [payment.undone for payment in payments.values()] == [1] * len(payments)

    def operate(self, session, action):
        if action == "rival":  # another session gets its turn in the middle of this one's
            return self.work("")
        with suppress(Conflict):
            return {"cancel": cancel, "rollback": rollback}[action](SYSTEM, session)

    def answer(self):
        for pause in self.one_of(self.pauses()):
            self.decide(pause)

    def decide(self, pause):
        """As a person who believes the pause, and asks the bank about a doubt."""
        details, choice, more = loads(pause.details), pause.choices[0], {}
        if pause.reason == "in_doubt":
            choice = "happened" if details["key"] in landed else "not_happened"
            more = {"value": details["key"]} if (choice, pause.step) == ("happened", "pay") else {}
        elif pause.reason == "repeat":
            same = [call["done_in"] for call in details.get("earlier", []) if call.get("this_call")]
            reuses = same and "reuse" in pause.choices and self.dice.random() < 0.8
            choice = "reuse" if reuses else "run_again"
            self.informed[str(pause.session_id), pause.key] = Counter(same if choice == "run_again" else ())
        elif "ChildFailed" in pause.message:
            choice = "fail"
        else:
            assert pause.reason in ("approval", "question"), pause.message
            for left in re.findall(r"which leaves session (\S+)", pause.message):
                rollback(SYSTEM, left)
        seen[choice] += 1
        decide(SYSTEM, pause.id, choice, **more)

    def the_ledger_is_right(self):
        assert not self.broken
        assert all(payment.undone <= 1 for payment in payments.values()), "a payment was undone twice"
        steps = Checkpoint.objects.filter(session__root=self.root, name="pay", status="done")
        held = [(step.session_id, loads(step.result)) for step in steps]
        assert len(held) == len(set(held)), "a session used one payment twice"
        assert not {receipt for _, receipt in set(held) - self.held} & self.undone, (
            "an undone payment was used"
        )
        for step in steps:
            assert payments[loads(step.result)].payee == loads(step.arguments)["payee"], "another's result"
        self.held, self.undone = set(held), {receipt for receipt, p in payments.items() if p.undone}


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("runs", [10, pytest.param(300, marks=pytest.mark.slow)], ids=["short", "long"])
def test_nothing_is_paid_twice_unasked_or_undone_twice(transactional_db, runs):
    """SEED picks the sequences."""
    register(SYSTEM, describe(errands.definition))
    for run in range(runs):
        payments.clear()
        dice = random.Random(f"{os.environ.get('SEED', 1)} {run}")
        case = Families(dice)
        moves = ["work", *dice.choices(list(MOVES), list(MOVES.values()), k=12), "come_to_rest"]
        print(run, *moves)
        for move in moves:
            getattr(case, move)()
            case.the_ledger_is_right()
        case.undo_everything()
    verify_database()
    print(dict(seen))
    assert (+seen).keys() >= {"fork of a fork", "reuse", "paid again", "approve"}
