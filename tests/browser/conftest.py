"""A real web process and Chromium. `visit(user)` gives a signed-in page in a browser profile of its own."""

import pytest
from django.db import connection
from playwright.sync_api import expect, sync_playwright

from sessions.actions.sign_in import issue_sign_in_code
from sessions.actors import SYSTEM

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser(shared_installation, chromium):
    expect.set_options(timeout=30_000)
    # Playwright's event loop runs in this thread, which makes Django take the ORM's calls for async ones.
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        yield browser
        browser.close()
        connection.close()  # inside the loop, Django has a connection apart, which nothing else would close


@pytest.fixture(scope="module")
def site(shared_installation):
    return shared_installation.web()


@pytest.fixture
def visit(site, browser):
    """Options are Playwright's for a context. A script error or a breach of the policy fails the test."""
    contexts, faults = [], []

    def note(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def visit(user, path="/", *, phone=False, url=None, **options):
        size = {"width": 390, "height": 844} if phone else {"width": 1280, "height": 800}
        contexts.append(browser.new_context(base_url=url or site.url, viewport=size, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", note)
        if user:
            page.request.get(f"/sign-in/link/{issue_sign_in_code(SYSTEM, user)}/", max_redirects=0)
        page.goto(path)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults
