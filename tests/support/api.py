"""Calling the API in this process: `api = client_for("olga", "operator"); api.post("/sessions", {...})`."""

import json

from django.test import Client

from sessions.actions.people import add_user, issue_token
from sessions.actors import SYSTEM
from sessions.models import User


def token_for(name, role="operator", workflows=None):
    user = User.objects.filter(name=name).first() or add_user(SYSTEM, name, role)
    return issue_token(SYSTEM, user, workflows=workflows)


class ApiClient:
    def __init__(self, token):
        self.client = Client(headers={"Authorization": f"Bearer {token}"})

    def get(self, path, **query):
        return self.client.get(f"/api/v1{path}", query)

    def send(self, method, path, body=b""):
        """A body of bytes goes as it is, and any other as JSON."""
        data = body if isinstance(body, bytes) else json.dumps(body)
        return self.client.generic(method, f"/api/v1{path}", data, content_type="application/json")

    def post(self, path, body=b""):
        return self.send("POST", path, body)


def client_for(name, role="operator", workflows=None):
    return ApiClient(token_for(name, role, workflows))
