"""A drill does not erase a destination volume that may be in production use."""

import pytest
from django.utils import timezone

from replication.audit.models import AuditEntry
from replication.drills.services.completion import StalenessCause, run_resume_checks
from replication.failover.services.approvals import withdraw_request
from replication.failover.services.follow_ups import create_reprotect_draft, retry_job
from replication.groups.models import Lock
from replication.jobs.services.controls import cancel_job
from tests.drills.helpers import confirm_drill_end, raises_stale_plan, run_with_sparse_reads
from tests.support.assertions import raises_domain_error
from tests.support.harness import DESTINATION, RESUME, SOURCE

pytestmark = pytest.mark.slow


def simulate_short_source_outage(harness):
    """The outage is too short to clear the active volume. The destination is writable, so a move leaves no trace."""
    harness.cloud.take_down(SOURCE.location)
    run_with_sparse_reads(harness, minutes=5)
    harness.cloud.write(DESTINATION, "production moved here")
    harness.cloud.bring_back(SOURCE.location)


def test_short_outage_requires_attestation_about_outage(harness, job):
    displayed_plan = run_resume_checks(job, user=harness.operator)
    simulate_short_source_outage(harness)
    with raises_stale_plan(StalenessCause.PAIR_CHANGED, match="out of sight"):
        confirm_drill_end(harness, job, displayed_plan)
    with raises_domain_error("risk_not_accepted"):
        confirm_drill_end(harness, job, is_attested=False)
    harness.run_workers()
    assert "production moved here" in harness.cloud.contents(DESTINATION)

    confirm_drill_end(harness, job)
    harness.run_workers()
    assert harness.get_job_status(job) == "done"
    assert "out-of-sight" in AuditEntry.objects.get(event="drill.confirmed").details["risks"]


def test_short_outage_revokes_confirmation(harness, job):
    confirm_drill_end(harness, job)
    pause = Lock.objects.create(is_global=True, reason="Freeze", created_by="admin", created_at=timezone.now())
    simulate_short_source_outage(harness)
    pause.delete()
    harness.run_for_duration(minutes=1)
    assert harness.get_job_status(job) == "stuck"
    assert harness.get_calls(RESUME) == []
    assert "out of sight" in harness.get_current_step(job).status_message


def test_pending_promote_blocks_end_of_drill(harness, job):
    displayed_plan = run_resume_checks(job, user=harness.operator)
    request = harness.submit_request("promote", DESTINATION)
    with raises_stale_plan(StalenessCause.PAIR_CHANGED, match=f"Request {request.id} asks to promote"):
        confirm_drill_end(harness, job, displayed_plan)
    with raises_domain_error("no_resumable_pairs"):
        confirm_drill_end(harness, job)
    withdraw_request(request, user=harness.operator)
    confirm_drill_end(harness, job)
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


def test_promote_request_revokes_confirmation(harness, job):
    confirm_drill_end(harness, job)
    request = harness.submit_request("promote", DESTINATION)
    harness.run_workers()
    assert harness.get_job_status(job) == "stuck"
    assert harness.get_calls(RESUME) == []
    assert f"Request {request.id} asks to promote" in harness.get_current_step(job).status_message


def write_for_16_minutes(harness, *volumes):
    for _ in range(4):
        for volume in volumes:
            harness.cloud.write(volume, "busy")
        harness.simulate_downtime(minutes=4)
        harness.poll()


def test_copy_with_writes_is_not_erased_while_source_is_idle(harness, job):
    write_for_16_minutes(harness, DESTINATION)
    with raises_domain_error("no_resumable_pairs"):
        confirm_drill_end(harness, job)
    write_for_16_minutes(harness)
    confirm_drill_end(harness, job)
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


def test_writes_on_both_volumes_do_not_block_end_of_drill(harness, job):
    write_for_16_minutes(harness, SOURCE, DESTINATION)
    confirm_drill_end(harness, job)
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


def test_promote_held_since_before_drill_does_not_block_its_end(harness):
    harness.submit_draft(harness.create_reviewed_draft("promote", DESTINATION), requires_manual_start=True)
    harness.simulate_downtime(seconds=1)
    job = harness.run_job("drill", SOURCE)
    confirm_drill_end(harness, job)
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


def test_no_action_is_suggested_if_active_volume_is_unknown(harness, job):
    harness.simulate_downtime(minutes=16)
    confirm_drill_end(harness, job)
    assert create_reprotect_draft(job, user=harness.operator).action_name == ""
    assert retry_job(job, user=harness.operator).action_name == ""


def test_resume_after_cancelled_drill_discloses_short_outage(harness, job):
    simulate_short_source_outage(harness)
    cancel_job(job, user=harness.operator)
    plan = harness.create_checked_draft("resume", SOURCE).plan
    assert "No application has moved" in plan.get_risk_statements(plan.pairs[0])["out-of-sight"]
