"""A handler for AWS Lambda, behind a function URL or an API gateway."""

import base64
import json
from collections.abc import Callable
from functools import cache
from typing import Any

from controlplane.remote.agent import Remote
from controlplane.remote.wakeups import BadSignature


def lambda_handler(
    *workflows: Callable[..., Any], margin: float = 30
) -> Callable[[dict[str, Any], Any], dict[str, Any]]:
    """A handler that runs the session which a wake-up webhook names.

    No step begins in the last `margin` seconds of the time limit (half of it, at most), so choose more
    than your longest step takes. The session is handed back, and a new webhook calls the function again.
    """

    @cache
    def remote() -> Remote:  # on first use, so that importing the module needs no environment
        return Remote(*workflows)

    def handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
        text = event.get("body") or ""
        body = base64.b64decode(text) if event.get("isBase64Encoded") else text.encode(errors="replace")
        seconds = context.get_remaining_time_in_millis() / 1000
        try:
            session = remote().wake(event.get("headers") or {}, body, seconds=seconds, margin=margin)
        except BadSignature as error:
            return _answer(401, detail=str(error))
        return _answer(200, session=session["id"], state=session["state"])

    return handler


def _answer(status: int, **body: str) -> dict[str, Any]:
    return {"statusCode": status, "headers": {"content-type": "application/json"}, "body": json.dumps(body)}
