"""From draft to job: rules 1, 3, 4 and 10."""

import pytest
from django.db import IntegrityError

from replication.audit.models import AuditEntry
from replication.failover.services.approvals import reject_request, withdraw_request
from replication.failover.services.drafts import (
    StaleChecksError,
    accept_checks,
    accept_review,
    choose_draft_action,
    create_draft,
    submit_draft,
)
from replication.integrations.netapp.names import VolumeName, compute_pair_key
from replication.jobs.models import Job, JobPair
from replication.plans.domain.actions import Goal
from replication.plans.domain.confirmation import get_confirmation_text
from replication.plans.domain.plan import PlanOptions
from replication.plans.models import FailoverRequest
from tests.support.assertions import raises_domain_error
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE, STOP


@pytest.mark.slow
def test_overwrite_confirmed_with_kept_volume_is_rejected_and_audited(harness):
    harness.promote_and_write()
    with raises_domain_error("confirmation_other_volume") as raised:
        harness.submit_draft(harness.create_reviewed_draft("reverse-resume", DESTINATION), DESTINATION.short_name)
    assert not FailoverRequest.objects.filter(status="pending")
    assert str(raised.value) in AuditEntry.objects.get(event="refused", actor="operator", pair_key=PAIR_KEY).summary


def test_confirmation_needs_project_when_short_name_is_ambiguous(harness, settings):
    harness.cloud.add_volume(DESTINATION.with_project("staging"))
    settings.PROJECTS = ["shop", "staging"]
    harness.poll()
    draft = harness.create_reviewed_draft("promote", DESTINATION)
    with raises_domain_error("confirmation_needs_project"):
        harness.submit_draft(draft, "us-central1/orders")
    assert harness.submit_draft(draft, "shop/us-central1/orders")


def test_volume_outside_pair_cannot_be_kept(harness):
    draft = create_draft(user=harness.operator, pair_keys=[PAIR_KEY])
    with raises_domain_error("invalid_kept_volume"):
        choose_draft_action(
            draft,
            user=harness.operator,
            goal=Goal.MAKE_WRITABLE,
            kept_volumes={PAIR_KEY: VolumeName(f"{DESTINATION}-2")},
        )


def test_admin_cannot_approve_own_request(harness):
    request = harness.submit_request("promote", DESTINATION, user=harness.admin)
    with raises_domain_error("self_review"):
        harness.approve_request(request, harness.admin)
    assert not Job.objects.exists()


def test_rejection_needs_comment_and_is_final(harness):
    request = harness.submit_request("promote", DESTINATION)
    with raises_domain_error("comment_required"):
        reject_request(request, user=harness.approver, comment="")
    reject_request(request, user=harness.approver, comment="us-east4 is back")
    with raises_domain_error("request_closed"):
        harness.approve_request(request, harness.admin)
    assert FailoverRequest.objects.get(pk=request.pk).status == "rejected"
    assert AuditEntry.objects.get(event="request.rejected").reason == "us-east4 is back"


def test_only_requester_can_withdraw(harness):
    request = harness.submit_request("promote", DESTINATION)
    with raises_domain_error("not_requester"):
        withdraw_request(request, user=harness.admin)
    withdraw_request(request, user=harness.operator)
    with raises_domain_error("request_closed"):
        harness.approve_request(request)
    assert FailoverRequest.objects.get(pk=request.pk).status == "withdrawn"


def test_elapsed_time_and_transfers_do_not_void_request(harness):
    request = harness.submit_request("pause", SOURCE)
    harness.simulate_downtime(hours=23)
    harness.cloud.transfer(SOURCE)
    harness.poll()
    assert harness.pair_state.recovery_point > request.plan.pairs[0].recovery_point
    assert harness.approve_request(request)


def test_reverse_voids_request_with_cause(harness):
    request = harness.submit_request("promote", DESTINATION)
    harness.cloud.outside("stop", DESTINATION)
    harness.cloud.outside("reverse", DESTINATION)
    harness.poll()
    assert harness.approve_request(request) is None
    assert request.close_reason.startswith("The mirror was reversed")


def test_older_recovery_point_voids_request(harness):
    request = harness.submit_request("promote", DESTINATION)
    harness.cloud.delete_pair(SOURCE)
    harness.cloud.add_pair(SOURCE, DESTINATION, baseline=True)
    harness.poll()
    assert harness.approve_request(request) is None
    assert "recovery point" in request.close_reason


