"""The API's list operations, pagination and error format."""

import pytest
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext

from replication.audit.domain.hash_chain import GENESIS_HASH, compute_entry_hash
from replication.audit.models import AuditEntry
from replication.groups.domain.waves import WaveRule
from tests.support.api import build_plan_input, create_api_client
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE


@pytest.fixture
def api_client(harness):
    return create_api_client(harness, "admin", "request", "audit")


def iterate_items(client, path):
    while path:
        page = client.get(path).json()
        yield from page["items"]
        path = page["next"]


@pytest.mark.slow
def test_pagination_keeps_its_filter_and_skips_no_row_when_rows_change(harness, api_client):
    keys = sorted(key for key, _, _ in harness.add_pairs(*(f"logs-{index}" for index in range(6))))
    first_page = api_client.get("/api/v1/pairs/?q=LOGS&limit=2&source=US-east4").json()
    harness.run_job("pause", {keys[-1]: harness.get_pair_row(keys[-1]).state.source})
    assert [pair["key"] for pair in (*first_page["items"], *iterate_items(api_client, first_page["next"]))] == keys
    assert [pair["key"] for pair in iterate_items(api_client, "/api/v1/pairs?health=Stopped")] == keys[-1:]
    assert [pair["key"] for pair in iterate_items(api_client, "/api/v1/pairs?problem=stopped")] == keys[-1:]


@pytest.mark.slow
def test_pair_reports_its_active_volume_and_is_unknown_when_stale(harness, api_client):
    def get_pair_status():
        pair = api_client.get(f"/api/v1/pairs/{PAIR_KEY}").json()
        assert set(pair["mounts"]) == {SOURCE, DESTINATION}
        return pair["health"], pair["live_side"], pair["next_action"]

    assert get_pair_status() == ("ok", SOURCE, "promote")
    harness.promote_and_write()
    assert get_pair_status() == ("stopped", DESTINATION, "reverse-resume")
    harness.simulate_downtime(minutes=20)
    assert get_pair_status() == ("unknown", None, None)


def test_readiness_is_stale_after_downtime(harness, api_client):
    (report,) = api_client.get("/api/v1/readiness").json()["items"]
    assert report["name"] == "us-east4"
    assert report["ready"] == 1
    assert report["total"] == 1
    assert report["stale"] is False
    harness.simulate_downtime(minutes=4)
    assert api_client.get("/api/v1/readiness").json()["items"][0]["stale"]


def test_readiness_is_paginated(harness, api_client):
    harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY,)))
    harness.run_for_duration(7)
    assert [item["name"] for item in iterate_items(api_client, "/api/v1/readiness?limit=1")] == ["Shop", "us-east4"]
    assert api_client.get("/api/v1/readiness?limit=1").json()["not_checked"]


def test_group_lists_its_waves_and_members(harness, api_client):
    group = harness.create_group(
        WaveRule("Empty", labels=("app=none",)),
        WaveRule("Databases", pair_keys=(PAIR_KEY,), requires_manual_start=True),
    )
    assert [wave["pause"] for wave in api_client.get("/api/v1/groups").json()["items"][0]["waves"]] == [False, True]
    assert api_client.get(f"/api/v1/groups/{group.id}").json()["members"] == {PAIR_KEY: 1}


@pytest.mark.slow
def test_request_and_job_lists_are_filtered_with_a_constant_query_count(harness, api_client):
    def count_queries():
        with CaptureQueriesContext(connection) as captured:
            for path in ("pairs", "requests", "jobs", "audit"):
                assert api_client.get(f"/api/v1/{path}").json()["items"]
        return len(captured)

    harness.promote_and_write()
    count_queries()
    initial_query_count = count_queries()
    job_ids = [
        harness.start_job("promote", {key: destination}).pk for key, _, destination in harness.add_pairs("a", "b", "c")
    ]
    pending_id = harness.submit_request("promote", DESTINATION).id
    assert count_queries() == initial_query_count
    assert [job["id"] for job in iterate_items(api_client, "/api/v1/jobs?status=running&limit=1")] == job_ids[::-1]
    assert [item["id"] for item in iterate_items(api_client, f"/api/v1/requests?pair={PAIR_KEY}&status=pending")] == [
        pending_id
    ]


