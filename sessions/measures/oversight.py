"""What became of calls, by effect and by rule: who was asked, what they said, and what review found."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from django.db import connection, transaction
from django.db.models import F

from controlplane.contract.words import BY_RULE
from sessions.models import RuleVersion

_OVERLAP = timedelta(hours=1)  # a call under way can still be judged by the version before
_IN_TEAMS = "(%(teams)s::text[] IS NULL OR team = ANY(%(teams)s))"
_SEEN = """(%(teams)s::text[] IS NULL
    OR session_id IN (SELECT id FROM agent_sessions_session WHERE team = ANY(%(teams)s)))"""
_ASKED = """
    count(choice) AS asked,
    count(*) FILTER (WHERE choice = 'approve' AND NOT edited) AS unchanged,
    count(*) FILTER (WHERE choice = 'approve' AND edited) AS edited,
    count(*) FILTER (WHERE choice = 'reject') AS rejected,
    count(*) FILTER (WHERE choice = '') AS waiting,
    count(*) FILTER (WHERE choice NOT IN ('approve', 'reject', '')) AS unanswered,
    percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds) FILTER (WHERE choice IN ('approve', 'reject'))
        AS median_seconds_to_decide,
    percentile_cont(0.95) WITHIN GROUP (ORDER BY seconds) FILTER (WHERE choice IN ('approve', 'reject'))
        AS p95_seconds_to_decide
"""
_REVIEWED = """
    count(*) FILTER (WHERE verdict = '') AS to_review,
    count(*) FILTER (WHERE verdict <> '') AS reviewed,
    count(*) FILTER (WHERE verdict = 'wrong') AS wrong
"""
# The index of calls leaves out what a fork copied or reused. Most of its rows need no join.
_UNASKED = """approved_by = '{}' AND (state = 'done' OR NOT EXISTS (
    SELECT FROM agent_sessions_askedcall a WHERE (a.session_id, a.key) = (c.session_id, c.key) OFFSET 0))"""
_BY_EFFECT = (
    f"""SELECT effect, count(*) AS calls, {_ASKED} FROM agent_sessions_askedcall
        WHERE at >= %(since)s AND {_IN_TEAMS} GROUP BY 1""",
    f"""SELECT name, count(*) AS calls,
            count(*) FILTER (WHERE starts_with(rejected_by, %(by_rule)s)) AS refused
        FROM agent_sessions_effectcall c WHERE at >= %(since)s AND {_SEEN} AND {_UNASKED} GROUP BY 1""",
    f"""SELECT effect, {_REVIEWED} FROM agent_sessions_review
        WHERE at >= %(since)s AND {_IN_TEAMS} GROUP BY 1""",
)
# What a rule saw in shadow is not mixed with what it did once it was live.
_APPLIED = f"""agent_sessions_verdict WHERE at >= %(since)s AND {_SEEN}
    AND CASE WHEN live THEN rule_id = ANY(%(live)s) ELSE rule_id <> ALL(%(live)s) END"""
# Only a rule that changed can have two verdicts on one call, and grouping doubles the time.
_BY_RULE = f"""
    SELECT rule_id, count(*) AS calls, count(*) FILTER (WHERE refusing AND choice IS NULL) AS refused,
        {_ASKED}, {_REVIEWED}
    FROM (
        SELECT rule_id, session_id, key, live AND "then" = 'refuse' AS refusing
        FROM {_APPLIED} AND rule_id = ANY(%(steady)s)
        UNION ALL
        SELECT rule_id, session_id, key, bool_or(live AND "then" = 'refuse')
        FROM {_APPLIED} AND rule_id = ANY(%(changed)s) GROUP BY 1, 2, 3
    ) AS applied
    LEFT JOIN agent_sessions_askedcall USING (session_id, key)
    LEFT JOIN agent_sessions_review USING (session_id, key)
    GROUP BY 1
"""


def by_effect(since: datetime, teams: list[str] | None) -> dict[str, Counter[str]]:
    return _added_up(_BY_EFFECT, since=since, teams=teams, by_rule=BY_RULE.lower())


def by_rule(since: datetime, teams: list[str] | None, rules: dict[int, bool]) -> dict[int, Counter[str]]:
    """`rules` says of each whether it is live."""
    live = [id for id, is_live in rules.items() if is_live]
    edits = RuleVersion.objects.filter(rule__in=rules, number__gt=1).alias(settled=F("at") + _OVERLAP)
    changed = set(edits.filter(settled__gte=since).values_list("rule", flat=True))
    steady = list(rules.keys() - changed)
    return _added_up((_BY_RULE,), since=since, teams=teams, live=live, steady=steady, changed=list(changed))


@transaction.atomic
def _added_up(queries: tuple[str, ...], **terms: Any) -> dict[Any, Counter[str]]:
    totals: dict[Any, Counter[str]] = defaultdict(Counter)
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL jit = off; SET LOCAL work_mem = '64MB'")
        for query in queries:
            cursor.execute(query, terms)
            names = [column[0] for column in cursor.description[1:]]
            for group, *figures in cursor.fetchall():
                totals[group].update({n: f for n, f in zip(names, figures, strict=True) if f is not None})
    return totals


class Granted(NamedTuple):
    session: UUID
    key: str
    at: datetime
    amount: Decimal | None  # none if it is masked
    currency: str


def granted(workflow: str, effect: str, since: datetime, teams: list[str] | None) -> list[Granted]:
    """The calls that were approved unchanged, and that no rule asked about: an `allow` lifts no `ask`."""
    query = """
        SELECT session_id, a.key, a.at, amount, currency
        FROM agent_sessions_askedcall a JOIN agent_sessions_effectcall c USING (session_id)
        JOIN agent_sessions_session s ON s.id = session_id
        WHERE c.position = a.position AND choice = 'approve' AND NOT edited AND a.at >= %(since)s
          AND (%(teams)s::text[] IS NULL OR a.team = ANY(%(teams)s))
          AND effect = %(effect)s AND workflow_id = %(workflow)s AND erased_at IS NULL AND NOT EXISTS (
            SELECT FROM agent_sessions_verdict v
            WHERE v.session_id = a.session_id AND v.key = a.key AND live AND "then" = 'ask')
    """
    with connection.cursor() as cursor:
        cursor.execute(query, {"workflow": workflow, "effect": effect, "since": since, "teams": teams})
        return [Granted(*row) for row in cursor.fetchall()]
