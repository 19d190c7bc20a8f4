"""Agents' conversations as people read them, rebuilt from a stored session without running its code."""
