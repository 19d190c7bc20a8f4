import json
import re

import pytest

from sessions.actions.sign_in import redeem_sign_in_code
from sessions.actions.tokens import authenticate
from sessions.models import Token, User
from tests.support.cli import run

pytestmark = pytest.mark.django_db


def test_the_first_user_may_be_called_admin():
    assert run("user", "add", "admin", "--role", "admin").exit_code == 0
    assert "already a user" in run("user", "add", "Admin").stderr
    assert [user["name"] for user in json.loads(run("user", "list", "--json").stdout)] == ["admin"]


def test_a_token_is_printed_alone_and_works_until_revoked():
    run("user", "add", "olga")
    [secret] = run("token", "olga", "--workflow", "refund", "--expires", "90 days").stdout.splitlines()
    assert authenticate(secret).workflows == ("refund",)
    [listed] = json.loads(run("token", "olga", "--list", "--json").stdout)
    assert listed["expires_at"] and secret not in str(Token.objects.values().get())
    run("token", "olga", "--revoke", listed["id"])
    assert authenticate(secret) is None


@pytest.mark.parametrize("life", ["90", "3 months", "3m", "0d", "1,5h", ""])
def test_an_unclear_life_makes_no_token(life):
    assert re.search("length of time|some time", run("token", "admin", "--expires", life).stderr)
    assert not Token.objects.exists()


def test_a_password_comes_from_standard_input():
    run("user", "add", "olga")
    assert "too short" in run("user", "password", "olga", input="abc\n").stderr
    run("user", "password", "olga", input="a long pässphrase\r\n".encode("utf-16"))
    assert User.objects.get(name="olga").check_password("a long pässphrase")


def test_a_link_signs_its_user_in():
    run("user", "add", "olga")
    assert redeem_sign_in_code(run("user", "link", "olga").stdout.split("/")[-2]).name == "olga"
