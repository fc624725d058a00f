"""The checks and safety backups that precede an overwrite."""

import pytest

from tests.support.assertions import raises_domain_error
from tests.support.harness import BACKUP, DESTINATION, DISCARD_PROMOTED_DATA, PAIR_KEY, REVERSE, SOURCE

pytestmark = pytest.mark.slow

VAULT = "projects/shop/locations/us-east4/backupVaults/main"


def get_finding(harness, check_id, action="reverse-resume", kept_volume=DESTINATION):
    return next(
        finding
        for finding in harness.create_checked_draft(action, kept_volume).plan.pairs[0].findings
        if finding.check_id == check_id
    )


def test_writes_before_stop_do_not_block(harness):
    harness.cloud.write(SOURCE, "never copied")
    harness.run_for_duration(minutes=6)
    harness.promote_and_write()
    harness.run_for_duration(minutes=11)
    assert get_finding(harness, "writes").status == "pass"


def test_writes_after_stop_block_until_risk_is_accepted(harness):
    harness.promote_and_write()
    harness.run_for_duration(minutes=6)
    harness.cloud.write(SOURCE, "a client came back")
    harness.run_for_duration(minutes=5)
    assert harness.get_blocking_check_ids("reverse-resume", DESTINATION) == {"writes"}
    assert harness.run_job("reverse-resume", DESTINATION, "writes").status == "done"


def test_writes_detected_after_approval_fail_job(harness):
    harness.promote_and_write()
    harness.run_for_duration(minutes=11)
    request = harness.submit_request("reverse-resume", DESTINATION)
    harness.cloud.write(SOURCE, "a client came back")
    harness.run_for_duration(minutes=5)
    job = harness.approve_request(request)
    harness.run_workers()
    assert harness.get_job_status(job) == "failed"
    assert harness.get_calls(REVERSE) == []


@pytest.mark.parametrize("cause", ["too soon", "no series", "denied"])
def test_missing_write_metrics_are_unknown_and_an_accepted_risk(harness, cause):
    harness.promote_and_write()
    if cause != "too soon":
        harness.run_for_duration(minutes=11)
    harness.cloud.behaviour.monitoring_series = cause != "no series"
    harness.cloud.inject("ListTimeSeries", "reject", code=7, times=100 * (cause == "denied"))
    assert get_finding(harness, "writes").status == "unknown"
    job = harness.run_job("reverse-resume", DESTINATION)
    assert (
        "unknown whether anything still writes"
        in job.request.plan.get_risk_statements(job.request.plan.pairs[0])["writes"]
    )
    assert job.status == "done"


def test_job_fails_if_write_metrics_become_unreadable_after_approval(harness):
    harness.promote_and_write()
    harness.run_for_duration(minutes=11)
    job = harness.start_job("reverse-resume", DESTINATION)
    harness.cloud.inject("ListTimeSeries", "reject", code=14, times=1000)
    harness.run_for_duration(minutes=7)
    assert harness.get_job_status(job) == "failed"
    assert harness.get_calls(REVERSE) == []


def test_promote_does_not_call_cloud_monitoring(harness):
    harness.promote_and_write()
    assert harness.get_calls("ListTimeSeries") == []


def test_writes_on_both_volumes_of_stopped_pair_show_warning(harness):
    harness.promote_and_write()
    harness.run_for_duration(minutes=6)
    harness.cloud.write(DESTINATION, "one side")
    harness.run_for_duration(minutes=5)
    assert "both sides" not in harness.create_client("viewer").get("/").text
    harness.cloud.write(SOURCE, "the other")
    harness.run_for_duration(minutes=5)
    assert "taking writes on both sides" in harness.create_client("viewer").get("/").text
    assert "Both volumes are taking writes" in harness.create_client("viewer").get(f"/pairs/{PAIR_KEY}/").text


def test_reverse_waits_for_default_backup_of_old_source(harness):
    harness.cloud.add_vault(VAULT)
    harness.cloud.behaviour.backup_seconds = 200
    harness.cloud.write(SOURCE, "never copied")
    harness.promote_and_write()
    job = harness.start_job("reverse-resume", DESTINATION)
    harness.run_for_duration(minutes=3)
    assert harness.get_calls(REVERSE) == []
    harness.run_for_duration(minutes=1)
    assert harness.get_job_status(job) == "done"
    assert list(harness.cloud.backups().values()) == [["never copied"]]


