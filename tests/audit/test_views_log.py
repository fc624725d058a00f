"""The audit log's page, exports, sign-offs and integrity page."""

import csv
import json
from datetime import timedelta
from io import StringIO
from urllib.parse import unquote

import pytest
from django.utils import timezone
from pytest_django.asserts import assertContains

from replication.audit import selectors
from replication.audit.domain.events import EVENT_KINDS
from replication.audit.models import AuditEntry
from replication.audit.selectors import get_audit_entries
from replication.audit.transaction import audited_transaction
from replication.integrations.netapp.names import VolumeName, compute_pair_key
from tests.support.browser import PHONE
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE
from tests.support.tampering import append_entries, edit_and_rebuild


@pytest.fixture
def auditor(harness):
    return harness.create_client("auditor")


def list_displayed_entries(client, **filters):
    return [row.entry for row in client.get("/audit/", filters).context["rows"]]


def read_streamed_text(response):
    return b"".join(response.streaming_content).decode()


@pytest.mark.slow
def test_each_filter_and_combination_selects_expected_entries(harness, auditor, settings):
    volumes = [
        VolumeName("projects/shop/locations/a1/volumes/ledger"),
        VolumeName("projects/bank/locations/b1/volumes/ledger"),
    ]
    settings.PROJECTS = ["shop", "bank"]
    harness.cloud.add_pair(*volumes, schedule="DAILY")
    harness.poll()
    pause_job = harness.run_job("pause", SOURCE)
    harness.simulate_downtime(days=1)
    harness.poll()
    promote_job = harness.run_job("promote", {compute_pair_key(*volumes): volumes[1]})
    all_entries = list(AuditEntry.objects.order_by("-seq"))
    for filters, is_expected in [
        ({"person": " APPROVER "}, lambda entry: entry.actor == "approver"),
        ({"pair": PAIR_KEY}, lambda entry: entry.pair_key == PAIR_KEY),
        ({"volume": "B1/Ledger"}, lambda entry: entry.pair_key == compute_pair_key(*volumes)),
        ({"volume": SOURCE}, lambda entry: entry.pair_key == PAIR_KEY),
        ({"project": "projects/Bank"}, lambda entry: entry.pair_key == compute_pair_key(*volumes)),
        ({"project": "shop"}, lambda entry: entry.pair_key),
        ({"action": "Pause"}, lambda entry: entry.request_id == pause_job.pk),
        ({"outcome": "done"}, lambda entry: entry.event == "step.done"),
        ({"kind": "users"}, lambda entry: entry.event.startswith("user.")),
        ({"request": promote_job.pk}, lambda entry: entry.request_id == promote_job.pk),
        ({"since": "2 March 2027"}, lambda entry: entry.at.day == 2),
        ({"until": "2027/3/1"}, lambda entry: entry.at.day == 1),
        (
            {"person": "operator", "action": "promote"},
            lambda entry: (entry.actor, entry.request_id) == ("operator", promote_job.pk),
        ),
    ]:
        expected = [entry for entry in all_entries if is_expected(entry)]
        assert 0 < len(expected) < len(all_entries), filters
        assert list_displayed_entries(auditor, **filters) == expected, filters
    assert (
        list_displayed_entries(auditor, project="ban")
        == list_displayed_entries(auditor, action="pause", since="2027-03-02")
        == []
    )


def test_period_filter_is_complete_after_clock_regression(db, clock):
    start = timezone.now()
    for hours in (5, 1, 3, 9, 2, 0):
        clock.move_to(start + timedelta(hours=hours))
        append_entries()
    entries = get_audit_entries(since=start + timedelta(minutes=30), until=start + timedelta(hours=6))
    assert [entry.seq for entry in entries] == [5, 3, 2, 1]


def test_event_with_unlisted_prefix_has_settings_kind(db):
    append_entries()
    assert [len(get_audit_entries(kind=kind)) for kind in EVENT_KINDS] == [kind == "settings" for kind in EVENT_KINDS]


@pytest.mark.parametrize("path", ["", "log.csv", "log.jsonl", "report/", "evidence.jsonl"])
def test_invalid_period_returns_400_and_exports_nothing(harness, auditor, path):
    for query, message in [("since=%00", "From:"), ("since=2027-03-02&until=2027-02-01", "ends before it starts")]:
        page = auditor.get(f"/audit/{path}?{query}")
        assert page.status_code == 400
        assert message in page.text
    assert harness.get_audit_events("audit.") == []


@pytest.mark.slow
def test_export_is_audited_first_and_contains_filtered_entries(harness, auditor, monkeypatch):
    monkeypatch.setattr(selectors, "_BATCH_SIZE", 2)
    harness.promote_and_write()
    with audited_transaction() as transaction:
        transaction.record_event("lock.set", "Locked “é”,\nfor now", actor="admin", reason=" =1+1")
    response = auditor.get("/audit/log.csv", {"kind": "settings"})
    assert AuditEntry.objects.get(event="audit.exported", actor="auditor").details == {"kind": "settings"}
    (row,) = csv.DictReader(StringIO(read_streamed_text(response)))
    assert row["summary"] == "Locked “é”,\nfor now"
    assert row["reason"] == "' =1+1"

    lines = read_streamed_text(auditor.get("/audit/log.jsonl")).splitlines()
    expected = [entry.get_hashed_content() | {"hash": entry.hash} for entry in AuditEntry.objects.order_by("seq")]
    assert list(map(json.loads, lines)) == expected
    assert expected[-1]["event"] == "audit.exported"


