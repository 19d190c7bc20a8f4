"""Workflows as a user would write them, and a sandbox shop for them to act on."""
