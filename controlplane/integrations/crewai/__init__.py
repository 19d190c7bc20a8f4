"""CrewAI crews as durable sessions."""

from controlplane.integrations.crewai.running import kickoff

__all__ = ["kickoff"]
