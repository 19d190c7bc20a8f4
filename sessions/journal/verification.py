"""Whether a journal is what its audit chain says that it is."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from audit.hashing import GENESIS, link
from controlplane.contract.protocol import Bookmark, Checkpoint, Decision, Snapshot
from controlplane.contract.values import digest
from controlplane.contract.words import Kind

_KINDS = frozenset[str](Kind)

# number, microseconds since 1970, actor, action, details, hash
Row = tuple[int, int, str, str, str, bytes]


def damage(snapshot: Snapshot, events: Sequence[Row]) -> str:
    """The first thing wrong, in a sentence; empty if there is nothing."""
    if broken := _break(snapshot.claim.session, events, 0, GENESIS):
        return broken
    said = _said(events)
    return (
        _input(snapshot, said)
        or checkpoint_damage(snapshot.checkpoints, said)
        or _decisions(snapshot.decisions, said)
    )


def damage_since(bookmark: Bookmark, snapshot: Snapshot, events: Sequence[Row]) -> str:
    """The same for the end of a journal. `events` begin with the bookmark's own."""
    if not events or (events[0][0], events[0][5]) != (bookmark.event, bookmark.hash):
        return f"Its audit chain no longer has event {bookmark.event} as it was."
    if broken := _break(snapshot.claim.session, events[1:], bookmark.event, bookmark.hash):
        return broken
    said = _said(events[1:])
    written = {details.get("step") for _, details in said if "digest" in details}
    changed = [checkpoint for checkpoint in snapshot.checkpoints if checkpoint.position in written]
    decided = [decision for decision in snapshot.decisions if decision not in bookmark.decisions]
    return checkpoint_damage(changed, said) or _decisions(decided, said)


def _break(chain: str, events: Sequence[Row], after: int, previous: bytes) -> str:
    for expected, (number, at, actor, action, details, stored) in enumerate(events, after + 1):
        previous = link(previous, chain, expected, at, actor, action, details)
        if number != expected or previous != stored:
            return f"Its audit chain breaks at event {expected}."
    return ""


def _said(events: Sequence[Row]) -> list[tuple[str, dict[str, Any]]]:
    facts = json.loads(f"[{','.join([event[4] for event in events])}]")
    return [(event[3], details) for event, details in zip(events, facts, strict=True)]


def checkpoint_damage(checkpoints: Iterable[Checkpoint], events: Iterable[tuple[str, dict[str, Any]]]) -> str:
    """Compare each checkpoint with the last event about it. `events` holds actions and their details."""
    last = {
        details["step"]: (action, details["digest"], details.get("files"))
        for action, details in events
        if "digest" in details and action.partition(".")[0] in _KINDS
    }
    for checkpoint in checkpoints:
        action, recorded, files = last.pop(checkpoint.position, ("step.waiting", None, None))
        if (files or "workspaces" in checkpoint.facts) and files != checkpoint.files_digest():
            return f"The files of step {checkpoint.position} are not what the audit chain recorded."
        # A plain step's begin record is outside the chain, but can never follow its end.
        if recorded != checkpoint.digest() and (checkpoint.audited or action != "step.waiting"):
            return f"Step {checkpoint.position} ({checkpoint.name}) is not what the audit chain recorded."
    return f"Step {min(last)} is in the audit chain but not in the journal." if last else ""


def _input(snapshot: Snapshot, events: list[tuple[str, dict[str, Any]]]) -> str:
    started = next((details for action, details in events if action == "session.started"), None)
    if started is None:
        return "Its audit chain has no record of its start."
    return "" if started.get("input") == digest(snapshot.input) else "Its input is not what it started with."


def _decisions(decisions: list[Decision], events: list[tuple[str, dict[str, Any]]]) -> str:
    decided = {details["pause"]: details for action, details in events if action == "pause.decided"}
    for decision in decisions:
        recorded = decided.get(decision.id, {})
        value = decision.value and digest(decision.value)
        if decision.choice and (recorded.get("choice"), recorded.get("value")) != (decision.choice, value):
            return f"The decision on pause {decision.id} is not what the audit chain recorded."
    return ""
