"""The pages that start, show and end a drill."""

import pytest
from django.core.exceptions import NON_FIELD_ERRORS
from django.urls import reverse
from django.utils.html import escape

from replication.drills.domain import DrillResult
from replication.drills.services.completion import end_drill, run_resume_checks
from replication.groups.domain.waves import WaveRule
from replication.inventory.models.resources import Volume
from replication.plans.models import FailoverRequest
from tests.support.browser import PHONE
from tests.support.harness import DESTINATION, PAIR_KEY, RESUME, SOURCE


def test_operator_runs_drill_from_pair_page(harness, open_browser):
    operator = open_browser("operator", f"/pairs/{PAIR_KEY}/")
    operator.click_button("Run a drill")
    operator.click_button("Run the checks")
    operator.click_button("Review the plan")
    operator.expect_text("Production has no fresh replica until the drill ends")
    operator.audit_page("drill-review")
    operator.click_button("This is what I want")
    operator.submit_confirmation(DESTINATION.short_name)
    operator.expect_text("Asked by")
    job = harness.approve_request(FailoverRequest.objects.get())
    harness.run_for_duration(minutes=2)

    operator.open_path(job.get_absolute_url())
    operator.expect_text("production has no fresh replica")
    operator.expect_text(Volume.objects.get(name=DESTINATION).mounts[0]["path"])
    operator.audit_page("drill-open")
    operator.click_button("End the drill")
    operator.page.get_by_label("Counts as proven").check()
    operator.page.get_by_label("Notes").fill("Orders <b>loaded</b>.")
    operator.page.get_by_label("No application has moved").check()
    operator.page.get_by_label("To confirm").fill(SOURCE.short_name)
    operator.click_button("Erase the test writes")
    operator.expect_text("You typed the other end")
    operator.audit_page("drill-end")
    operator.page.get_by_label("No application has moved").check()
    operator.page.get_by_label("To confirm").fill(DESTINATION.short_name)
    operator.click_button("Erase the test writes")
    operator.expect_text("Orders <b>loaded</b>.")
    harness.run_workers()
    operator.expect_text("is being mirrored")
    operator.audit_page("drill-done")
    operator.open_path(f"/pairs/{PAIR_KEY}/")
    operator.expect_text("Passed")
    operator.audit_page("drill-pair")


def test_group_drill_with_changed_pair_ends_on_phone(harness, open_browser):
    other_pairs = harness.add_pairs("web", "logs", "mail")
    kept_volumes = {PAIR_KEY: SOURCE} | {key: source for key, source, _ in other_pairs}
    job = harness.run_job(
        "drill", kept_volumes, group=harness.create_group(WaveRule("Everything", pair_keys=tuple(kept_volumes)))
    )
    changed_destination = other_pairs[2][2]
    harness.cloud.outside("resume", changed_destination)
    harness.cloud.outside("stop", changed_destination, force=True)
    harness.simulate_downtime(minutes=4)
    harness.run_for_duration(minutes=1)

    operator = open_browser("operator", job.get_absolute_url(), **PHONE)
    operator.expect_text(f"Stop testing on {changed_destination.short_name}")
    operator.audit_page("drill-group-open")
    operator.click_button("End the drill")
    operator.page.get_by_label("Counts as proven").check()
    operator.page.get_by_text("Except these").click()
    operator.page.get_by_label("orders-web").check()
    operator.page.get_by_label("Notes").fill("The web tier did not mount.")
    operator.page.get_by_label("No application has moved").check()
    operator.page.get_by_label("To confirm").fill("us-central1 3")
    operator.audit_page("drill-group-end")
    operator.click_button("Erase the test writes")
    operator.expect_text("The web tier did not mount.")
    harness.run_for_duration(minutes=1)
    operator.expect_text("The drill left 1 mirror stopped")
    operator.audit_page("drill-group-done")
    operator.expect_text("Did not work: us-central1/orders-web.")
    assert len(harness.get_calls(RESUME)) == 3


