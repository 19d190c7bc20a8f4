"""Writing a checkpoint, alone in one statement or with what must commit beside it."""

from collections.abc import Iterable
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate
from typing import Any

from django.db import transaction
from django.db.models.functions import Now
from pydantic_core import to_json

from audit import chain
from controlplane.contract.protocol import Checkpoint, Child, Claim, Fenced, Write
from controlplane.contract.values import Blob, digest
from controlplane.contract.words import UNDO, WITHDRAWN, Kind, Reason, Status, Stop
from sessions import models
from sessions.actors import ENGINE
from sessions.journal import precedents, rates, ruled, wire
from sessions.journal.batches import LARGEST_ITEM, Batches
from sessions.lifecycle import sharing, transitions
from sessions.lifecycle.interruptions import interrupt
from sessions.lifecycle.lineage import lock_family
from sessions.lifecycle.pauses import open_pause
from sessions.lifecycle.starting import create, find_workflow
from sessions.models import Session

VERBS = {
    Status.PENDING: "waiting",
    Status.RUNNING: "began",
    Status.UNKNOWN: "in_doubt",
    Status.UNVERIFIED: "unverified",
    Status.DONE: "finished",
    Status.RAISED: "raised",
}
_WRITE = wire.Function.named("write_checkpoint", 2, binary=[1])
_WRITE_MANY = wire.Function.named("write_checkpoints", 2)
_COUNT_WAKEUP = wire.Function(
    b"count_wakeup",
    b"UPDATE agent_sessions_session SET wakeups = wakeups + 1 WHERE id = $1 RETURNING wakeups",
    [0],
)
_ACTING = frozenset({Kind.EFFECT, Kind.SPAWN})
_VETOES = (b"stopped", b"withheld")

# A write as JSON of the SQL type `checkpoint_write`, and the data of its blobs.
Record = tuple[bytes, bytes]


def _write_many(writes: list[Record]) -> list[bytes]:
    records = b",".join([record for record, _ in writes])
    data = ",".join([rf"\\x{data.hex()}" for _, data in writes])
    return wire.call(_WRITE_MANY, [b"[%b]" % records, f"{{{data}}}".encode()]).split(b"\n")


_write_one = partial(wire.call, _WRITE)
_DURABLE: Batches[Record] = Batches(_write_one, _write_many)
_UNFLUSHED: Batches[Record] = Batches(_write_one, _write_many)


def is_plain(write: Write) -> bool:
    beside = write.opens or write.applies or write.signals or write.child or write.interruptions
    return not beside and write.compared is None and write.rate is None


def write_plainly(
    claim: Claim, write: Write, begin: bool, judged: bool = False, ruling: ruled.Record | None = None
) -> Stop | bytes | None:
    record = _record(claim, write, begin, judged, ruling)
    if ruling or len(record[1]) > LARGEST_ITEM:
        return _stop(claim, _write_one(record))
    return _stop(claim, (_DURABLE if write.checkpoint.audited else _UNFLUSHED).send(record))


def write_together(
    claim: Claim, write: Write, begin: bool, judged: bool = False, ruling: ruled.Record | None = None
) -> Stop | bytes | None:
    with transaction.atomic():
        answer = _write_all(claim, write, begin, judged, ruling)
        # What turned a call back is on record, though the call is not.
        if answer != b"written" and (answer not in _VETOES or write.interruptions):
            transaction.set_rollback(True)
    return _stop(claim, answer)


def _write_all(claim: Claim, write: Write, begin: bool, judged: bool, ruling: ruled.Record | None) -> bytes:
    if write.compared is not None or (write.child and write.child.rollback):
        lock_family(claim.session)
    session, checkpoint = held(claim), write.checkpoint
    if session.checkpoints.filter(position=checkpoint.position, revision__gte=checkpoint.revision).exists():
        return b"repeated"
    if begin and write.compared is not None and not precedents.are_as_compared(session, write):
        return b"outdated"
    for event in write.interruptions:  # first, so that this very write can count as their resume
        onset = datetime.fromtimestamp(event.onset, UTC)
        interrupt(session, event.cause, onset, event.fingerprint, event.summary, position=checkpoint.position)
    record = _record(claim, write, begin, judged, ruling)
    if (answer := wire.call_in_transaction(_WRITE, record)) != b"written":
        return answer
    if begin and write.rate:
        rates.take_slot(claim, write)
    if write.applies:
        mark_applied(session, [write.applies])
    if write.opens and (write.opens.reason == Reason.IN_DOUBT or not session.cancel_requested):
        open_pause(session, write.opens, position=checkpoint.position, step=checkpoint.name)
    if write.signals:
        session.signals.filter(id__in=write.signals).update(taken_by=checkpoint.position)
    if write.child:
        _write_child(session, write.child)
    return answer


def held(claim: Claim) -> Session:
    """Lock the session that a claim holds."""
    session = transitions.lock(claim.session)
    if str(session.token) != claim.token:
        raise Fenced
    return session


def mark_applied(session: Session, pauses: list[str]) -> None:
    chosen = session.pauses.filter(id__in=pauses)
    for pause in chosen.filter(closed_at=None).only("id", "position", "session"):
        chosen.filter(id=pause.id).update(closed_at=Now(), choice=WITHDRAWN)
        transitions.record(session, ENGINE, "pause.withdrawn", pause=pause.id, step=pause.position)
    chosen.update(applied=True)


def copy_checkpoints(session: Session, checkpoints: Iterable[Checkpoint], blobs: Iterable[Blob]) -> None:
    """Give a new session, in the caller's transaction, a journal that verifies."""
    rows = []
    for checkpoint in checkpoints:
        fields = {name: getattr(checkpoint, name) for name in Checkpoint.__slots__}
        times = {f"{name}_at": transitions.moment(fields.pop(name)) for name in ("started", "ended")}
        rows.append(models.Checkpoint(session=session, **fields, **times))
        chain.append(session.id, ENGINE.name, f"{checkpoint.kind}.copied", **_details(checkpoint))
    models.Checkpoint.objects.bulk_create(rows, batch_size=500)
    models.Blob.objects.bulk_create(
        (models.Blob(session=session, digest=b.digest, base=b.base, keep=b.keep, data=b.data) for b in blobs),
        batch_size=100,
        ignore_conflicts=True,
    )
    transitions.update(session, steps=max((row.position for row in rows), default=0))


def _write_child(session: Session, child: Child) -> None:
    if child.rollback:
        return sharing.roll_back_child(session, child.id)
    inherited: dict[str, Any] = {"parent": session, "root": session.root, "drill": session.drill}
    workflow = find_workflow(ENGINE, child.workflow)
    owner = None if workflow.owner else session.owner
    # A prompt was written for the parent's agent, not for its subagents.
    overrides = {k: v for k, v in session.overrides.items() if k != "system"}
    create(ENGINE, workflow, child.input, owner=owner, id=child.id, overrides=overrides, **inherited)
    return None


def _details(checkpoint: Checkpoint) -> dict[str, object]:
    details = {"step": checkpoint.position, "name": checkpoint.name, "digest": checkpoint.digest()}
    if checkpoint.kind == Kind.EFFECT:
        details["arguments"] = digest(checkpoint.approved or checkpoint.arguments)
    if "workspaces" in checkpoint.facts and (files := checkpoint.files_digest()):
        details["files"] = files
    return details


def _record(
    claim: Claim, write: Write, begin: bool, judged: bool = False, ruling: ruled.Record | None = None
) -> Record:
    c = write.checkpoint
    if "\0" in f"{c.key}{c.name}{c.arguments}{c.approved}{c.result}{c.promise}":
        raise ValueError("A checkpoint's text cannot hold NUL.")
    record = {
        "session": claim.session,
        "token": claim.token,
        "begins": begin,
        "uncompared": begin and not judged and write.compared is None and _changes_the_world(c),
        "position": c.position,
        "revision": c.revision,
        "started": c.started,
        "ended": c.ended,
        "key": c.key,
        "name": c.name,
        "kind": str(c.kind),  # an enum takes far longer to encode
        "status": str(c.status),
        "arguments": c.arguments,
        "approved": c.approved,
        "result": c.result,
        "promise": c.promise,
        "attempts": c.attempts,
        "facts": c.facts,
    }
    if c.audited:
        record["action"] = f"{c.kind}.{'amended' if write.amends else VERBS[c.status]}"
        verdicts = {"rules": ruled.audited(ruling)} if ruling and ruling["verdicts"] else {}
        record["details"] = to_json(_details(c) | verdicts)
    if ruling:
        record["ruling"] = ruling
    if not write.blobs:
        return to_json(record), b""
    starts = accumulate((len(blob.data) for blob in write.blobs), initial=0)
    record["blobs"] = [
        {"digest": b.digest, "base": b.base, "keep": b.keep, "start": start, "length": len(b.data)}
        for b, start in zip(write.blobs, starts, strict=False)
    ]
    return to_json(record), b"".join([blob.data for blob in write.blobs])


def _changes_the_world(checkpoint: Checkpoint) -> bool:
    sends = checkpoint.kind in _ACTING and checkpoint.status != Status.PENDING
    return sends and not checkpoint.key.startswith(UNDO)


def _stop(claim: Claim, answer: bytes) -> Stop | bytes | None:
    if answer == b"written" or answer == b"repeated":
        return None
    if answer == b"fenced":
        raise Fenced
    if answer == b"outdated":  # news makes its holder load the claim again, in place of letting it go
        wire.call(_COUNT_WAKEUP, [claim.session.encode()])
        return Stop.HOLD
    if answer in _VETOES or answer == b"unjudged" or answer.startswith(b"past:"):
        return answer  # for `ruled.Judging`
    return Stop(answer.decode())
