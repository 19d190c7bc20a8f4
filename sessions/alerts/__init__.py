"""Telling people. `outbox` stores messages with the change that caused them; `channels` sends them."""
