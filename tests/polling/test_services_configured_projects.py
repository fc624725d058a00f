"""An overwrite needs the projects of both volumes in MIRRORDECK_PROJECTS. A promote does not."""

import pytest

from replication.drills.domain import filter_resumable_pairs
from replication.drills.services.completion import run_resume_checks
from replication.integrations.netapp.names import compute_pair_key
from replication.plans.models import FailoverRequest
from tests.support.api import build_plan_input, create_api_client, post_request
from tests.support.harness import DESTINATION, RESUME, REVERSE, SOURCE, STOP

PRIMARY_VOLUME = SOURCE.with_project("primary")
STANDBY_VOLUME = DESTINATION.with_project("standby")
CROSS_PROJECT_KEY = compute_pair_key(PRIMARY_VOLUME, STANDBY_VOLUME)


@pytest.fixture
def cross_project_pair(harness, settings):
    harness.cloud.add_pair(PRIMARY_VOLUME, STANDBY_VOLUME, schedule="DAILY")
    settings.PROJECTS = ["primary", "standby"]
    harness.poll()


@pytest.mark.parametrize(
    ("action", "kept_volume", "previous_action"),
    [
        ("resume", SOURCE, "pause"),
        ("reverse-resume", DESTINATION, "promote"),
        ("switchover", DESTINATION, None),
        ("drill", SOURCE, None),
    ],
)
def test_wizard_blocks_overwrite_in_removed_project(harness, settings, action, kept_volume, previous_action):
    if previous_action:
        harness.run_job(previous_action, kept_volume)
    assert harness.get_blocking_check_ids(action, kept_volume) == set()
    settings.PROJECTS = ["other"]
    assert harness.get_blocking_check_ids(action, kept_volume) == {"configured-projects"}


@pytest.mark.slow
@pytest.mark.parametrize(("configured", "removed"), [("primary", "standby"), ("standby", "primary")])
def test_api_refuses_overwrite_if_either_project_is_removed(harness, settings, cross_project_pair, configured, removed):
    harness.run_job("promote", {CROSS_PROJECT_KEY: STANDBY_VOLUME})
    settings.PROJECTS = [configured]
    error = post_request(
        create_api_client(harness, "operator", "request"),
        build_plan_input("reverse-resume", STANDBY_VOLUME, PRIMARY_VOLUME),
    ).json()
    (detail,) = error["details"]
    assert error["code"] == "blocked"
    assert detail["check"] == "configured-projects"
    assert detail["overridable"] is False
    assert f"does not include {removed}," in str(detail)
    assert FailoverRequest.objects.count() == 1


@pytest.mark.slow
def test_job_sends_no_overwrite_if_project_is_removed_after_approval(harness, settings):
    harness.promote_and_write()
    job = harness.start_job("reverse-resume", DESTINATION)
    settings.PROJECTS = ["other"]
    harness.run_workers()
    assert harness.get_job_status(job) == "failed"
    assert harness.get_calls(REVERSE, RESUME) == []
    assert "MIRRORDECK_PROJECTS does not include shop," in harness.get_current_step(job).state.status_message


@pytest.mark.slow
def test_open_drill_cannot_end_while_its_project_is_removed(harness, settings):
    job = harness.run_job("drill", SOURCE)
    settings.PROJECTS = ["other"]
    assert filter_resumable_pairs(run_resume_checks(job, user=harness.operator).plan).pairs == ()
    settings.PROJECTS = ["shop"]
    assert len(filter_resumable_pairs(run_resume_checks(job, user=harness.operator).plan).pairs) == 1


@pytest.mark.slow
@pytest.mark.parametrize("projects", [[], ["primary"], ["standby"]])
def test_promote_needs_no_configured_project(harness, settings, cross_project_pair, projects):
    settings.PROJECTS = projects
    assert harness.run_job("promote", {CROSS_PROJECT_KEY: STANDBY_VOLUME}).status == "done"
    assert len(harness.get_calls(STOP)) == 1
