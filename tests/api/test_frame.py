import re

import pytest
from django.contrib.staticfiles import finders

from tests.support.api import ApiClient, client_for

pytestmark = pytest.mark.django_db


def test_a_token_names_its_user():
    assert client_for("olga").get("/me").json() == {"name": "olga", "role": "operator", "workflows": None}


@pytest.mark.parametrize("token", ["", "cp_wrong", "é"])
def test_a_wrong_token_is_told_how_to_get_one(token):
    response = ApiClient(token).get("/me")
    assert (response.status_code, response["WWW-Authenticate"]) == (401, "Bearer")
    assert "controlplane token" in response.json()["detail"]


def test_an_unknown_route_answers_in_json():
    response = client_for("olga").post("/nothing")
    assert response.status_code == 404
    assert "/api/v1/docs" in response.json()["detail"]


def test_a_wrong_method_answers_in_json():
    response = client_for("olga").post("/me")
    assert (response.status_code, response["Allow"]) == (405, "GET")
    assert response.json() == {"detail": "This route takes only GET."}


def test_the_openapi_page_needs_no_other_host_and_no_inline_script(client):
    page = client.get("/api/v1/docs").content.decode()
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert assets and all(finders.find(asset.removeprefix("/static/")) for asset in assets)
    assert all("src=" in tag or "application/json" in tag for tag in re.findall("<script[^>]*>", page))
    assert "/api/v1/me" in client.get("/api/v1/openapi.json").json()["paths"]
