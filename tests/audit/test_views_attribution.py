"""The audit log, its exports and the reports name the right approver, comment, volume and ticket."""

import csv
from io import StringIO

import pytest
from django.utils import timezone

from replication.accounts.domain.roles import Role
from replication.audit.models import AuditEntry
from replication.audit.services.checkpoints import write_checkpoint
from replication.audit.transaction import audited_transaction
from replication.failover.services.approvals import approve_request, commit_request, withdraw_request
from replication.failover.services.break_glass import review_break_glass, use_break_glass
from replication.integrations.netapp.names import VolumeName, compute_pair_key
from replication.jobs.services.controls import cancel_job
from replication.notifications.models import Channel, Delivery
from replication.plans.models import FailoverRequest
from replication.reports.selectors import audit_details, audit_search
from replication.reports.selectors.audit_search import AuditSearch
from tests.support.api import create_api_client
from tests.support.assertions import raises_domain_error
from tests.support.browser import PHONE
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE

BANK_SOURCE = VolumeName("projects/bank/locations/us-east4/volumes/ledger")
BANK_DESTINATION = VolumeName("projects/bank/locations/us-central1/volumes/ledger")
BANK_PAIR_KEY = compute_pair_key(BANK_SOURCE, BANK_DESTINATION)


def list_events(harness, **filters):
    return [row.entry.event for row in harness.create_client("auditor").get("/audit/", filters).context["rows"]]


def export_csv(harness, **filters):
    response = harness.create_client("auditor").get("/audit/log.csv", filters)
    return list(csv.DictReader(StringIO(b"".join(response.streaming_content).decode())))


def commit_held_request(harness, request):
    return commit_request(request, user=harness.operator, digest=request.digest)


@pytest.fixture
def two_project_request(harness, settings):
    """Return a pending promote of `DESTINATION` and `BANK_DESTINATION`, with the ticket CHG-12."""
    settings.PROJECTS = ["shop", "bank"]
    harness.cloud.add_pair(BANK_SOURCE, BANK_DESTINATION, schedule="DAILY")
    harness.poll()
    return harness.submit_draft(
        harness.create_reviewed_draft("promote", {PAIR_KEY: DESTINATION, BANK_PAIR_KEY: BANK_DESTINATION}),
        ticket="CHG-12",
    )


def test_held_request_records_approver_and_committer_separately(harness):
    request = harness.submit_draft(harness.create_reviewed_draft("promote", DESTINATION), requires_manual_start=True)
    harness.approve_request(request)
    commit_held_request(harness, request)
    actors = dict(AuditEntry.objects.filter(request_id=request.id).values_list("event", "actor"))
    assert actors["request.approved"] == "approver"
    assert actors["request.committed"] == "operator"


def test_request_without_approver_is_not_described_as_approved(harness):
    harness.set_policy("promote", 0)
    request = harness.submit_request("promote", DESTINATION)
    entry = AuditEntry.objects.get(event="request.approved")
    assert entry.summary == f"Request {request.id} starts without approval, as its policy allows: {request.title}."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reason", "outcome", "approvers"),
    [
        ("Approved by ann and bob.", "is started by its requester, approved by ann and bob", "ann bob"),
        ("Its policy needs no approver.", "starts without approval, as its policy allows", ""),
    ],
)
def test_release_0_1_0_approval_entry_is_corrected_but_not_rewritten(harness, reason, outcome, approvers):
    request = harness.submit_request("promote", DESTINATION)
    stored, corrected = (f"Request {request.id} {text}: {request.title}." for text in ("is approved", outcome))
    with audited_transaction() as transaction:
        transaction.record_event(
            "request.approved", stored, actor="operator", request=request, pair_key=PAIR_KEY, reason=reason
        )
    for path in ("/audit/", f"/pairs/{PAIR_KEY}/", f"/jobs/{request.id}/report/"):
        page = harness.create_client("auditor").get(path).text
        assert corrected in page, path
    (row,) = export_csv(harness, outcome="approved")
    assert row["summary"] == stored
    assert row["corrected_summary"] == corrected
    assert row["approvers"] == approvers
    assert list_events(harness, person="Operator", outcome="approved") == []
    assert "request.approved" in list_events(harness, person="Operator")


def test_break_glass_reason_is_not_parsed_as_approvers(harness):
    request = harness.submit_request("promote", DESTINATION)
    use_break_glass(request, user=harness.operator, digest=request.digest, reason="Approved by admin.")
    (row,) = export_csv(harness, outcome="approved")
    assert row["approvers"] == ""
    assert row["corrected_summary"] == ""


def test_approved_outcome_matches_each_of_two_approvers(harness):
    harness.set_policy("promote", 2)
    request = harness.submit_request("promote", DESTINATION)
    harness.approve_request(request)
    harness.approve_request(request, harness.admin)
    assert list_events(harness, person="approver", outcome="approved") == ["request.reviewed"]
    assert export_csv(harness, outcome="approved")[-1]["approvers"] == "approver admin"


