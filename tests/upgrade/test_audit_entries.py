"""Audit entries that release 0.1.0 wrote are filtered and exported correctly."""

import csv
from io import StringIO


def test_volume_filter_exports_approval_of_multi_volume_request(upgraded):
    response = upgraded.resume_session("admin").get("/audit/log.csv", {"volume": "us-east4/done", "action": "promote"})
    rows = list(csv.DictReader(StringIO(b"".join(response.streaming_content).decode())))

    (review,) = [row for row in rows if row["event"] == "request.reviewed"]
    assert (review["pair"], review["reason"]) == ("", "Outage")
    assert (review["approvers"], review["comment"]) == ("approver", "")
    assert "projects/shop/locations/us-east4/volumes/done" in review["volumes"].split()
