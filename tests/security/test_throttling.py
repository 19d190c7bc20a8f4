import pytest
from django.db.models import F
from django.test import Client

from sessions.actions.sign_in import WINDOW, set_password
from sessions.actions.users import add_user
from sessions.actors import SYSTEM
from sessions.models import PasswordAttempt
from sessions.sweeper.duties import sign_ins

RIGHT = "correct horse battery"


@pytest.fixture(autouse=True)
def olga(db):
    set_password(SYSTEM, add_user(SYSTEM, "olga", "operator"), RIGHT)


def tries(name, password="wrong", address="192.0.2.1"):
    """The address only labels a request made in this process."""
    return Client(REMOTE_ADDR=address).post("/sign-in/", {"name": name, "password": password}).status_code


@pytest.mark.parametrize("name", ["olga", "nobody"])
def test_the_eleventh_try_is_refused_whether_or_not_the_name_exists(name):
    assert [tries(spelt) for spelt in [name, f" {name.upper()}"] * 5] == [200] * 10
    assert tries(name, RIGHT) == 429
    assert PasswordAttempt.objects.count() == 10


def test_one_address_locks_nobody_else_out_and_is_forgiven_in_time():
    assert [tries("olga") for _ in range(12)][-1] == 429
    assert tries("olga", RIGHT, "192.0.2.2") == 302
    assert tries("olga", RIGHT) == 429
    PasswordAttempt.objects.update(at=F("at") - 2 * WINDOW)
    sign_ins.run()
    assert not PasswordAttempt.objects.exists()
    assert tries("olga", RIGHT) == 302


def test_many_names_from_one_network_are_throttled():
    assert {tries(f"name{n}", address=f"2001:db8::{n}") for n in range(50)} == {200}
    assert tries("olga", RIGHT, "2001:db8::ffff") == 429


def test_one_name_from_many_addresses_is_throttled():
    assert {tries("olga", address=f"192.0.2.{n}") for n in range(100)} == {200}
    assert tries("olga", RIGHT, "192.0.2.200") == 429
