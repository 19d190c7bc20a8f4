"""Django's handler, with a short way in for the journal's routes.

A remote step makes two requests. They need none of the pages' middleware, whose hops between the event
loop and a new thread would take longer than all the rest.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler, ASGIRequest
from django.db import connection
from django.http import HttpResponse
from django.urls import resolve

JOURNAL = "/api/v1/journal/"
_threads = ThreadPoolExecutor(16, "journal")


class Handler(ASGIHandler):
    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        if not scope["path"].startswith(JOURNAL):
            return await super().__call__(scope, receive, send)
        try:
            body = await self.read_body(receive)
        except RequestAborted:
            return None
        with body:
            request, response = self.create_request(scope, body)
            if request is not None:
                response = await asyncio.get_running_loop().run_in_executor(_threads, _respond, request)
        assert isinstance(response, HttpResponse)
        response["Content-Length"] = len(response.content)
        return await self.send_response(response, send)


def _respond(request: ASGIRequest) -> Any:
    route = resolve(request.path_info)  # the API answers for unknown routes too
    try:
        return route.func(request, *route.args, **route.kwargs)
    finally:
        connection.close()