@pytest.mark.slow
def test_out_of_band_operation_voids_declared_active_volume(harness):
    harness.cloud.outside("stop", DESTINATION)
    harness.run_for_duration(minutes=6)
    request = harness.submit_request("resume", SOURCE, "declare-live-side")
    harness.cloud.outside("resume", SOURCE)
    harness.cloud.outside("stop", DESTINATION)
    harness.run_for_duration(minutes=6)
    assert harness.approve_request(request) is None


def test_draft_submitted_twice_creates_one_request(harness):
    draft = harness.create_reviewed_draft("promote", DESTINATION)
    assert harness.submit_draft(draft) == harness.submit_draft(draft)


def test_submit_with_outdated_digest_is_rejected(harness):
    draft = harness.create_reviewed_draft("promote", DESTINATION)
    displayed_digest = draft.digest
    accept_checks(draft, user=harness.operator, digest=displayed_digest, options=PlanOptions(should_force_stop=False))
    accept_review(draft, user=harness.operator, digest=draft.digest)
    with raises_domain_error("plan_changed"):
        submit_draft(
            draft,
            user=harness.operator,
            digest=displayed_digest,
            reason="x",
            ticket="",
            confirmation_text=DESTINATION.short_name,
        )


def test_submit_with_expired_checks_is_rejected(harness):
    draft = harness.create_reviewed_draft("promote", DESTINATION)
    harness.simulate_downtime(minutes=16)
    with pytest.raises(StaleChecksError):
        harness.submit_draft(draft)


@pytest.mark.slow
def test_competing_requests_create_one_job(harness):
    first_request = harness.submit_request("promote", DESTINATION)
    second_request = harness.submit_request("promote", DESTINATION, user=harness.admin)
    harness.approve_request(first_request)
    with raises_domain_error("request_closed"):
        harness.approve_request(second_request)
    assert FailoverRequest.objects.get(pk=second_request.pk).status == "void"
    harness.run_workers()
    assert (Job.objects.count(), len(harness.get_calls(STOP))) == (1, 1)


@pytest.mark.parametrize("seconds", [0, 10], ids=["while it runs", "after it"])
def test_submit_reports_concurrent_promote(harness, seconds):
    second_draft = harness.create_reviewed_draft("promote", DESTINATION, user=harness.admin)
    harness.start_job("promote", DESTINATION)
    if seconds:
        harness.run_workers(seconds)
    with pytest.raises(StaleChecksError, match=r"already promoting|promoted since"):
        harness.submit_draft(second_draft)


@pytest.mark.slow
def test_database_allows_one_active_job_per_pair(harness):
    ended_job = harness.run_job("pause", SOURCE)
    harness.start_job("resume", SOURCE)
    with pytest.raises(IntegrityError):
        JobPair.objects.create(job=ended_job, pair_id=PAIR_KEY)


@pytest.mark.slow
def test_job_excludes_only_drifted_pair(harness):
    source = VolumeName(f"{SOURCE}-2")
    destination = VolumeName(f"{DESTINATION}-2")
    harness.cloud.add_pair(source, destination)
    harness.poll()
    request = harness.submit_request("pause", {PAIR_KEY: SOURCE, compute_pair_key(source, destination): source})
    assert get_confirmation_text(request.plan) == "us-east4 2"
    harness.cloud.outside("stop", destination)
    harness.poll()
    harness.approve_request(request)
    harness.run_workers()
    assert [call.name.startswith(f"{DESTINATION}/") for call in harness.get_calls(STOP)] == [True]
    assert harness.get_pair_row(compute_pair_key(source, destination)).state.active_volume is None


@pytest.mark.slow
def test_plan_cannot_keep_and_overwrite_in_one_location(harness):
    source = VolumeName(f"{DESTINATION}-2")
    destination = VolumeName(f"{SOURCE}-2")
    harness.cloud.add_pair(source, destination, stopped_for=3600)
    harness.poll()
    harness.pause_and_write()
    with raises_domain_error("mixed_directions"):
        harness.create_reviewed_draft(
            "resume", {PAIR_KEY: SOURCE, compute_pair_key(source, destination): source}, "declare-live-side"
        )


def test_old_draft_is_deleted_and_its_request_is_kept(harness):
    request = harness.submit_request("promote", DESTINATION)
    harness.simulate_downtime(days=8)
    create_draft(user=harness.operator, pair_keys=[PAIR_KEY])
    request.refresh_from_db()
    assert (request.draft, request.status) == (None, "pending")
