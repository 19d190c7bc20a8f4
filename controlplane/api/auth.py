"""Bearer tokens. A route finds its caller in `request.auth`."""

from django.http import HttpRequest
from ninja.security import HttpBearer

from sessions.actions.people import authenticate
from sessions.actors import Actor
from sessions.words import Role


class Request(HttpRequest):
    auth: Actor


class Bearer(HttpBearer):
    def __init__(self, *, agents: bool) -> None:
        super().__init__()
        self.agents = agents

    def authenticate(self, request: HttpRequest, token: str) -> Actor | None:
        actor = authenticate(token.strip())
        if actor and not self.agents:
            actor.require(Role.VIEWER)
        return actor


# Routes are closed to agents' tokens unless they say otherwise, and then they check the token's scope.
PEOPLE = Bearer(agents=False)
AGENTS_TOO = Bearer(agents=True)
