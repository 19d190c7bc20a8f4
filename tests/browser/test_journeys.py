"""Two operators at once, in Chromium, on sessions that a real worker runs."""

import re

import pytest
from playwright.sync_api import expect

from sessions.actions.decide import decide
from sessions.actions.ownership import add_note
from sessions.actors import SYSTEM, Actor
from tests.browser.checks import assert_accessible, await_live, ready
from tests.dashboard import shift
from tests.dashboard.workflows import PAYMENT
from tests.support.installation import free_port
from tests.support.sessions import begin, pause_of, reaches

target, day, night = shift.target, shift.day, shift.night


def refund(order, cents=9000):
    session = begin("refund_ticket", order_id=order, cents=cents)
    return session, pause_of(session)


def watch(page):
    """Marks the document, so that `never_reloaded` can tell it from a new one."""
    await_live(page)
    page.evaluate("window.original = true")
    return page


def never_reloaded(page):
    return page.evaluate("window.original === true")


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def test_one_operator_approves_a_refund_and_the_others_pages_change_without_a_reload(
    visit, day, night, target
):
    inbox, phone = watch(visit(day)), watch(visit(night, phone=True))
    session, pause = refund("W1")
    item = f"#pause-{pause.id}"
    expect(inbox.locator(item)).to_contain_text("Refund 90.00 for W1")
    expect(inbox).to_have_title(re.compile(r"^\(\d+\) Inbox"))
    timeline = watch(visit(day, f"/sessions/{session.id}/"))

    phone.locator(item).get_by_role("link").click()
    button(phone, "I’m on it").click()
    expect(inbox.locator(item)).to_contain_text("night is on it")
    expect(phone.locator("#evidence")).to_contain_text("We are refunding order W1")
    button(phone, "Approve").click()

    expect(timeline.locator("#state")).to_have_text("Completed")
    expect(timeline.locator("#timeline")).to_contain_text("night approved")
    expect(timeline.locator("#committed")).to_contain_text("Refund")
    expect(inbox.locator(item)).to_have_count(0)
    assert never_reloaded(inbox)
    assert never_reloaded(timeline)
    assert sum(name.startswith("refund W1 ") for name in target.ledger.elements()) == 1


def test_an_edit_is_made_by_keyboard_alone_and_a_mistake_keeps_what_was_typed(visit, day, target):
    session, pause = refund("W2")
    page = visit(day, f"/pauses/{pause.id}/")

    def tab_to(locator):
        for _ in range(40):
            page.keyboard.press("Tab")
            if locator.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"Tab never reaches {locator}")

    tab_to(page.get_by_role("link", name="Skip to the content"))
    page.keyboard.press("Enter")
    tab_to(page.locator("summary", has_text="Edit first"))
    page.keyboard.press("Enter")
    expect(button(page, "Approve")).to_be_hidden()
    tab_to(page.get_by_label("Cents"))
    ready(page).keyboard.type("40.00\n")
    expect(page.get_by_role("alert")).to_contain_text("Enter a whole number")
    expect(page.get_by_label("Cents")).to_be_focused()
    expect(page.get_by_label("Cents")).to_have_value("40.00")
    page.keyboard.press("ControlOrMeta+a")
    ready(page).keyboard.type("4000\n")
    expect(button(page, "Approve 40.00 instead of 90.00")).to_be_focused()
    ready(page).keyboard.press("Enter")
    expect(page.locator("#state")).to_have_text("Completed")
    reaches(session, "completed")
    assert target.ledger[f"refund W2 4000 {PAYMENT} [Line(sku='007', price=Decimal('19.90'))]"] == 1


def test_a_half_typed_reason_outlasts_updates_and_the_other_operators_decision(visit, day, night):
    session, pause = refund("W3")
    slow, quick = (watch(visit(user, f"/pauses/{pause.id}/")) for user in (day, night))
    slow.get_by_text("Reject…").click()
    reason = slow.get_by_label("Reason")
    reason.press_sequentially("The parcel was")
    button(quick, "I’m on it").click()
    expect(slow.locator("#pause-heading")).to_contain_text("night is on it")
    slow.keyboard.type(" signed for")
    expect(reason).to_have_value("The parcel was signed for")

    button(quick, "Approve").click()
    expect(slow.locator("#outcome")).to_contain_text("night approved")
    expect(reason).to_have_value("The parcel was signed for")
    expect(button(slow, "Reject the call")).to_be_disabled()
    reaches(session, "completed")


def test_an_update_keeps_the_selection_and_the_scroll_position(visit, day):
    sessions = [begin("exchange") for _ in range(12)]
    page = watch(visit(day, "/sessions/?workflow=exchange", phone=True))
    row = page.locator(f"#session-{sessions[1].id}")
    row.get_by_role("checkbox").check()
    for session in sessions:
        reaches(session, "paused")
    expect(page.locator("tbody .badge")).to_have_text(["Paused"] * 12)
    place = row.bounding_box()["y"]
    assert page.evaluate("scrollY") > 0

    newcomer = begin("exchange")
    expect(page.locator(f"#session-{newcomer.id}")).to_contain_text("Paused")
    assert row.bounding_box()["y"] == pytest.approx(place, abs=2)
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Cancel 1 for good").click()
    expect(row).to_contain_text("Cancelled")
    expect(page.locator("tbody .badge", has_text="Cancelled")).to_have_count(1)


@pytest.mark.long
def test_a_lost_connection_shows_and_heals_and_times_are_in_the_viewers_zone(visit, day, shared_installation):
    session, _ = refund("W4")
    web = shared_installation.web(port := free_port())
    page = watch(
        visit(day, f"/sessions/{session.id}/", url=web.url, timezone_id="Asia/Tokyo", locale="en-GB")
    )
    expect(page.locator("#event-1 time")).to_have_attribute("title", re.compile("GMT\\+9|JST"))
    web.kill()
    expect(page.locator("#connection")).to_contain_text("Connection lost")
    add_note(Actor.of(day), session.id, "Written meanwhile")
    shared_installation.web(port)
    expect(page.locator("#timeline")).to_contain_text("Written meanwhile")
    expect(page.locator("#connection")).to_be_empty()
    assert never_reloaded(page)


@pytest.mark.long
@pytest.mark.parametrize(("phone", "scheme"), [(True, "dark"), (False, "light")])
def test_axe_finds_nothing_serious(visit, day, phone, scheme):
    _, approval = refund(f"W5-{scheme}")
    session, first = refund(f"doubt-{scheme}-{'9' * 60}")
    decide(SYSTEM, first.id, "approve")
    doubt, at = pause_of(session), f"/sessions/{session.id}/"
    page = visit(day, phone=phone, color_scheme=scheme)
    paths = ["/", f"/pauses/{approval.id}/", f"/pauses/{doubt.id}/", at, f"{at}steps/2/"]
    for path in [*paths, "/sessions/", "/sessions/new/?workflow=refund_ticket"]:
        assert page.goto(path).ok
        page.evaluate(
            "for (const fold of document.querySelectorAll('details')) { fold.name = ''; fold.open = true }"
        )
        page.evaluate("document.querySelector('[data-select]')?.click()")
        assert_accessible(page)
