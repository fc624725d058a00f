"""Responding to a job's prompts in the browser."""

import pytest

from replication.api import api
from replication.audit.models import AuditEntry
from replication.jobs.forms import PromptResponseForm
from tests.jobs.waiting import run_workers_after
from tests.support.api import create_api_client
from tests.support.harness import BACKUP, DESTINATION, PAIR_KEY, REVERSE, SOURCE, STOP


@pytest.mark.slow
def test_overwrite_without_backup_needs_recent_authentication(harness):
    harness.cloud.add_vault("projects/shop/locations/us-east4/backupVaults/main")
    harness.promote_and_write()
    harness.cloud.inject(BACKUP, "reject", code=7)
    job = harness.run_job("reverse-resume", DESTINATION)
    approver = harness.create_client("approver")
    form = {
        "prompt": "backup-failed",
        "response": "go-without-backup",
        "comment": "Scratch volume",
        "pair_keys": PAIR_KEY,
    }
    harness.run_for_duration(minutes=16)

    redirect_response = approver.post(f"/jobs/{job.pk}/respond/", form)
    harness.run_workers()
    assert harness.get_calls(REVERSE) == []
    assert harness.get_audit_events("job.answered") == []

    assert approver.post(redirect_response.url, {"password": "secret"}).url == job.get_absolute_url()
    approver.post(f"/jobs/{job.pk}/respond/", form)
    harness.run_workers()
    assert len(harness.get_calls(REVERSE)) == 1


@pytest.mark.slow
def test_overdue_step_requires_action_on_every_page_and_in_api(harness):
    harness.cloud.inject(STOP, "never_finish")
    job = harness.start_job("promote", DESTINATION)
    client = harness.create_client("viewer")
    api_client = create_api_client(harness, "viewer", "read")
    run_workers_after(harness, minutes=5)
    assert "Needs a person</span>" in client.get("/jobs/").text
    assert f"Job {job.pk}</a> needs a person" in client.get(f"/pairs/{PAIR_KEY}/").text
    for url in (job.get_absolute_url(), f"/jobs/{job.pk}/pairs/{PAIR_KEY}/"):
        page = client.get(url).text
        assert "Overdue</span>" in page
        assert "Running</span>" not in page
    progress = api_client.get(f"/api/v1/jobs/{job.pk}").json()
    (item,) = api_client.get(f"/api/v1/jobs/{job.pk}/pairs").json()["items"]
    assert progress["status"] == "stuck"
    assert progress["pairs"] == {"asking": 1}
    assert item["phase"] == "asking"
    assert item["steps"][0]["phase"] == "running"
    assert item["steps"][0]["question"] == "stop-overdue"


@pytest.mark.slow
def test_overdue_prompt_counts_each_pair_once(harness):
    kept_volumes = {key: destination for key, _, destination in harness.add_pairs("x", "y")}
    harness.run_job("promote", kept_volumes)
    harness.cloud.inject(REVERSE, "never_finish", times=2)
    job = harness.start_job("reverse-resume", kept_volumes)
    run_workers_after(harness, minutes=20)
    (card,) = harness.create_client("viewer").get(job.get_absolute_url()).context["prompt_cards"]
    assert {len(pair_plans) for _, pair_plans in card.details} == {2}


@pytest.mark.slow
def test_overdue_backup_is_not_shown_as_ended(harness):
    harness.cloud.add_vault(f"{SOURCE.project_location}/backupVaults/main")
    harness.promote_and_write()
    harness.cloud.inject(BACKUP, "never_finish")
    job = harness.start_job("reverse-resume", DESTINATION)
    run_workers_after(harness, minutes=70)
    page = harness.create_client("viewer").get(job.get_absolute_url()).text
    assert "Operation ended" not in page
    assert "nothing is overwritten" in page


@pytest.mark.slow
def test_confirmation_prompt_separates_passed_checks_from_others(harness):
    harness.pause_and_write()
    job = harness.start_job("resume", SOURCE)
    harness.restart_processes()
    harness.run_workers()
    (card,) = harness.create_client("viewer").get(job.get_absolute_url()).context["prompt_cards"]
    assert [group.finding.status for group in card.finding_groups[:2]] == ["unknown", "pass"]
    assert card.finding_groups[0].finding.message.startswith("Cloud Monitoring")


@pytest.mark.slow
def test_expired_promote_says_that_only_break_glass_can_start_it(harness):
    harness.pause_and_write()
    request = harness.submit_request("promote", DESTINATION)
    harness.advance_clock(hours=25)
    page = harness.create_client("operator").get(request.get_absolute_url()).text
    assert "Pending</span>" not in page
    assert "Expired</span>" in page
    assert "Only its requester can still start it, by breaking glass" in page


def test_stop_waiting_cancels_only_after_confirmation(harness, open_browser):
    harness.cloud.inject(STOP, "never_finish")
    job = harness.start_job("promote", DESTINATION)
    run_workers_after(harness, minutes=5)
    operator = open_browser("operator", job.get_absolute_url())
    operator.page.get_by_label("Comment").fill("Support is on it")
    operator.click_button("Stop waiting")
    operator.expect_heading("Stop waiting, and cancel 1 pair?")
    operator.expect_text("may still take effect")
    operator.audit_page("stop-waiting")
    assert harness.get_job_status(job) == "stuck"
    operator.click_button("Stop waiting")
    operator.expect_heading("Cancelled")
    assert AuditEntry.objects.get(event="job.answered").reason == "Support is on it"


@pytest.mark.slow
def test_stop_waiting_is_refused_for_step_that_is_not_overdue(harness):
    job = harness.run_job("promote", DESTINATION)
    for prompt in ("stop-overdue", "unknown-prompt"):
        form = {"prompt": prompt, "response": "stop-waiting", "pair_keys": PAIR_KEY}
        response = harness.create_client("operator").post(f"/jobs/{job.pk}/respond/", form, follow=True)
        assert "no longer open" in response.text


@pytest.mark.parametrize(
    ("field", "value"),
    [("prompt", ""), ("response", ""), ("step_ids", "x"), ("step_ids", "9" * 30), ("checked_at", "x")],
)
def test_invalid_prompt_response_has_error_at_its_field(field, value):
    form = PromptResponseForm({"prompt": "overdue", "response": "keep-waiting", field: value})
    assert list(form.errors) == [field]


@pytest.mark.slow
def test_pair_page_suggests_no_action_that_running_job_blocks(harness):
    harness.promote_and_write()
    client = harness.create_client("operator")
    assert 'name="suggest"' in client.get(f"/pairs/{PAIR_KEY}/").text
    harness.start_job("reverse-resume", DESTINATION)
    assert 'name="suggest"' not in client.get(f"/pairs/{PAIR_KEY}/").text


@pytest.mark.slow
def test_finished_switchover_shows_result_of_its_stop_as_past(harness):
    job = harness.run_job("switchover", DESTINATION)
    harness.start_next_stage(job, is_attested=True)
    harness.run_for_duration(minutes=2)
    page = harness.create_client("viewer").get(job.get_absolute_url()).text
    assert "At that time:</span> The mirror is stopped." in page
    assert f"At that time:</span> {DESTINATION.short_name} is being mirrored" not in page


def test_openapi_document_keeps_public_names_of_step_enums():
    schemas = api.get_openapi_schema(path_prefix="/")["components"]["schemas"]
    assert "asking" in schemas["Phase"]["enum"]
    assert "stop-overdue" in schemas["Question"]["enum"]
