"""Ending a session without running its workflow: settling its doubts, and undoing its effects."""

from contextlib import nullcontext, suppress
from typing import Any

from controlplane.contract.protocol import Checkpoint, Inherited
from controlplane.contract.words import COMMITTED, LEFT_BY_HAND, UNDO, Kind, Reason, Status
from controlplane.sdk import doubt, effects
from controlplane.sdk.branch import Branch
from controlplane.sdk.call import Call, shown
from controlplane.sdk.children import await_end
from controlplane.sdk.errors import Parked
from controlplane.sdk.invocation import Invocation
from controlplane.sdk.marking.definitions import Effect, definition_of
from controlplane.sdk.run import Run
from controlplane.sdk.typed.annotations import Misfit, rebuild
from controlplane.sdk.waits import asking
from controlplane.sdk.workspaces import reopened


def settle_doubts(run: Run, *, undos_too: bool = True) -> None:
    """Learn the outcome of every unresolved effect, sending none again. Parks until all are known."""
    waiting = False
    for checkpoint in list(run.checkpoints.values()):
        if checkpoint.unresolved and (undos_too or not checkpoint.key.startswith(UNDO)):
            try:
                _settle(run, checkpoint)
            except Parked:
                waiting |= checkpoint.unresolved or run.broken is not None
    if waiting:
        raise Parked


def _settle(run: Run, checkpoint: Checkpoint) -> None:
    effect = _definition(run, checkpoint) or Effect(function=lambda **arguments: None, name="unknown")
    call = Invocation(Branch(run), checkpoint.key, effect, {})
    call.name, call.requested = checkpoint.name, "{}"
    while checkpoint.unresolved:
        with reopened(run, checkpoint) if effect.reconcile else nullcontext():
            doubt.settle(call, effect, may_resend=False)


def _definition(run: Run, checkpoint: Checkpoint) -> Effect | None:
    if checkpoint.key.startswith(UNDO):
        undone = _definition(run, run.checkpoints[checkpoint.key.removeprefix(UNDO)])
        return undone and _undo_of(undone)
    workflow = run.host.workflows.get(run.snapshot.workflow)
    return workflow.find_effect(checkpoint) if workflow else None


def _undo_of(effect: Effect) -> Effect | None:
    if effect.undo is None:
        return None
    declared = definition_of(effect.undo)
    if isinstance(declared, Effect):
        return declared
    name = getattr(effect.undo, "__name__", "")
    return Effect(function=effect.undo, name=name if name.isidentifier() else f"undo_{effect.name}"[:200])


def roll_back(run: Run) -> None:
    """Undo each committed effect, newest first, and hand the owner a list of those that remain."""
    settle_doubts(run, undos_too=False)
    branch = Branch(run, UNDO)
    done = [c for c in run.checkpoints.values() if c.status in COMMITTED and not c.key.startswith(UNDO)]
    remaining, cut_short, passed = [], [], set()
    for checkpoint in sorted(done, key=lambda c: (c.ended or c.started, c.position), reverse=True):
        if "kept_for" in checkpoint.facts or "undone_in" in checkpoint.facts:  # shared through a fork
            continue
        if "permission" in checkpoint.facts:
            continue
        made = checkpoint.facts.get("done_in"), checkpoint.facts.get("reused", checkpoint.key)
        if made in passed:  # a journal of the first release may hold one earlier effect twice
            continue
        passed.add(made)
        if checkpoint.kind == Kind.SPAWN:
            cut_short += _roll_back_child(branch, checkpoint)
        elif checkpoint.kind == Kind.EFFECT and (why := _undo(branch, checkpoint)):
            remaining.append(f"{checkpoint.name} (step {checkpoint.position}): {why}")
    reused = {(checkpoint.facts.get("done_in"), checkpoint.facts.get("reused")) for checkpoint in done}
    behind = [entry for entry in run.snapshot.inherited if (entry.done_in, entry.key) not in reused]
    if remaining or cut_short or behind:
        _hand_over(branch, remaining, cut_short, behind)


def _hand_over(branch: Branch, remaining: list[str], cut_short: list[str], behind: list[Inherited]) -> None:
    elsewhere = cut_short + [f"{one.name}: done before the fork, in session {one.done_in}" for one in behind]
    parts = {
        "These were not undone. Put them right by hand:": remaining,
        "These are another session's. To undo one, roll that back, and do nothing by hand:": elsewhere,
    }
    told = [heading + "".join(f"\n- {line}" for line in lines) for heading, lines in parts.items() if lines]
    calls = [{entry.name: shown(branch.run.store.unpack(entry.arguments))} for entry in behind]
    details = {"remaining": remaining + elsewhere, "before the fork": calls or None}
    call = Call(branch, LEFT_BY_HAND, "by_hand", Kind.QUESTION, {})
    call.perform(asking(Reason.QUESTION, "\n".join([*told, "Then say what you did."]), details))


def _roll_back_child(branch: Branch, spawn: Checkpoint) -> list[str]:
    """Returns a line for each session that is left, if somebody cancelled that rollback."""

    def advance(call: Call) -> None:
        child = await_end(call, spawn.facts["child"], rolled_back=True)
        if left := call.run.snapshot.not_undone.get(child.id):
            call.facts["not_undone"] = left
        call.complete(child.state.value, begin=bool(left))  # stops if that cancel was its own

    call = Call(branch, UNDO + spawn.key, spawn.name, Kind.CHILD, {})
    call.perform_warmly(advance)
    return [
        f"{spawn.name} (step {spawn.position}): its rollback was cancelled, which leaves session {session}"
        for session in call.facts.get("not_undone", ())
    ]


def _undo(branch: Branch, checkpoint: Checkpoint) -> str:
    """Returns why the effect was not undone, if it was not."""
    run, key = branch.run, UNDO + checkpoint.key
    earlier, effect = run.checkpoints.get(key), _definition(run, checkpoint)
    if earlier and earlier.status == Status.DONE:
        return ""
    undo = effect and _undo_of(effect)
    given_up = any(d.key == key and d.choice == "fail" for d in run.snapshot.decisions)
    if earlier and earlier.unresolved and (given_up or not undo):
        _settle(run, earlier)
    if earlier and (given_up or not undo):
        return "" if earlier.status in COMMITTED else "its undo failed"
    if not effect or not undo:
        return "it has no undo" if effect else "this worker's code has no effect of that name, or several"
    if checkpoint.result is None:
        return "its result, which the undo needs, could not be stored"
    with reopened(run, checkpoint):
        result: Any = run.store.unpack(checkpoint.result)
        with suppress(Misfit):
            result = rebuild(effect.signature.returns, result, "result")
        call = Invocation(branch, key, undo, undo.signature.name((result,), {}))
        try:
            call.perform(effects.advance)
        except Exception as error:  # one that it lists, or a rejection
            return f"its undo failed: {error}"
    return ""