@pytest.mark.slow
def test_report_has_result_and_durations(harness):
    job = harness.run_job("drill", SOURCE)
    harness.advance_clock(minutes=7)
    digest = run_resume_checks(job, user=harness.operator).digest
    end_drill(
        job,
        user=harness.operator,
        digest=digest,
        confirmation_text=DESTINATION.short_name,
        result=DrillResult.FAILED,
        notes="No tables.",
        is_attested=True,
    )
    harness.run_workers()
    report = harness.create_client("viewer").get(reverse("job-report", args=[job.pk])).getvalue().decode()
    assert "No tables." in report
    assert "did not work" in report
    assert "7 min" in report


@pytest.mark.slow
def test_mount_paths_are_those_of_destinations(harness):
    job = harness.run_job("drill", SOURCE)
    rows = b"".join(harness.create_client("viewer").get(f"/jobs/{job.pk}/mounts.csv").streaming_content).decode()
    assert DESTINATION.location in rows
    assert SOURCE.location not in rows


@pytest.mark.slow
def test_invalid_submission_shows_error_and_resumes_nothing(harness):
    job = harness.run_job("drill", SOURCE)
    client = harness.create_client("operator")
    valid_data = {
        "digest": run_resume_checks(job, user=harness.operator).digest,
        "result": "passed",
        "confirmation_text": DESTINATION.short_name,
        "is_attested": "on",
    }
    for overrides, field_name, code in [
        ({"result": ""}, "result", "required"),
        ({"result": "great"}, "result", "invalid_choice"),
        ({"notes": "\0"}, "notes", "null_characters_not_allowed"),
        ({"notes": "x" * 2001}, "notes", "max_length"),
        ({"failed": PAIR_KEY}, "notes", "notes_required"),
        ({"is_attested": ""}, "is_attested", "risk_not_accepted"),
        # Last, because it runs the checks again, which changes the digest.
        ({"digest": "old"}, NON_FIELD_ERRORS, "checks_outdated"),
    ]:
        response = client.post(f"/jobs/{job.pk}/end-drill/", valid_data | overrides)
        assert response.context["form"].has_error(field_name, code), overrides
        assert escape(response.context["form"].errors[field_name][0]) in response.text
    harness.run_workers()
    assert harness.get_calls(RESUME) == []


@pytest.mark.slow
def test_first_checks_redirect_to_end_page_so_that_reload_posts_nothing(harness, job):
    response = harness.create_client("operator").post(f"/jobs/{job.pk}/end-drill/checks/")
    assert (response.status_code, response.get("Location")) == (302, f"/jobs/{job.pk}/end-drill/")


@pytest.mark.slow
def test_checking_job_that_is_not_a_drill_shows_error(harness):
    job = harness.run_job("pause", SOURCE)
    page = harness.create_client("operator").post(f"/jobs/{job.pk}/end-drill/checks/", follow=True)
    assert "No pair in this job is waiting" in page.text


@pytest.mark.slow
def test_promote_planned_before_drill_warns_approver_of_test_writes(harness):
    def has_warning(request):
        return "since this plan was made" in harness.create_client("approver").get(request.get_absolute_url()).text

    earlier_request = harness.submit_request("promote", DESTINATION)
    assert not has_warning(earlier_request)
    harness.run_job("drill", SOURCE)
    assert has_warning(earlier_request)
    assert not has_warning(harness.submit_request("promote", DESTINATION))


@pytest.mark.slow
@pytest.mark.parametrize("only_blocked", [False, True])
def test_checking_again_keeps_entered_values_and_rereads_only_requested_pairs(harness, job, only_blocked):
    digest = run_resume_checks(job, user=harness.operator).digest
    harness.advance_clock(seconds=1)
    data = {"digest": digest, "notes": "Half done", "only_blocked": only_blocked}
    response = harness.create_client("operator").post(f"/jobs/{job.pk}/end-drill/checks/", data)
    assert "Half done" in response.text
    assert not response.context["error"]
    assert (response.context["digest"] == digest) == only_blocked


@pytest.mark.slow
def test_valid_submission_ends_drill_and_job_page_shows_result(harness, job):
    data = {
        "digest": run_resume_checks(job, user=harness.operator).digest,
        "result": "passed",
        "notes": "Orders loaded.",
        "confirmation_text": DESTINATION.short_name,
        "is_attested": "on",
    }
    response = harness.create_client("operator").post(f"/jobs/{job.pk}/end-drill/", data, follow=True)
    assert response.resolver_match.url_name == "job"
    assert "Orders loaded." in response.text
    assert "Passed" in response.text
