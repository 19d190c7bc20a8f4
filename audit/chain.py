"""Appending to a chain."""

import json
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.db import connection

from audit.records import INSTALLATION as INSTALLATION

_INSTALLATION_LOCK = 0x63_70_61_75


def append(chain: UUID, actor: str, action: str, /, **details: Any) -> None:
    """Add an event in the caller's transaction, which must hold the lock that orders this chain."""
    append_to_each([chain], actor, action, **details)


def append_to_each(chains: Sequence[UUID], actor: str, action: str, /, **details: Any) -> None:
    if not connection.in_atomic_block:
        raise RuntimeError("An audit event must commit together with its change: open a transaction.")
    facts = {name: value for name, value in details.items() if value not in (None, "")}
    text = json.dumps(facts, separators=(",", ":"), default=str)
    with connection.cursor() as cursor:
        if INSTALLATION in chains:
            cursor.execute("SELECT pg_advisory_xact_lock(%s, 0)", [_INSTALLATION_LOCK])
        sql = "SELECT audit_append(chain, %s, %s, %s) FROM unnest(%s::uuid[]) AS chain"
        cursor.execute(sql, [actor, action, text, list(chains)])
