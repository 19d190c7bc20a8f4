"""The hold on all effects, and the sessions to check after a restore."""

from datetime import datetime
from typing import TypeAlias

from django.db.models import QuerySet

from controlplane.contract.words import Role
from sessions.actors import Actor
from sessions.models import EffectHold, Session
from sessions.models.session import load_labels
from sessions.queries import counts
from sessions.queries.scope import visible_sessions

Hold: TypeAlias = EffectHold


def in_force(actor: Actor) -> Hold | None:
    """As it is on record. The action `effect_hold.inspect` also looks for a restore that is not, yet."""
    return next(iter(counts.rarely(_holds, actor)), None)


def _holds(actor: Actor) -> QuerySet[EffectHold]:
    actor.require(Role.VIEWER)
    return EffectHold.objects.exclude(since=None)


def to_check(actor: Actor, since: datetime, limit: int) -> tuple[list[Session], int]:
    """The oldest unfinished sessions from before a hold, with their labels, and how many there are in all."""
    actor.require(Role.VIEWER)
    rows = visible_sessions(actor).filter(ended_at=None, created_at__lte=since)
    return load_labels(rows.order_by("created_at").prefetch_related("workflow")[:limit]), rows.count()


def restored(actor: Actor) -> tuple[int, int]:
    """How many sessions there are, and how many of them are unfinished."""
    actor.require(Role.VIEWER)
    rows = visible_sessions(actor)
    return rows.count(), rows.filter(ended_at=None).count()