def test_audit_log_paginates_both_ways_and_its_hash_chain_verifies(harness, api_client):
    harness.promote_and_write()
    entries = list(iterate_items(api_client, "/api/v1/audit?after=0&limit=5"))
    previous_hash = GENESIS_HASH
    assert len(entries) == AuditEntry.objects.count()
    assert list(iterate_items(api_client, "/api/v1/audit?limit=7")) == entries[::-1]
    for entry in entries:
        stored_hash = entry.pop("hash")
        assert compute_entry_hash(previous_hash, entry) == stored_hash
        previous_hash = stored_hash
    submitted = api_client.get(
        f"/api/v1/audit?kind=Requests&pair={PAIR_KEY}&actor=OPERATOR&since=2027-01-01T00:00Z"
    ).json()
    assert [entry["event"] for entry in submitted["items"]] == ["request.submitted"]


@pytest.mark.parametrize(
    ("request_line", "body", "status", "expected_text"),
    [
        ("GET ", "", 404, "no such path"),
        ("POST requests/1/approve", "{}", 404, "no such path"),
        ("GET pairs/nothing", "", 404, "nothing with that id"),
        ("GET jobs/9", "", 404, "nothing with that id"),
        ("DELETE pairs", "", 405, "takes GET"),
        ("POST openapi.json", "", 405, "takes GET"),
        (f"GET jobs/{10**30}", "", 422, "id: "),
        ("GET pairs?limit=501", "", 422, "limit: "),
        ("GET pairs?helth=late", "", 422, "helth: "),
        ("GET audit?kind=all", "", 422, "kind: "),
        ("GET pairs?q=%00", "", 400, "NUL"),
        ("GET pairs/%00", "", 400, "NUL"),
        pytest.param("GET pairs?" + "q=1&" * 3000, "", 400, "too many", id="parameters"),
        ("POST previews", "", 422, "body: "),
        ("POST previews", "action=promote", 400, "JSON object"),
        ("POST previews", "[]", 400, "JSON object"),
        ("POST previews", r'{"group": "\u0000"}', 400, "NUL"),
        ("POST previews", r'{"group": "\ud800"}', 400, "JSON object"),
        ("POST previews", '{"action": "sync", "pairs": [{"keep": "a/b", "overwite": "c/d"}]}', 422, "pairs.0.overwite"),
        ("POST requests", '{"action": "sync", "pairs": [{"keep": "a/b"}], "reason": "x"}', 422, "Idempotency-Key"),
        pytest.param("POST previews", '{"a":' + "[" * 100_000, 400, "JSON object", id="deep"),
        pytest.param("POST previews", " " * 3_000_000, 413, "at most", id="huge"),
    ],
)
def test_every_error_has_the_same_fields(api_client, request_line, body, status, expected_text):
    method, path = request_line.split(" ")
    response = api_client.generic(method, f"/api/v1/{path}", body, "application/json")
    assert response.status_code == status
    assert set(response.json()) == {"code", "message", "details"}
    assert expected_text in response.json()["message"]


@pytest.mark.parametrize(("error", "status"), [(OperationalError, 503), (KeyError, 500)])
def test_unexpected_exception_is_logged_and_not_returned(api_client, monkeypatch, caplog, error, status):
    def raise_error(*_, **__):
        raise error("private")

    monkeypatch.setattr("replication.failover.api.plans.preview_plan", raise_error)
    api_client.raise_request_exception = False
    response = api_client.post("/api/v1/previews", build_plan_input("promote", DESTINATION), "application/json")
    assert response.status_code == status
    assert set(response.json()) == {"code", "message", "details"}
    assert "private" not in response.text
    assert "private" in caplog.text
