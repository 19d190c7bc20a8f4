"""Events that belong to no one session. `transitions.record` writes a session's own."""

from typing import Any

from audit import chain
from sessions import changes
from sessions.actors import Actor


def record(actor: Actor, action: str, /, **details: Any) -> None:
    """Add to the installation's own audit chain."""
    chain.append(chain.INSTALLATION, actor.name, action, **details)
    changes.announce()
