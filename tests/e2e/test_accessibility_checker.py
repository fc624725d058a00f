"""`BrowserSession.audit_page` detects accessibility violations."""

import pytest

SET_LOW_CONTRAST_SCRIPT = (
    "cell => { cell.style.color = 'light-dark(black, #222)'; cell.style.colorScheme = 'light dark' }"
)


def test_audit_detects_one_low_contrast_row_and_a_link_without_a_name(harness, open_browser):
    harness.add_pairs(*"abcd")
    browser = open_browser("viewer", "/pairs/")
    browser.page.route("**", lambda route: route.abort())  # a refresh would restore the page
    link = browser.page.locator("tbody a").last
    link.evaluate(SET_LOW_CONTRAST_SCRIPT)
    with pytest.raises(AssertionError, match=r"(?s)dark: .*color-contrast"):
        browser.audit_page("faint")
    link.evaluate("link => link.replaceChildren()")
    with pytest.raises(AssertionError, match=r"(?s)light: .*link-name"):
        browser.audit_page("nameless")