@pytest.mark.slow
@pytest.mark.parametrize("link_limit", [1, 100])
def test_pair_filters_include_request_level_entries(harness, two_project_request, monkeypatch, link_limit):
    monkeypatch.setattr(audit_search, "_MAX_LISTED_LINKS", link_limit)
    request = two_project_request
    harness.set_policy("promote", 2)
    harness.approve_request(request)
    job = use_break_glass(request, user=harness.operator, digest=request.digest, reason="Nobody else answers")
    review_break_glass(request, user=harness.approver, comment="Justified")
    cancel_job(job, user=harness.operator)
    cancel_job(harness.start_job("sync", SOURCE), user=harness.operator)
    expected = [
        *("request.submitted", "request.reviewed", "breakglass.used", "request.approved", "breakglass.reviewed"),
        *("job.cancelled", "step.cancelled"),
    ]
    for filters in [{"volume": "ledger"}, {"project": "bank"}, {"pair": BANK_PAIR_KEY}]:
        assert list_events(harness, **filters) == expected[::-1], filters
        assert [row["event"] for row in export_csv(harness, **filters)] == expected, filters
        assert list_events(harness, person="approver", **filters) == ["breakglass.reviewed", "request.reviewed"]
    search = AuditSearch(project="bank")
    for limit in range(1, len(expected)):
        assert [entry.event for entry in search.list_newest(limit)] == expected[::-1][:limit]
        assert [entry.event for entry in search.list_oldest(limit, after=0)] == expected[:limit]


def test_pair_timeline_names_approver_of_held_multi_volume_request(harness):
    ((key, _, destination),) = harness.add_pairs("cache")
    request = harness.submit_draft(
        harness.create_reviewed_draft("promote", {PAIR_KEY: DESTINATION, key: destination}), requires_manual_start=True
    )
    harness.approve_request(request)
    timeline = harness.create_client("viewer").get(f"/pairs/{PAIR_KEY}/").context["timeline"]
    assert ("approver", f"Approval 1 of 1 for request {request.id}: {request.title}.") in [
        (entry.actor, entry.summary) for entry in timeline
    ]


@pytest.mark.slow
def test_csv_names_volumes_and_ticket_after_documented_columns(harness, two_project_request, monkeypatch):
    harness.approve_request(two_project_request)
    rows = export_csv(harness, kind="requests")
    assert list(rows[0])[:13] == list(AuditEntry().get_exported_content())
    assert {(row["pair"], row["volumes"], row["ticket"]) for row in rows} == {
        (PAIR_KEY, f"{DESTINATION} {SOURCE}", "CHG-12"),
        (BANK_PAIR_KEY, f"{BANK_DESTINATION} {BANK_SOURCE}", "CHG-12"),
        ("", f"{BANK_DESTINATION} {BANK_SOURCE} {DESTINATION} {SOURCE}", "CHG-12"),
    }
    monkeypatch.setattr(audit_details, "MAX_CSV_VOLUMES", 2)
    assert export_csv(harness, outcome="approved")[0]["volumes"] == f"{BANK_DESTINATION} {BANK_SOURCE} (and 2 more)"


@pytest.mark.slow
def test_ticket_filter_matches_whole_identifiers(harness):
    request = harness.submit_draft(harness.create_reviewed_draft("promote", DESTINATION), ticket="CHG-1")
    withdraw_request(request, user=harness.operator)
    harness.submit_request("pause", SOURCE)
    for ticket, search_text, is_match in [
        ("CHG-12", " chg-12 ", True),
        ("https://tickets.example/browse/CHG-12?tab=1", "CHG-12", True),
        ("CHG-7, CHG-12", "CHG-12", True),
        ("#4711", "4711", True),
        ("CHG-123", "CHG-12", False),
        ("CHG-12", "CHG", False),
    ]:
        FailoverRequest.objects.filter(id=request.id).update(ticket=ticket)
        expected = ["request.withdrawn", "request.submitted"] if is_match else []
        assert list_events(harness, ticket=search_text) == expected, (ticket, search_text)


def test_entry_without_comment_does_not_get_request_reason(harness):
    request = harness.submit_draft(harness.create_reviewed_draft("promote", DESTINATION), requires_manual_start=True)
    with raises_domain_error("role_required"):
        harness.approve_request(request, harness.operator)
    harness.approve_request(request)
    cancel_job(commit_held_request(harness, request), user=harness.operator)
    with_request_reason = AuditEntry.objects.filter(reason="Outage").values_list("event", flat=True)
    assert list(with_request_reason) == ["request.submitted"]


def test_comment_equal_to_request_reason_is_kept(harness):
    request = harness.submit_request("promote", DESTINATION)
    approve_request(request, user=harness.approver, digest=request.digest, comment="Outage")
    assert export_csv(harness, outcome="approved")[0]["comment"] == "Outage"


