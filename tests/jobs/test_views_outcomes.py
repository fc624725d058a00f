"""After a job: its mount paths and advice, and how the pairs that it did not finish are run."""

import csv
import re

import pytest

from replication.failover.services.drafts import accept_checks, accept_review
from replication.failover.services.follow_ups import retry_job
from replication.groups.domain.waves import WaveRule
from replication.groups.services.groups import save_group
from replication.inventory.models.resources import Volume
from replication.jobs.services.controls import cancel_job
from replication.plans.domain.plan import PlanOptions
from replication.plans.models import Draft
from tests.support.api import create_api_client
from tests.support.harness import DESTINATION, PAIR_KEY, REVERSE, SOURCE, STOP

pytestmark = pytest.mark.slow


def get_page(harness, job):
    return harness.create_client("operator").get(job.get_absolute_url()).text


def post_operation(harness, job, operation, **form):
    return harness.create_client("operator").post(f"/jobs/{job.pk}/{operation}/", form, follow=True)


def is_path_offered(harness, job, volume=DESTINATION, key=PAIR_KEY):
    """Return whether the job offers the path of `volume`, and assert that its pages, CSV and API agree."""
    path = Volume.objects.get(name=volume).mounts[0]["path"]
    client = harness.create_client("viewer")
    rows = csv.DictReader(client.get(f"/jobs/{job.pk}/mounts.csv").getvalue().decode().splitlines())
    row = next(row for row in rows if row["volume"] == volume.id)
    items = create_api_client(harness, "viewer", "read").get(f"/api/v1/jobs/{job.pk}/pairs").json()["items"]
    item = next(item for item in items if item["key"] == key)
    is_offered = row["mount_path"] == path
    assert bool(item["mounts"]) == is_offered
    assert bool(item["mount_note"]) != is_offered
    assert bool(row["mount_note"]) != is_offered
    for url in (job.get_absolute_url(), f"/jobs/{job.pk}/pairs/{key}/"):
        assert (f"{path}</code>" in client.get(url).text) == is_offered
    return is_offered


@pytest.fixture
def start_waves(harness):
    """Start a job for three waves of one pair each. The second has the default pair, and needs a manual start."""
    database, web = harness.add_pairs("db", "web")
    waves = [
        WaveRule("Data", pair_keys=database[:1]),
        WaveRule("Apps", pair_keys=(PAIR_KEY,), requires_manual_start=True),
    ]
    group = harness.create_group(*waves, WaveRule("Web", pair_keys=web[:1]))

    def start_job(action):
        pairs = [database, (PAIR_KEY, SOURCE, DESTINATION), web]
        kept_volumes = {key: source if action == "drill" else destination for key, source, destination in pairs}
        job = harness.run_job(action, kept_volumes, group=group)
        if action == "switchover":
            harness.run_for_duration(minutes=1)
            harness.start_next_stage(job, is_attested=True)
            harness.run_for_duration(minutes=3)
        return job

    start_job.group = group
    return start_job


def check_draft(harness, draft):
    """Run the checks for the draft's preselected action, and return the name and manual start of each pair's wave."""
    client = harness.create_client("operator")
    url = draft.get_absolute_url()
    intents = client.get(url).context["choices"]
    client.post(url, {"intent": next(intent.value for intent in intents if intent.action.name == draft.action_name)})
    draft.refresh_from_db()
    waves = [draft.plan.waves[pair_plan.wave_index] for pair_plan in draft.plan.pairs]
    return [(wave.name, wave.requires_manual_start) for wave in waves]


@pytest.mark.parametrize("action", ["promote", "switchover", "drill"])
def test_job_cancelled_at_pause_offers_remaining_pairs_in_same_waves(harness, start_waves, action):
    job = start_waves(action)
    cancel_job(job, user=harness.operator)
    save_group(
        start_waves.group, user=harness.operator, name="New", notes="", waves=[WaveRule("X", pair_keys=(PAIR_KEY,))]
    )
    assert "Run the remaining 2 pairs" in get_page(harness, job)
    post_operation(harness, job, "remaining", action=action)
    draft = Draft.objects.get(request=None)
    assert draft.action_name == action
    assert check_draft(harness, draft) == [("Apps", True), ("Web", False)]

    accept_checks(draft, user=harness.operator, digest=draft.digest, options=PlanOptions())
    accept_review(draft, user=harness.operator, digest=draft.digest)
    harness.approve_request(harness.submit_draft(draft))
    assert "Run the remaining" not in get_page(harness, job)
    assert "No pair of this job is left" in post_operation(harness, job, "remaining", action=action).text


def test_group_wizard_links_to_job_that_left_pairs_unfinished(harness, start_waves):
    job = start_waves("switchover")
    cancel_job(job, user=harness.operator)
    page = harness.create_client("operator").post(f"{start_waves.group.get_absolute_url()}draft/", follow=True).text
    assert f"Job {job.pk}</a> left 2 pairs" in page


