"""Anthropic's and OpenAI's own clients, with each model call made a step."""

from controlplane.integrations.clients.wrapping import wrap

__all__ = ["wrap"]
