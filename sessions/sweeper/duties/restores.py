"""Tell the admins when the database turns out to be a restored or promoted copy."""

from sessions.actions.effect_hold import inspect

EVERY = 2.0
WHEN = [
    "SELECT WHERE NOT EXISTS (SELECT FROM agent_sessions_effecthold)",
    "SELECT FROM agent_sessions_effecthold WHERE since IS NULL AND effects_held()",
]


def run() -> None:
    inspect()
