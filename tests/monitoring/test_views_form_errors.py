"""Pages that display a form again with its errors, in Chromium."""

from tests.support.browser import PHONE
from tests.support.harness import PAIR_KEY, SOURCE


def test_invalid_rpo_target_can_be_corrected_on_error_page(harness, open_browser):
    browser = open_browser("admin", f"/pairs/{PAIR_KEY}/", **PHONE)
    browser.page.get_by_text("Set the objective").click()
    browser.page.get_by_label("Recovery point objective").fill("soon")
    browser.click_button("Save")
    browser.expect_text("Nothing was changed")
    browser.audit_page("objective-errors")

    browser.page.get_by_label("Recovery point objective").fill("2 d")
    browser.click_button("Save")
    browser.page.wait_for_url(f"**/pairs/{PAIR_KEY}/**")
    assert harness.get_audit_events("objective.") == ["objective.set"]


def test_acknowledgement_without_owner_can_be_corrected_on_error_page(harness, open_browser):
    harness.cloud.outside("stop", SOURCE)
    harness.poll()
    browser = open_browser("operator", "/attention/")
    browser.page.locator("summary", has_text="Acknowledge").first.click()
    browser.page.get_by_label("Owner").first.fill(" ")
    browser.click_button("Acknowledge")
    browser.expect_text("Nothing was acknowledged")
    browser.audit_page("acknowledgement-errors")

    browser.page.get_by_label("Owner").fill("storage team")
    browser.click_button("Acknowledge")
    browser.expect_text("storage team")
    assert harness.get_audit_events("problem.") == ["problem.acknowledged"]
