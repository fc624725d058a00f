"""Drives the pages in Chromium."""

import os
from pathlib import Path

from axe_playwright_python.base import AXE_SCRIPT, AxeResults
from playwright.sync_api import expect

expect.set_options(timeout=30_000)
PHONE = {"viewport": {"width": 390, "height": 800}, "is_mobile": True}
# Reduced motion, because an animated spinner uses a whole core.
DESKTOP = {"viewport": {"width": 1360, "height": 900}, "reduced_motion": "reduce"}
_FIND_VIOLATIONS_SCRIPT = Path(__file__).with_name("violations.js").read_text()


class BrowserSession:
    """Fails on any script error, missing static file or breach of the content security policy."""

    def __init__(self, browser, url, role, **device):
        self.url = url
        self.errors = []
        self.page = browser.new_context(**DESKTOP | device).new_page()
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", self._record_policy_violation)
        self.page.on("response", self._record_missing_static_file)
        if role:
            self.sign_in(role)

    def _record_policy_violation(self, message):
        if "Content Security" in message.text:
            self.errors.append(message.text)

    def _record_missing_static_file(self, response):
        if "/static/" in response.url and response.status >= 400:
            self.errors.append(response.url)

    def sign_in(self, role):
        self.page.goto(self.url)
        self.page.get_by_label("Username").fill(role)
        self.page.get_by_label("Password").fill("demo")
        self.click_button("Sign in")

    def open_path(self, path):
        self.page.goto(self.url + path)

    def click_button(self, name):
        self.page.get_by_role("button", name=name).click()

    def click_link(self, name):
        self.page.get_by_role("link", name=name).first.click()

    def expect_text(self, text):
        expect(self.page.locator("main").get_by_text(text).locator("visible=true").first).to_be_visible()

    def expect_heading(self, text):
        expect(self.page.get_by_role("heading", level=1)).to_contain_text(text)

    def submit_confirmation(self, confirmation_text):
        self.page.get_by_label("Reason").fill("us-east4 is down; the shop cannot take orders.")
        self.page.get_by_label("To confirm").fill(confirmation_text)
        self.click_button("Ask for approval")

    def audit_page(self, name):
        """Assert that the page fits the viewport and passes axe, in the light and dark schemes.

        Save screenshots if the environment variable `SCREENSHOTS` names a directory.
        """
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(AXE_SCRIPT)
        for scheme in ("dark", "light"):
            self.page.emulate_media(color_scheme=scheme)
            if output_directory := os.environ.get("SCREENSHOTS"):
                self.page.screenshot(path=Path(output_directory, f"{name}-{scheme}.png"), full_page=True)
            checks_only_contrast = scheme == "dark"  # only colors differ between the schemes
            results = AxeResults({"violations": self.page.evaluate(_FIND_VIOLATIONS_SCRIPT, checks_only_contrast)})
            assert not results.violations_count, f"{name}, {scheme}: {results.generate_report()}"
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
        assert not self.errors
