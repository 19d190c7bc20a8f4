"""Metrics, logs and traces for the tools that a team already has."""
