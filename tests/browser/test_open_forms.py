"""Live updates in mid-form: what is sent is what its sender saw."""

import pytest
from playwright.sync_api import expect

from sessions.actions.control import cancel
from sessions.actions.decide import decide
from sessions.actions.ownership import reassign
from sessions.actions.users import add_user
from sessions.actors import SYSTEM, Actor
from tests.browser.checks import await_live
from tests.dashboard import shift
from tests.support.sessions import begin, pause_of, reaches

pytestmark = pytest.mark.long
target, day, night = shift.target, shift.day, shift.night


def live(page):
    await_live(page)
    return page


def test_an_edit_that_arrives_on_an_open_page_must_be_approved_afresh(visit, day, night, target):
    session = begin("payout", account="AT-1", cents=5000)
    pause = pause_of(session)
    page = live(visit(night, f"/pauses/{pause.id}/"))
    decide(Actor.of(day), pause.id, "approve", value={"account": "XX-9", "cents": 9000})
    expect(page.locator("#evidence")).to_contain_text("XX-9")

    page.get_by_role("button", name="Approve", exact=True).click()
    expect(page.get_by_text("day has just edited this call")).to_be_visible()
    expect(page.locator("#evidence")).to_contain_text("AT-1")
    assert pause_of(session).approved_by == ["day"]

    page.get_by_role("button", name="Approve", exact=True).click()
    reaches(session, "completed")
    assert target.ledger["pay XX-9 9000"] == 1


@pytest.fixture(scope="module")
def team(target):
    return [add_user(SYSTEM, name, "operator") for name in ("ana", "ben", "cyd")]


@pytest.mark.parametrize("chosen_first", [False, True])
def test_a_session_goes_to_the_person_shown_though_its_owner_changed(visit, day, team, chosen_first):
    session = begin("payout", account="AT-2", cents=1)
    reassign(SYSTEM, session.id, "cyd", note="First")
    page = live(visit(day, f"/sessions/{session.id}/"))
    form = page.locator("#control-reassign")
    form.locator("summary").click()
    if chosen_first:
        form.locator("select").select_option(label="ben")
    reassign(SYSTEM, session.id, "ana", note="Second")
    expect(form.locator("select")).to_contain_text("cyd")
    if not chosen_first:
        form.locator("select").select_option(label="ben")
    expect(form.locator("option:checked")).to_have_text("ben")

    form.locator("[name=note]").fill("Yours now")
    with page.expect_navigation():
        form.get_by_role("button").click()
    session.refresh_from_db()
    assert session.owner.name == "ben"


def test_a_refusal_stays_on_the_fork_form(visit, day):
    session = begin("payout", account="AT-3", cents=1)
    pause_of(session)
    page = visit(day, f"/sessions/{session.id}/fork/?from_step=1")
    with page.expect_navigation():  # in one go, or a live update could take the added field away
        page.locator("#fork").evaluate("""form => {
            form.insertAdjacentHTML("beforeend", "<input name=model value=gpt>");
            form.querySelector("button").click();
        }""")
    live(page)
    cancel(SYSTEM, session.id)
    expect(page.locator("#state")).to_contain_text("cancelled", ignore_case=True)
    expect(page.get_by_role("alert").filter(has_text="is not a model")).to_be_visible()
