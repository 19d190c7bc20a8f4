"""Unit tests for workflows: the real engine on a journal in memory, with no database and no waiting."""

from controlplane.testing.crashes import Report, crash_everywhere
from controlplane.testing.exports import replay
from controlplane.testing.session import Session, start

__all__ = ["Report", "Session", "crash_everywhere", "replay", "start"]
