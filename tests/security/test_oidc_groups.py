"""What single sign-on does only when asked: groups, new users, and providers without `email_verified`."""

import re

import httpx
import pytest
from django.test import Client

from controlplane import config, oidc
from sessions.actions import teams
from sessions.actions.register import register
from sessions.actions.start import start
from sessions.actions.users import add_user, disable_user
from sessions.actors import SYSTEM
from sessions.models import OidcIdentity, User
from tests.security.test_oidc import EMAIL, provider, signs_in, way_back  # noqa: F401
from tests.support.cli import run
from tests.support.oidc import CLIENT, SECRET
from tests.support.pages import signed_in

ROLES = "Site admins=admin, operators=operator, staff=viewer"
TEAMS = "clerks=Payroll, approvers=payroll:operator, help=support"


@pytest.fixture
def sso(provider, settings, monkeypatch):  # noqa: F811
    """Sets the variables, and returns the provider."""

    def configure(**variables):
        given = {"ISSUER": provider.url, "CLIENT_ID": CLIENT, "CLIENT_SECRET": SECRET, **variables}
        for name, value in given.items():
            monkeypatch.setenv(f"CONTROLPLANE_OIDC_{name}", value)
        settings.OIDC = oidc.configured()
        return provider

    add_user(SYSTEM, "admin", "admin")
    return configure


def standing(name="olga"):
    user = User.objects.get(name=name)
    return user.role, dict(user.memberships.values_list("team", "role"))


def with_groups(server, *groups):
    server.claims["groups"] = groups
    return signs_in()[0]


def test_nothing_is_read_from_groups_and_nobody_is_created_unless_asked(sso):
    server = sso()
    assert with_groups(server, "Site admins") == "olga" and standing() == ("operator", {})
    server.claims |= {"sub": "18", "email": "new@mail.example"}
    assert signs_in()[0] == ""


def test_groups_give_and_take_and_leave_other_teams_alone(sso):
    server = sso(ROLES=ROLES, TEAMS=TEAMS)
    teams.add_team(SYSTEM, "by-hand")
    teams.set_member(SYSTEM, "by-hand", "olga")
    assert with_groups(server, "staff", "Site admins", "help") == "olga"
    assert standing() == ("admin", {"by-hand": None, "support": None})
    assert with_groups(server, "clerks", "approvers") == "olga"
    assert standing() == ("viewer", {"by-hand": None, "payroll": "operator"})
    assert with_groups(server, "operators") == "olga"
    assert with_groups(server, "another") == ""
    assert standing() == ("viewer", {"by-hand": None})


def test_teams_alone_leave_the_role_alone(sso):
    server = sso(TEAMS=TEAMS, GROUPS_CLAIM="roles")
    server.profile = {"sub": "17", "roles": "help"}
    assert signs_in()[0] == "olga" and standing() == ("operator", {"support": None})
    server.profile = {"sub": "17"}
    assert signs_in()[0] == "olga" and standing() == ("operator", {})


def test_sessions_stay_with_someone_only_where_they_may_still_decide(sso):
    server = sso(ROLES=ROLES, TEAMS=TEAMS)
    with_groups(server, "operators", "clerks")
    register(SYSTEM, {"name": "pay", "team": "payroll", "owner": "olga"})
    register(SYSTEM, {"name": "open", "owner": "olga"})
    sessions = [start(SYSTEM, name, None)[0] for name in ("pay", "open")]

    def owners_with(*groups):
        with_groups(server, *groups)
        return [User.objects.get(sessions=session).name for session in sessions]

    assert owners_with("staff", "approvers") == ["olga", "admin"]
    assert owners_with("operators", "clerks") == ["olga", "admin"]
    assert owners_with("operators") == ["admin", "admin"]


def test_the_last_admin_stays_one_and_can_sign_in(sso):
    server = sso(ROLES=ROLES)
    with_groups(server, "Site admins")
    disable_user(SYSTEM, "admin")
    assert with_groups(server) == "olga" and standing()[0] == "admin"
    add_user(SYSTEM, "second", "admin")
    assert with_groups(server) == "" and standing()[0] == "viewer"


@pytest.mark.parametrize("overage", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}], ids=str)
def test_too_many_groups_to_list_are_not_taken_for_none(sso, overage):
    server = sso(ROLES=f"{ROLES}, *=viewer", TEAMS=TEAMS)
    with_groups(server, "operators", "help")
    del server.claims["groups"]
    server.claims |= overage
    name, answer = signs_in()
    assert not name and b"too many groups" in answer.content
    assert standing() == ("operator", {"support": None})