def test_sign_off_covers_only_existing_entries(harness, auditor):
    for data, field_name, code in [
        ({"since": "2027-03-01"}, "note", "required"),
        ({"since": "2028-01-01", "note": "x"}, "since", "period_in_future"),
    ]:
        response = auditor.post("/audit/periods/", data)
        assert response.context["form"].has_error(field_name, code)
        assertContains(response, response.context["form"].errors[field_name][0], status_code=400)
    last_seq = append_entries()
    form = {"since": "2027-03-01", "until": "2027-03-01", "note": "<b>In order</b>"}
    assert "&lt;b&gt;In order" in auditor.post("/audit/periods/", form, follow=True).text
    append_entries()
    rows = auditor.get("/audit/").context["rows"]
    assert [row.entry.seq for row in rows if row.signed_off_by == "auditor"] == list(range(last_seq, 0, -1))


def test_out_of_band_entry_links_to_cloud_audit_logs(harness, auditor):
    harness.cloud.outside("stop", DESTINATION)
    harness.poll()
    harness.advance_clock(minutes=6)
    harness.poll()
    rows = auditor.get("/audit/").context["rows"]
    assert all(bool(row.cloud_logging_urls) == row.entry.event.startswith("outside.") for row in rows)
    ((project, link),) = rows[0].cloud_logging_urls
    assert project == "shop"
    assert link.endswith("?project=shop")
    assert 'resourceName:"/locations/us-central1/volumes/orders/replications"' in unquote(link)


@pytest.mark.slow
def test_pages_warn_of_broken_log(harness, auditor):
    job = harness.start_job("pause", SOURCE)
    edit_and_rebuild(2)
    assert auditor.get(f"/jobs/{job.pk}/evidence.jsonl").status_code == 409
    for path in ["/audit/", "/audit/integrity/", "/audit/report/", f"/jobs/{job.pk}/report/"]:
        assert "do not rely on it" in auditor.get(path).text


def test_auditor_filters_exports_and_signs_off_in_chromium(harness, open_browser):
    other_pairs = harness.add_pairs("cache", "media")
    job = harness.run_job(
        "promote", {PAIR_KEY: DESTINATION} | {key: destination for key, _, destination in other_pairs}
    )
    harness.cloud.outside("resume", DESTINATION)
    harness.run_for_duration(minutes=6)
    auditor = open_browser("auditor", "/audit/")
    auditor.audit_page("audit-log")
    auditor.page.get_by_label("Outcome").select_option("done")
    auditor.page.wait_for_url("**outcome=done**")
    auditor.page.get_by_text("The mirror is stopped").first.click()
    auditor.click_link("from draft to result")
    auditor.expect_text("3 of 3 pairs succeeded")
    auditor.audit_page("audit-job-report")
    with auditor.page.expect_download() as download:
        auditor.click_link("Download the evidence file")
    assert download.value.suggested_filename == f"mirrordeck-evidence-job-{job.pk}.jsonl"
    auditor.page.set_viewport_size({"width": 390, "height": 800})
    auditor.open_path("/audit/periods/")
    auditor.page.get_by_label("What you found").fill("One resume from outside; asked the storage team.")
    auditor.click_button("Mark as reviewed")
    auditor.expect_text("asked the storage team")
    auditor.audit_page("audit-periods-phone")
    auditor.click_button("Open the report")
    auditor.expect_heading("Report on")
    auditor.audit_page("audit-period-report-phone")


def test_declare_restore_requires_post_and_recent_sign_in(harness, clock):
    admin = harness.create_client("admin")
    assert admin.get("/audit/integrity/declare-restore/").status_code == 405
    clock.shift(timedelta(hours=1))
    response = admin.post("/audit/integrity/declare-restore/")
    assert unquote(response.url).endswith("?next=/audit/integrity/#declare-restore")
    assert harness.get_audit_events("database.") == []


def test_declare_restore_button_is_hidden_from_non_admins(harness, auditor):
    page = auditor.get("/audit/integrity/").text
    assert "An admin can declare" in page
    assert "/declare-restore/" not in page


def test_admin_declares_restore_in_chromium(harness, open_browser):
    request = harness.submit_request("pause", SOURCE)
    open_browser("admin", "/audit/integrity/", **PHONE).audit_page("audit-integrity-phone")
    admin = open_browser("admin", "/audit/integrity/")
    admin.expect_text("including a failover in progress")
    admin.audit_page("audit-integrity")
    admin.click_button("Declare a restore")
    admin.expect_text("admin declared that the database was restored")
    admin.audit_page("audit-integrity-declared")
    request.refresh_from_db()
    assert request.status == "void"
