"""Keeping a rare match quick.

PostgreSQL cannot tell how rare the beginning of a word is. For one page of a sorted list it may then walk
the whole history in order, hoping to meet enough matches on the way.
"""

from typing import Any

from django.contrib.postgres.aggregates import ArrayAgg
from django.db.models import BooleanField, Count, F, Func, Q, QuerySet, TextField, Value
from django.db.models.functions import Cast

_FEW = 5000


def sessions_of(matches: QuerySet[Any], field: str) -> Q:
    """If the matches are few, a condition that `field` names one of their sessions. Otherwise none."""
    ids = Cast(ArrayAgg("session_id"), TextField())
    found = matches.values("session_id")[: _FEW + 1].aggregate(count=Count("*"), ids=ids)
    if found["count"] > _FEW:
        return Q()
    # The subquery hides how many they are, so that each is looked up.
    among = {"template": "(%(expressions)s::uuid[])::uuid[]))", "arg_joiner": " = ANY((SELECT "}
    return Q(Func(F(field), Value(found["ids"] or "{}"), output_field=BooleanField(), **among))
