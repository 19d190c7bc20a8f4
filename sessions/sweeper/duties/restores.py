"""Tell the admins when the database turns out to be a restored or promoted copy."""

from sessions.actions.effect_hold import inspect

EVERY = 2.0


def run() -> None:
    inspect()
