"""Durable sessions for agents that are built on something else."""
