"""An open page, in Chromium, while the data changes."""

from playwright.sync_api import expect

from tests.support.harness import DESTINATION


def test_page_refreshes_in_place_and_reports_an_unreachable_server(harness, open_browser):
    browser = open_browser("operator", "/pairs/")
    link = browser.page.get_by_role("link", name="orders")
    link.select_text()
    link.focus()

    harness.cloud.outside("stop", DESTINATION)
    harness.poll()
    browser.expect_text("Undeclared")
    expect(link).to_be_focused()
    assert browser.page.evaluate("getSelection().toString()") == "orders"

    expect(browser.page.get_by_text("Mirrordeck is not answering")).to_be_hidden()
    browser.page.route("**", lambda route: route.abort("connectionrefused"))
    browser.expect_text("Mirrordeck is not answering")
    browser.audit_page("offline")
    browser.page.unroute("**")
    expect(browser.page.get_by_text("Mirrordeck is not answering")).to_be_hidden()
