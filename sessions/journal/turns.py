"""Claiming a session and completing it, together with others when many do so at once."""

from collections.abc import Iterable
from typing import NamedTuple

from django.conf import settings
from pydantic_core import to_json

from controlplane.contract.protocol import Claim
from controlplane.contract.values import digest
from sessions.journal import wire
from sessions.journal.batches import LARGEST_ITEM, Batches
from sessions.lifecycle.recovery import SUSPECT_AFTER

_CLAIM = wire.Function.named("claim_in_family", 5)
_CLAIM_MANY = wire.Function.named("claim_sessions", 5)
_COMPLETE = wire.Function.named("complete_plainly", 4)
_COMPLETE_MANY = wire.Function.named("complete_sessions", 3)
_REFUSED = b"-"  # an empty answer would have it sent again


class _Claiming(NamedTuple):
    session: str
    token: str
    worker: int
    lease: float


class Completing(NamedTuple):
    session: str
    token: str
    result: str
    details: str  # of its audit event

    @classmethod
    def of(cls, claim: Claim, result: str) -> "Completing":
        return cls(claim.session, claim.token, result, f'{{"result":"{digest(result)}"}}')


def claim(claim: Claim, worker: int) -> bytes | None:
    """What the SQL function `claim_in_family` answers."""
    answer = _CLAIMS.send(_Claiming(claim.session, claim.token, worker, settings.LEASE_SECONDS))
    return None if answer == _REFUSED else answer


def complete(ending: Completing) -> bool:
    """False if it changed nothing, since something else hangs on the session's end."""
    send = _complete_one if len(ending.result) > LARGEST_ITEM else _ENDS.send
    return send(ending) == b"t"


def _claim_one(one: _Claiming) -> bytes:
    return wire.call(_CLAIM, [str(term).encode() for term in (*one, SUSPECT_AFTER)]) or _REFUSED


def _claim_many(claims: list[_Claiming]) -> list[bytes]:
    columns = map(_array, zip(*claims, strict=True))
    return wire.call(_CLAIM_MANY, [*columns, b"%d" % SUSPECT_AFTER]).split(b"\x1e")


def _complete_one(ending: Completing) -> bytes:
    return wire.call(_COMPLETE, [term.encode() for term in ending])


def _complete_many(endings: list[Completing]) -> list[bytes]:
    sessions, tokens = _array(one.session for one in endings), _array(one.token for one in endings)
    texts = to_json([(one.result, one.details) for one in endings])
    letters = wire.call(_COMPLETE_MANY, [sessions, tokens, texts]).decode()
    return [b"t" if letter == "t" else b"" for letter in letters]


def _array(items: Iterable[object]) -> bytes:
    """Quoted, so that an id with a comma in it is an error, and cannot shift the others' places."""
    return b"{%b}" % to_json([*items])[1:-1]


_CLAIMS = Batches(_claim_one, _claim_many)
_ENDS = Batches(_complete_one, _complete_many)
