"""Catching a client's requests where it hands them to its HTTP library.

All that lies above, such as `stream()`, `parse()` and tool runners, then works on a replay as it does live,
and gives the SDK's own types.
"""

import json
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

from controlplane.integrations.clients import apis
from controlplane.integrations.clients.exchange import Exchange, response_of
from controlplane.sdk import dispatch
from controlplane.sdk.branch import CURRENT, Branch, current_branch
from controlplane.sdk.definitions import Step
from controlplane.sdk.errors import UsageError

C = TypeVar("C")
Errors = type[Exception] | Sequence[type[Exception]]


def wrap(client: C, *, raises: Errors = (), price: tuple[float, float] | None = None) -> C:
    """A copy of an Anthropic or OpenAI client, plain or async, whose calls in a workflow are steps.

    A refusal pauses the session, unless `raises` lists the SDK's error for its status. `price` is US dollars
    for a million input and a million output tokens, in place of the listed price.
    """
    makers = {kind.__module__.partition(".")[0] for kind in type(client).__mro__}
    inner = getattr(client, "_client", None)
    if not makers & {"anthropic", "openai"} or not hasattr(inner, "send"):
        raise UsageError(
            f"wrap takes a client such as anthropic.Anthropic() or openai.OpenAI(), not {client!r}."
        )
    listed = [raises] if isinstance(raises, type) else raises
    statuses = {getattr(error, "status_code", 0) for error in listed}
    if 0 in statuses:
        raise UsageError("`raises` takes the SDK's errors for one status each, such as BadRequestError.")
    # The SDKs moved from httpx to httpx2, and OpenAI's takes either.
    base = next(k for k in type(inner).__mro__ if k.__module__.partition(".")[0] in ("httpx", "httpx2"))
    http = sys.modules[base.__module__.partition(".")[0]]
    is_async = isinstance(inner, http.AsyncClient)
    recorder: Any = object.__new__(http.AsyncClient if is_async else http.Client)
    vars(recorder).update(vars(inner))
    live = recorder.live = getattr(inner, "live", inner)
    exchange = partial(Exchange, http, live, statuses=statuses, price=price)
    recorder.send = partial(_asend if is_async else _send, live, exchange)
    wrapped: C = client.copy(http_client=recorder)  # type: ignore[attr-defined]
    return wrapped


def _send(live: Any, make: Any, request: Any, **options: Any) -> Any:
    if not isinstance(CURRENT.get(), Branch):
        return live.send(request, **options)
    exchange = _exchange(make, request, options)
    step = _SYNC[exchange.api.step]
    return response_of(dispatch.call(step, (exchange.compared, exchange), {}, False), exchange)


async def _asend(live: Any, make: Any, request: Any, **options: Any) -> Any:
    if not isinstance(CURRENT.get(), Branch):
        return await live.send(request, **options)
    exchange = _exchange(make, request, options)
    step = _ASYNC[exchange.api.step]
    return response_of(await dispatch.call(step, (exchange.compared, exchange), {}, True), exchange)


def _exchange(make: Any, request: Any, options: dict[str, Any]) -> Exchange:
    api = apis.at(request.url.path) if request.method == "POST" else None
    if api is None:
        current_branch("A client").misused(
            f"{request.method} {request.url.path} is no model call, so it cannot be recorded by itself. "
            "Make it inside a step or, if it changes something, an effect."
        )
    exchange: Exchange = make(api, request, json.loads(request.content), options)
    return exchange


def _call(input: Any, exchange: Exchange) -> dict[str, Any]:
    return exchange.make()


async def _acall(input: Any, exchange: Exchange) -> dict[str, Any]:
    return await exchange.amake()


_SYNC = {name: Step(function=_call, name=name, ignore=("exchange",)) for name in apis.STEPS}
_ASYNC = {name: Step(function=_acall, name=name, ignore=("exchange",)) for name in apis.STEPS}
