"""One call to a model, with no retries: those belong to the engine."""

import importlib.util
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Protocol

from controlplane.agents import on_demand
from controlplane.agents.model import Model, Request
from controlplane.agents.providers import anthropic, bedrock, openai, prices
from controlplane.agents.providers.adapting import History, alias, prepare
from controlplane.agents.providers.cursor import translator as cursor
from controlplane.agents.providers.errors import ProviderError, Unexplained
from controlplane.agents.providers.responses import EndedEarly, Json, OnText, Unreadable
from controlplane.agents.transcript import Reply

OnSend = Callable[[Request, Json], None]


class Translator(Protocol):
    SDK: str

    def build(self, model: Model, history: History) -> Json: ...

    def send(self, model: Model, body: Json, on_text: OnText) -> tuple[Json, str]:
        """The whole response, and the address that gave it."""

    def read(self, response: Json) -> Reply: ...


TRANSLATORS: dict[str, Translator] = {
    "anthropic": anthropic,
    "bedrock": bedrock,
    "cursor": cursor,
    "openai": openai,
}


def body_of(request: Request) -> Json:
    """The request in the provider's own format. Needs no SDK."""
    return _build(request.model, prepare(request))


def complete(
    request: Request, on_text: OnText = lambda text: None, on_send: OnSend = lambda request, body: None
) -> Reply:
    """Asks the model once, or raises ProviderError. The reply's calls still need `number_calls`."""
    try:
        return _complete(request, on_text, on_send)
    except ProviderError as error:
        error.__context__ = None  # the SDK's own error may quote the key
        # Reasoning can also be bound to an account, which no digest of ours can see.
        stale = error.kind == "stale_reasoning"
        # Bedrock refuses a cache point that a model cannot use with 400 or 403.
        misjudged = bedrock.is_unnamed(request.model) and error.kind in ("bad_request", "credentials")
        # A gateway in front of Claude may know nothing of deferred tools.
        misjudged |= on_demand.is_built_in(request) and error.kind == "bad_request"
        if not (request.native and (stale or misjudged)):
            raise
    return complete(replace(request, native=False), on_text, on_send)


def _complete(request: Request, on_text: OnText, on_send: OnSend) -> Reply:
    model = request.model
    translator = TRANSLATORS[model.provider]
    if importlib.util.find_spec(translator.SDK) is None:
        raise ProviderError("setup", model, f"its SDK is missing. Install 'controlplane[{model.provider}]'")
    history = prepare(request)
    body = _build(model, history)
    on_send(request, body)
    try:
        response, url = translator.send(model, body, on_text)
        reply = translator.read(response)
    except EndedEarly as error:
        raise Unexplained(model, str(error)) from None
    except Unreadable as error:
        raise ProviderError("bad_reply", model, str(error)) from None
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        detail = f"the response is not in this provider's format ({type(error).__name__}: {error})"
        raise ProviderError("bad_reply", model, detail) from None
    on_demand.unwrap(request, reply)
    names = {alias(tool["name"]): tool["name"] for tool in request.tools}
    for call in reply["calls"]:
        call["name"] = names.get(call["name"], call["name"])
    reply["model"] = model.id
    if "native" in reply:
        reply["native"]["prefix"] = history.prefix.digest()
    if "usage" in reply and (usd := prices.cost(model, reply["usage"], url, response)) is not None:
        reply["usd"] = usd
    return reply


def _build(model: Model, history: History) -> Json:
    return _with_settings(TRANSLATORS[model.provider].build(model, history), model.settings)


def _with_settings(body: Json, settings: Mapping[str, Any]) -> Json:
    """A setting of None removes a field, and a mapping is merged into one."""
    merged = dict(body)
    for name, value in settings.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, Mapping) and isinstance(merged.get(name), dict):
            merged[name] = _with_settings(merged[name], value)
        else:
            merged[name] = value
    return merged
