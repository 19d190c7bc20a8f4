"""Reviewing sampled calls in Chromium, and what the oversight page makes of it."""

import re

import pytest
from playwright.sync_api import expect

from sessions.actions import rules
from sessions.actions.decide import decide
from sessions.actions.reviews import judge
from sessions.actors import SYSTEM
from sessions.models import AskedCall, Review, Rule
from tests.browser.checks import assert_accessible, await_live, ready
from tests.ownership.team import Team, backdate
from tests.rules.conftest import rule
from tests.support.sessions import begin, pause_of, reaches

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def team(site, shared_installation):
    team = Team()
    shared_installation.worker("tests.rules.workflows")
    rules.add(SYSTEM, rule("review", name="Spot check"))
    return team


def sampled(*amounts):
    sessions = [reaches(begin("refunding", cents=cents), "completed") for cents in amounts]
    return [Review.objects.get(session=session).id for session in sessions]


def approved(*amounts):
    sessions = [begin("crediting", cents=cents) for cents in amounts]
    for session in sessions:
        decide(SYSTEM, pause_of(session).id, "approve")
    return [reaches(session, "completed") for session in sessions]


def showing(page, id):
    expect(page.locator("#pane [data-item]")).to_have_attribute("data-item", str(id))
    return ready(page)


def test_the_queue_is_triaged_by_keys_and_a_wrong_call_offers_a_rollback_and_a_rule(team, visit):
    ids = sampled(1200, 4900, 300, 400, 500)
    page = visit(team.night.user, "/reviews/")
    await_live(page)
    assert_accessible(showing(page, ids[0]))
    assert "kim@example.com" not in page.content()
    page.keyboard.press("a")
    showing(page, ids[1]).keyboard.press("r")
    page.keyboard.type("Refunded twice")
    page.keyboard.press("Enter")
    expect(page.locator("#outcome")).to_contain_text("night found this wrong")
    expect(page.locator("#outcome")).to_contain_text("Refunded twice")
    expect(page.get_by_role("link", name="Roll back the session")).to_have_attribute(
        "href", re.compile("/rollback/$")
    )
    assert_accessible(page)

    page.keyboard.press("j")
    showing(page, ids[2])
    judge(team.lead, ids[2], "fine")
    expect(page.locator("#outcome")).to_contain_text("lead found this fine")
    expect(page.locator("[data-row]")).to_have_count(2)
    page.keyboard.press("Shift+X")
    expect(page.locator("[data-tally]")).to_have_text("2 ticked, 9.00 in all.")
    ready(page).keyboard.press("Shift+A")
    expect(page.get_by_text("Nothing waits for review")).to_be_visible()
    verdicts = Review.objects.filter(id__in=ids).order_by("id").values_list("verdict", flat=True)
    assert list(verdicts) == ["fine", "wrong", "fine", "fine", "fine"]

    page.get_by_role("link", name="See what reviews have found").click()
    expect(page.locator("#by-effect")).to_contain_text("1 of 5")
    page.locator("#by-effect").get_by_role("link", name="20%").click()
    showing(page, ids[1]).keyboard.press("e")
    expect(page.locator("main")).to_contain_text("49.00")
    expect(page).to_have_url(re.compile("/rules/new/"))
    assert Rule.objects.count() == 1


def test_on_a_phone_an_operator_judges_and_a_viewer_only_looks(team, visit):
    [id] = sampled(700)
    looking = visit(team.viewer.user, f"/reviews/{id}/", phone=True)
    expect(looking.get_by_text("Only an operator can judge this call.")).to_be_visible()
    page = visit(team.lead.user, "/reviews/", phone=True, color_scheme="dark")
    assert_accessible(page)
    page.locator(f"#review-{id} > a").click()
    expect(page.locator("h1")).to_contain_text("Refund 7.00")
    assert_accessible(page)
    page.get_by_text("Wrong…").click()
    ready(page).get_by_role("button", name="It was wrong").click()
    expect(page.get_by_role("link", name="Draft a rule")).to_be_visible()
    expect(looking.locator("#outcome")).to_contain_text("lead found this wrong")
    expect(looking.locator("#offers")).to_have_count(0)


def test_a_suggestion_comes_with_its_backtest_and_opens_as_a_draft(team, visit):
    granted = approved(*[2500] * 20)
    rules.add(team.admin, {"name": "Large mails", "effect": "mail", "then": "ask"})
    backdate(AskedCall.objects.filter(session=granted[0].id), "at", days=8)
    for options in ({"phone": True, "color_scheme": "dark"}, {}):
        page = visit(team.admin.user, "/oversight/", **options)
        expect(page.locator("#suggested-rules")).to_contain_text("People approved 20 such calls unchanged")
        expect(page.locator("#by-rule tbody")).to_contain_text("Large mails")
        assert_accessible(page)
    page.get_by_role("link", name="Open as a draft").click()
    expect(page).to_have_url(re.compile("/rules/new/"))
    expect(page.locator("main")).to_contain_text("25.00")
    assert not Rule.objects.filter(data__then="allow").exists()