def test_resume_backs_up_promoted_volume_first(harness):
    harness.cloud.add_vault(VAULT.replace("us-east4", "us-central1"))
    harness.promote_and_write()
    harness.run_job("resume", SOURCE, DISCARD_PROMOTED_DATA)
    assert list(harness.cloud.backups().values()) == [["on B"]]


def test_declining_backup_is_accepted_risk(harness):
    harness.cloud.add_vault(VAULT)
    harness.promote_and_write()
    job = harness.run_job("reverse-resume", DESTINATION, should_back_up=False)
    assert "no-backup" in job.request.plan.get_risk_statements(job.request.plan.pairs[0])
    assert job.status == "done"
    assert harness.get_calls(BACKUP) == []


@pytest.mark.parametrize(("fault", "code"), [("lose_reply", 14), ("reject", 14), ("reject", 8)])
def test_backup_is_created_once_despite_transient_error(harness, fault, code):
    harness.cloud.add_vault(VAULT)
    harness.promote_and_write()
    harness.cloud.inject(BACKUP, fault, code=code)
    assert harness.run_job("reverse-resume", DESTINATION).status == "done"
    assert len(harness.cloud.backups()) == 1


@pytest.mark.parametrize(("fault", "code"), [("fail_after_effect", 13), ("fail_before_effect", 13), ("reject", 7)])
def test_failed_backup_prompts_operator(harness, fault, code):
    harness.cloud.add_vault(VAULT)
    harness.promote_and_write()
    harness.cloud.inject(BACKUP, fault, code=code)
    job = harness.start_job("reverse-resume", DESTINATION)
    harness.run_for_duration(minutes=2)
    assert harness.get_job_status(job) == "stuck"
    assert harness.get_calls(REVERSE) == []
    harness.answer_prompt(job, "try-again")
    harness.run_workers()
    assert harness.get_job_status(job) == "done"
    assert len(harness.cloud.backups()) == 1


def test_skipping_backup_requires_another_approver(harness):
    harness.cloud.add_vault(VAULT)
    harness.promote_and_write()
    harness.cloud.inject(BACKUP, "reject", code=7)
    job = harness.run_job("reverse-resume", DESTINATION, user=harness.admin)
    for user, code in [(harness.operator, "role_required"), (harness.admin, "self_review")]:
        with raises_domain_error(code):
            harness.answer_prompt(job, "go-without-backup", user)
    harness.answer_prompt(job, "go-without-backup", harness.approver)
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


def test_backup_policy_on_source_blocks_reverse(harness):
    harness.cloud.set_backup_policy(SOURCE, True)
    assert harness.get_blocking_check_ids("switchover", DESTINATION) == {"backup-policy"}
    harness.promote_and_write()
    assert harness.get_blocking_check_ids("reverse-resume", DESTINATION) == {"backup-policy"}
    harness.cloud.set_backup_policy(SOURCE, False)
    assert harness.get_blocking_check_ids("reverse-resume", DESTINATION) == set()


def test_unreadable_backup_policy_is_unknown(harness):
    harness.cloud.inject("GetVolume", "reject", code=14)
    assert get_finding(harness, "backup-policy", "switchover").status == "unknown"


def test_waiting_for_backup_slot_does_not_consume_read_retries(harness):
    ((key, _, destination),) = harness.add_pairs("z")
    harness.cloud.add_vault(VAULT)
    harness.run_job("promote", {PAIR_KEY: DESTINATION, key: destination})
    harness.cloud.behaviour.concurrent_backups = 1
    harness.cloud.behaviour.backup_seconds = 600
    job = harness.start_job("reverse-resume", {PAIR_KEY: DESTINATION, key: destination})
    harness.run_for_duration(minutes=8)
    harness.cloud.inject("ListSnapshots", "reject", code=14)
    harness.run_for_duration(minutes=14)
    assert harness.get_job_status(job) == "done"