def test_release_0_1_0_copied_reason_is_not_shown_as_comment(harness):
    request = harness.submit_request("promote", DESTINATION)
    with audited_transaction() as transaction:
        transaction.record_event(
            "request.reviewed", "Approval 1 of 1.", actor="approver", request=request, pair_key=PAIR_KEY
        )
        transaction.entries[-1].reason = "Outage"
    (row,) = export_csv(harness, person="approver")
    assert row["reason"] == "Outage"
    assert row["comment"] == ""
    page = harness.create_client("auditor").get("/audit/", {"person": "approver"}).text
    assert "<dt>Requester's reason</dt>" in page
    assert "· Outage" not in page


@pytest.mark.slow
@pytest.mark.parametrize("second_approver", ["admin", "approver"])
def test_reports_mark_expired_approval_as_not_counted(harness, second_approver):
    request = harness.submit_draft(harness.create_reviewed_draft("promote", DESTINATION), requires_manual_start=True)
    harness.approve_request(request)
    harness.advance_clock(minutes=61)
    harness.approve_request(request, harness.users[second_approver])
    assert harness.create_client("viewer").get(request.get_absolute_url()).text.count("<dt>Approved by</dt>") == 1
    commit_held_request(harness, request)
    for path in (f"/jobs/{request.id}/report/", f"/jobs/{request.id}/", "/audit/report/", request.get_absolute_url()):
        page = harness.create_client("auditor").get(path).text
        assert page.count("<dt>Approved by</dt>") == 1, path
        assert f"<dt>Approved by</dt><dd>{second_approver} at" in page, path
        assert "<dt>Not counted</dt><dd>The approval by approver at" in page, path


def test_break_glass_report_does_not_count_expired_approval(harness):
    harness.set_policy("promote", 3)
    harness.create_user("second", Role.APPROVER)
    request = harness.submit_request("promote", DESTINATION)
    harness.approve_request(request)
    harness.advance_clock(minutes=61)
    harness.approve_request(request, harness.admin)
    use_break_glass(request, user=harness.operator, digest=request.digest, reason="Nobody else answers")
    page = harness.create_client("viewer").get(f"/jobs/{request.id}/report/").text
    assert "<dt>Not counted</dt><dd>The approval by approver at" in page
    assert "<dt>Approved by</dt><dd>admin at" in page


def test_report_warns_if_stored_counted_approvers_differ_from_log(harness):
    job = harness.start_job("promote", DESTINATION)
    FailoverRequest.objects.update(close_reason="Its policy needs no approver.")
    assert "differs from the audit log" in harness.create_client("viewer").get(f"/jobs/{job.pk}/report/").text


def test_integrity_page_reports_only_delivered_checkpoints(harness):
    client = harness.create_client("auditor")
    write_checkpoint()
    page = client.get("/audit/integrity/").text
    assert "No channel takes checkpoints" in page
    assert "last delivered" not in page
    Channel.objects.create(name="Audit", service="webhook", topics=["checkpoint"])
    harness.advance_clock(days=1)
    write_checkpoint()
    page = client.get("/audit/integrity/").text
    assert "daily to Audit" in page
    assert "None has been delivered" in page
    Delivery.objects.update(due_at=None, sent_at=timezone.now())
    assert "last delivered" in client.get("/audit/integrity/").text


def test_ticket_search_in_chromium(harness, two_project_request, open_browser):
    harness.approve_request(two_project_request)
    auditor = open_browser("auditor", "/audit/")
    auditor.page.get_by_label("Ticket").fill("chg-12")
    auditor.click_button("Filter")
    auditor.page.wait_for_url("**ticket=chg-12**")
    auditor.page.get_by_text("Approval 1 of 1").click()
    auditor.expect_text("2 pairs")
    auditor.audit_page("audit-ticket")
    open_browser("auditor", "/audit/?ticket=CHG-12", **PHONE).audit_page("audit-ticket-phone")


def test_api_filters_by_ticket_and_project_and_adds_derived_fields(harness, two_project_request):
    harness.approve_request(two_project_request)
    filters = {"ticket": "chg-12", "project": "bank", "event": "request.reviewed", "derived": "true"}
    (entry,) = create_api_client(harness, "auditor", "audit").get("/api/v1/audit", filters).json()["items"]
    assert entry["derived"] == {
        "volumes": [BANK_DESTINATION, BANK_SOURCE, DESTINATION, SOURCE],
        "ticket": "CHG-12",
        "approvers": ["approver"],
        "comment": "",
        "corrected_summary": "",
    }


@pytest.mark.slow
def test_interruption_is_listed_with_restores_and_not_with_settings(harness):
    harness.pause_and_write()
    harness.start_job("resume", SOURCE)
    harness.restart_processes()
    assert ["system.interrupted" in list_events(harness, kind=kind) for kind in ("log", "settings")] == [True, False]
