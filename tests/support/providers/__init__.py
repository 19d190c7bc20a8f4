"""Loopback stand-ins for Anthropic, Bedrock and OpenAI that refuse what the real services refuse.

with Providers(script(Say(calls=[("fetch_order", {"order_id": "A"})]), "Done")) as providers:
    os.environ.update(providers.env)
    ...
    assert providers.violations == []
"""

from tests.support.providers.script import Fail, Raw, Say, Seen, script
from tests.support.providers.server import KEY, MODELS, Providers

__all__ = ["KEY", "MODELS", "Fail", "Providers", "Raw", "Say", "Seen", "script"]
