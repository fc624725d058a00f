"""How the pages and the API describe what a pending request waits for."""

import pytest

from replication.groups.services.locks import set_lock
from tests.support.api import create_api_client
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE


@pytest.mark.parametrize(("source_labels", "status"), [({"env": "prod"}, "pending"), ({}, "approved")])
def test_lax_label_on_destination_does_not_exempt_differently_labelled_source(harness, source_labels, status):
    ((key, _, destination),) = harness.add_pairs("x", labels=source_labels, destination_labels={"env": "dev"})
    harness.set_policy("switchover", 0, "label:env=dev")
    assert harness.submit_request("switchover", {key: destination}).status == status


@pytest.mark.slow
def test_request_page_shows_lock_set_after_submission(harness):
    harness.pause_and_write()
    request = harness.submit_request("resume", SOURCE)
    set_lock(f"pair:{PAIR_KEY}", user=harness.admin, reason="Legal hold")
    assert "Legal hold" in harness.create_client("approver").get(request.get_absolute_url()).text


@pytest.mark.slow
def test_expired_promote_is_not_described_as_awaiting_approval(harness):
    harness.pause_and_write()
    request = harness.submit_request("promote", DESTINATION)

    def get_indicators():
        client = harness.create_client("viewer")
        approvals = (
            create_api_client(harness, "viewer", "read").get(f"/api/v1/requests/{request.id}").json()["approvals"]
        )
        inbox = client.get("/approvals/").text
        pair_page = client.get(f"/pairs/{PAIR_KEY}/").text
        pending_indicators = {
            "Pending</span>" in inbox,
            "is waiting for approval" in pair_page,
            bool(approvals["awaited"]),
        }
        expired_indicators = {"Expired</span>" in inbox, "has expired" in pair_page, bool(approvals["expiry_reason"])}
        return pending_indicators, expired_indicators

    assert get_indicators() == ({True}, {False})
    harness.advance_clock(hours=25)
    assert get_indicators() == ({False}, {True})


def test_pair_page_names_what_request_waits_for(harness):
    harness.approve_request(
        harness.submit_draft(harness.create_reviewed_draft("promote", DESTINATION), requires_manual_start=True)
    )
    assert "is held until its requester commits" in harness.create_client("viewer").get(f"/pairs/{PAIR_KEY}/").text
    harness.set_policy("promote", 1, ticket=True)
    assert "is waiting for a ticket" in harness.create_client("viewer").get(f"/pairs/{PAIR_KEY}/").text