def test_a_newcomer_is_created_only_if_a_group_lets_them_in(sso):
    server = sso(ROLES=ROLES, TEAMS=TEAMS, CREATE_USERS="true")
    server.claims |= {"sub": "18", "email": "New@mail.example"}
    assert with_groups(server, "another") == "" and User.objects.count() == 2
    assert with_groups(server, "operators", "help") == "new@mail.example"
    assert standing("new@mail.example") == ("operator", {"support": None})
    assert not User.objects.get(name="new@mail.example").has_usable_password()


def test_a_disabled_user_does_not_come_back_as_a_newcomer(sso):
    sso(ROLES="*=viewer", CREATE_USERS="true")
    disable_user(SYSTEM, "olga")
    assert signs_in()[0] == "" and User.objects.count() == 2


def test_an_unverified_newcomer_gets_neither_the_address_nor_the_name_that_they_claim(sso):
    server = sso(ROLES="*=viewer", CREATE_USERS="true")
    server.claims = {"sub": "18", "email": EMAIL, "preferred_username": "Lead@mail.example"}
    assert signs_in()[0] == "" and not OidcIdentity.objects.exists()
    server.claims["email"] = "lead@mail.example"
    name = signs_in()[0]
    assert re.fullmatch(r"lead-[\w-]{8}", name) and User.objects.get(name=name).email == ""
    assert signs_in()[0] == name
    server.claims |= {"sub": "19", "email_verified": True}
    assert signs_in()[0] == "lead@mail.example"


def test_entra_s_own_claim_counts_only_once_it_is_named(sso):
    server = sso()
    server.claims = {"sub": "17", "email": EMAIL, "xms_edov": True}
    assert signs_in()[0] == ""
    sso(VERIFIED_CLAIM="xms_edov")
    server.claims["xms_edov"] = False
    assert signs_in()[0] == ""
    server.claims["xms_edov"] = True
    assert signs_in()[0] == "olga"


def test_one_address_is_not_verified_by_what_is_said_of_another(sso):
    server = sso(TEAMS=TEAMS)
    server.claims = {"sub": "17", "email": EMAIL}
    server.profile = {"sub": "17", "email": "own@mail.example", "email_verified": True}
    assert signs_in()[0] == ""
    server.claims, server.profile = {"sub": "17", "email_verified": True}, {"sub": "17", "email": EMAIL}
    assert signs_in()[0] == ""


def connect_link(browser):
    return re.search(r'href="(/sign-in/oidc/\?connect=[^"]+)"', browser.get("/account/").text)[1].replace(
        "&amp;", "&"
    )


def connects(name):
    browser = signed_in(User.objects.get(name=name))
    there = browser.get(connect_link(browser))["Location"]
    return browser.get(httpx.get(there, trust_env=False).headers["Location"])


def test_a_user_connects_an_account_and_only_an_admin_disconnects_it(sso):
    server = sso(ROLES=ROLES)
    server.claims = {"sub": "17"}
    assert connects("olga").status_code == 403 and standing()[0] == "operator"
    server.claims["groups"] = ["operators"]
    assert connects("olga")["Location"] == "/account/" and signs_in()[0] == "olga"
    assert b"belongs to another user" in connects("admin").content
    assert run("user", "disconnect", "olga", "--as", "olga").exit_code
    assert signed_in(User.objects.get(name="admin")).post("/people/olga/disconnect/").status_code == 302
    assert signs_in()[0] == "" and "not connected" in run("user", "disconnect", "olga").stderr


def test_nothing_is_connected_without_that_browser_s_own_link(sso):
    sso().claims = {"sub": "17"}
    olga, admin = (signed_in(User.objects.get(name=name)) for name in ("olga", "admin"))
    assert admin.get(connect_link(olga)).status_code == Client().get(connect_link(olga)).status_code == 403
    admin.get(connect_link(admin))  # and thinks better of it
    assert admin.get(way_back(admin)).status_code == 403
    assert not OidcIdentity.objects.exists()


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("ROLES", "staff", "GROUP=ROLE"),
        ("ROLES", "staff=", "GROUP=ROLE"),
        ("ROLES", "staff=boss", "viewer, operator, admin"),
        ("TEAMS", "clerks=pay roll", "GROUP=TEAM"),
        ("TEAMS", "clerks=:admin", "GROUP=TEAM"),
        ("CREATE_USERS", "true", "who is let in"),
    ],
)
def test_a_mistake_in_the_settings_is_named(sso, name, value, said):
    with pytest.raises(config.InstallationError, match=said):
        sso(**{name: value})
