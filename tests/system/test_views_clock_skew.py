"""The banner for a difference between the host's clock and Google's."""

from unittest import mock

import pytest

from replication.integrations.netapp.poller import PollCycle
from tests.support.browser import DESKTOP, PHONE

HEADING = "clock differs from Google"


@pytest.mark.slow
@pytest.mark.parametrize(("offset", "expected"), [(3630, "1 h 0 min behind"), (-90, "1 min ahead of")])
def test_banner_shows_while_the_offset_exceeds_a_minute(harness, offset, expected):
    client = harness.create_client("viewer")
    harness.cloud.set_clock_offset(offset)
    harness.poll()
    for path in ("/", "/jobs/"):
        assert expected in client.get(path).text
    harness.cloud.set_clock_offset(50)
    harness.poll()
    assert HEADING not in client.get("/").text


def test_poll_without_a_measurement_keeps_the_banner(harness):
    harness.cloud.set_clock_offset(3600)
    harness.poll()
    with mock.patch.object(PollCycle, "clock", None):
        harness.poll()
    assert HEADING in harness.create_client("viewer").get("/").text


@pytest.mark.parametrize("device", ["desktop", "phone"])
def test_banner_fits_the_screen_and_is_accessible(harness, open_browser, device):
    harness.cloud.set_clock_offset(3630)
    harness.poll()
    browser = open_browser("viewer", "/jobs/", **PHONE if device == "phone" else DESKTOP)
    assert browser.page.get_by_text(HEADING).is_visible()
    browser.audit_page(f"clock-skew-{device}")