def test_retry_of_cancelled_job_includes_later_waves_and_no_pause_that_was_passed(harness, start_waves):
    job = start_waves("promote")
    harness.cloud.inject(STOP, "reject", code=7)
    harness.start_next_stage(job)
    harness.run_workers()
    cancel_job(job, user=harness.operator)
    assert check_draft(harness, retry_job(job, user=harness.operator)) == [("Apps", False), ("Web", False)]


def test_retry_of_open_job_says_that_later_waves_stay_in_it(harness, start_waves):
    harness.start_next_stage(start_waves("promote"))
    harness.run_workers()
    harness.cloud.inject(REVERSE, "reject", code=7)
    job = start_waves("reverse-resume")
    response = post_operation(harness, job, "retry")
    assert (response.context["draft"].previous_job_id, response.context["held_count"]) == (job.pk, 2)
    assert re.search(rf"Job {job.pk}</a>[^<]* 2 other pairs", response.text)


def test_switchover_cancelled_after_its_stop_offers_to_resume_from_active_source(harness):
    job = harness.run_job("switchover", DESTINATION)
    harness.run_for_duration(minutes=1)
    harness.start_next_stage(job, is_attested=True)
    harness.cloud.inject(REVERSE, "reject", code=8, times=99)
    harness.cloud.behaviour.operation_seconds = 20
    while harness.get_current_step(job).type_name != "stop" or harness.get_current_step(job).phase == "waiting":
        harness.run_workers(seconds=5)
    cancel_job(job, user=harness.operator)
    harness.run_for_duration(minutes=1)
    assert harness.pair_state.is_stopped
    assert not is_path_offered(harness, job)
    post_operation(harness, job, "remaining", action="resume")
    assert Draft.objects.get(request=None).action_name == "resume"


def test_cancel_page_states_consequences_and_changes_nothing(harness, start_waves):
    job = start_waves("promote")
    assert "/cancel/confirm/" not in get_page(harness, job)
    response = harness.create_client("operator").get(f"/jobs/{job.pk}/cancel/")
    assert response.context["done_count"] == 1
    assert response.context["unsent_count"] == 2
    assert "2 pairs will not be finished" in response.text
    assert harness.get_job_status(job) == "stuck"
    post_operation(harness, job, "cancel/confirm")
    assert harness.create_client("operator").get(f"/jobs/{job.pk}/cancel/").url == job.get_absolute_url()


@pytest.mark.parametrize("status", ["running", "failed", "cancelled", "done"])
def test_mount_path_is_offered_only_once_volume_is_active(harness, status):
    if status == "failed":
        harness.cloud.inject(STOP, "reject", code=7)
    job = harness.start_job("promote", DESTINATION)
    if status == "cancelled":
        cancel_job(job, user=harness.operator)
    elif status != "running":
        harness.run_workers()
    assert harness.get_job_status(job) == status
    assert is_path_offered(harness, job) == (status == "done")


def test_partly_finished_job_offers_paths_of_finished_pairs_only(harness, start_waves):
    job = start_waves("promote")
    cancel_job(job, user=harness.operator)
    finished_pair_plan = job.request.plan.pairs[0]
    assert is_path_offered(harness, job, finished_pair_plan.kept_volume, finished_pair_plan.key)
    assert not is_path_offered(harness, job)


def test_promoted_volume_keeps_its_path_when_active_volume_becomes_unknown(harness):
    job = harness.run_job("promote", DESTINATION)
    harness.simulate_downtime(minutes=16)
    harness.poll()
    assert harness.pair_state.active_volume is None
    assert is_path_offered(harness, job)


def test_drill_offers_test_path_only_while_open(harness):
    job = harness.run_job("drill", SOURCE)
    assert is_path_offered(harness, job)
    cancel_job(job, user=harness.operator)
    assert not is_path_offered(harness, job)


def test_advice_of_finished_promote_follows_pair_through_failback(harness):
    def get_advice():
        page = get_page(harness, job)
        return [text for text in ("Move clients to", "writable too", "/reprotect/", "Do not move") if text in page]

    job = harness.run_job("promote", DESTINATION)
    assert get_advice() == ["Move clients to", "writable too", "/reprotect/"]
    harness.run_job("reverse-resume", DESTINATION)
    assert get_advice() == ["Move clients to"]
    assert is_path_offered(harness, job)
    harness.run_for_duration(minutes=2)
    harness.run_job("promote", SOURCE)
    assert get_advice() == ["Do not move"]
    assert not is_path_offered(harness, job)


def test_result_of_promote_is_marked_as_past_once_volume_is_no_longer_active(harness):
    job = harness.run_job("promote", DESTINATION)
    assert "At that time:" not in get_page(harness, job)
    harness.cloud.outside("resume", DESTINATION)
    harness.run_for_duration(minutes=8)
    assert "At that time:</span> The mirror is stopped." in get_page(harness, job)
