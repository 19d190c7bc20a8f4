"""Signing the heads of the chains that have grown. No writer waits for this."""

from datetime import UTC, datetime

from django.db import connection, transaction
from django.utils import timezone

from audit import models
from audit.hashing import GENESIS
from audit.records import Head, Seal
from audit.signing import Signer

_LOCK = 0x63_70_73_6C
_BEGINNING = datetime(1970, 1, 1, tzinfo=UTC)
# An open transaction may yet commit events dated before now. The margin covers a clock that is set back.
_HORIZON = """
    SELECT least(min(xact_start), now()) - interval '10 seconds' FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend'
"""
_ADD_HEADS = """
    WITH added AS (
        INSERT INTO audit_head (chain, number, seal, hash)
        SELECT chain, number, %(seal)s, hash
        FROM (SELECT chain, max(number) AS number FROM audit_event WHERE at >= %(since)s GROUP BY chain) grown
        JOIN audit_event USING (chain, number)
        WHERE NOT EXISTS (SELECT FROM audit_head h WHERE h.chain = grown.chain AND h.number >= grown.number)
        RETURNING chain, number, seal, hash
    )
    SELECT chain::text, number, seal, hash FROM added ORDER BY added.chain
"""


def as_record(seal: models.Seal) -> Seal:
    return Seal(seal.number, seal.at, seal.heads, seal.previous, seal.key, seal.signature)


def last_seal() -> Seal | None:
    last = models.Seal.objects.order_by("number").last()
    return as_record(last) if last else None


@transaction.atomic
def seal(signer: Signer) -> Seal | None:
    """The new seal; None if no chain has grown."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s, 0)", [_LOCK])
        cursor.execute(_HORIZON)
        (horizon,) = cursor.fetchone()
        last = models.Seal.objects.order_by("number").last()
        number = last.number + 1 if last else 1
        cursor.execute(_ADD_HEADS, {"seal": number, "since": last.horizon if last else _BEGINNING})
        digest = GENESIS
        for row in cursor:
            digest = Head(*row).added_to(digest)
    if digest == GENESIS:
        return None
    previous = as_record(last).fingerprint if last else ""
    made = Seal(number, timezone.now(), digest.hex(), previous, signer.public_key, "")
    made = made._replace(signature=signer.sign(made.statement))
    models.Seal.objects.create(horizon=horizon, **made._asdict())
    return made
