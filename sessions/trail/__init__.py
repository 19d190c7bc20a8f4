"""The audit trail as it concerns sessions: searching it, and checking it against what else is stored."""
