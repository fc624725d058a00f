"""The pages of a plan or job with several pairs show what happens to each pair."""

import re

import pytest

from replication.groups.domain.waves import WaveRule
from replication.integrations.netapp.names import VolumeName, compute_pair_key
from replication.plans.models import Draft
from tests.support.harness import BACKUP, DESTINATION, DISCARD_PROMOTED_DATA, PAIR_KEY, REVERSE, SOURCE


def get_request_page(harness, request):
    return harness.create_client("approver").get(request.get_absolute_url())


def get_risk_list_html(harness, request):
    return re.search(r'<ul class="accepted-risks">(.*?)</ul>', get_request_page(harness, request).text, re.S)[1]


def get_default_form_data(html):
    """Return the hidden fields and checked checkboxes of `html`, as a browser would post them."""
    form = {}
    for tag in re.findall(r'<input type="(?:hidden"[^>]*|checkbox"[^>]* checked)>', html):
        value = re.search(r'value="(.*?)"', tag)
        form.setdefault(re.search(r'name="(\w+)"', tag)[1], []).append(value[1] if value else "on")
    return form


@pytest.mark.slow
def test_known_write_risk_is_not_merged_with_unknown_write_risk(harness):
    harness.cloud.behaviour.monitoring_period = 10
    ((key, source, destination),) = harness.add_pairs("z")
    harness.run_job("promote", {key: destination})
    harness.run_for_duration(minutes=1)
    harness.cloud.write(source, "a client came back")
    harness.run_for_duration(minutes=1)
    harness.run_job("promote", DESTINATION)
    risk_list = get_risk_list_html(
        harness, harness.submit_request("reverse-resume", {PAIR_KEY: DESTINATION, key: destination}, "writes")
    )
    assert "Erase what was written to us-east4/orders-z" in risk_list
    assert "unknown whether anything still writes to us-east4/orders." in risk_list


@pytest.mark.slow
def test_promote_discloses_moving_paused_active_volume(harness):
    ((key, source, destination),) = harness.add_pairs("z")
    harness.promote_and_write()
    harness.run_job("pause", {key: source})
    assert "live side moves" in get_risk_list_html(
        harness, harness.submit_request("promote", {PAIR_KEY: DESTINATION, key: destination})
    )


@pytest.mark.slow
def test_returning_to_checks_keeps_excluded_pair(harness):
    ((key, source, destination),) = harness.add_pairs("z")
    harness.run_job("promote", {PAIR_KEY: DESTINATION, key: destination})
    draft = harness.create_checked_draft("resume", {PAIR_KEY: SOURCE, key: source})
    client = harness.create_client("operator")
    url = f"/drafts/{draft.id}/checks/"
    for changed_fields in ({"override": DISCARD_PROMOTED_DATA, "exclude": PAIR_KEY}, {}):
        assert client.post(url, get_default_form_data(client.get(url).text) | changed_fields).status_code == 302
        assert list(Draft.objects.get(id=draft.id).plan.pairs_by_key) == [key]


@pytest.mark.slow
def test_prompt_response_applies_only_to_displayed_pairs(harness):
    ((key, _, destination),) = harness.add_pairs("z")
    harness.cloud.add_vault("projects/shop/locations/us-east4/backupVaults/main")
    harness.run_job("promote", {PAIR_KEY: DESTINATION, key: destination})
    harness.cloud.behaviour.backup_seconds = harness.cloud.behaviour.operation_seconds = 100
    harness.cloud.inject(BACKUP, "reject", code=7)
    harness.cloud.inject(BACKUP, "fail_after_effect")
    job = harness.run_job("reverse-resume", {PAIR_KEY: DESTINATION, key: destination})
    client = harness.create_client("approver")
    html = client.get(job.get_absolute_url()).text
    assert 'To be overwritten: <span class="scope">us-east4/' in html
    form = get_default_form_data(html)
    harness.run_for_duration(minutes=3)
    client.post(f"/jobs/{job.pk}/respond/", form | {"response": "go-without-backup", "comment": "Scratch volume"})
    harness.run_workers()
    assert len(harness.get_calls(REVERSE)) == 1


def test_region_failover_includes_zones_and_omits_pairs_within_region(harness):
    zonal_source = SOURCE.replace("us-east4", "us-east4-a")
    remote_destination = SOURCE.replace("us-east4", "us-central1-a")
    local_destination = SOURCE.replace("us-east4", "us-east4-b")
    harness.cloud.add_pair(zonal_source, remote_destination)
    harness.cloud.add_pair(f"{zonal_source}-inside", f"{local_destination}-inside")
    harness.poll()
    harness.create_client("operator").post("/select/location/", {"source": "us-east4"})
    assert set(Draft.objects.get().plan.pairs_by_key) == {
        PAIR_KEY,
        compute_pair_key(VolumeName(zonal_source), VolumeName(remote_destination)),
    }


@pytest.mark.slow
def test_partly_failed_job_moves_clients_of_finished_pairs_only(harness):
    ((key, _, destination),) = harness.add_pairs("z")
    harness.cloud.inject("StopReplication", "reject", code=7, target="orders-z")
    job = harness.run_job("promote", {PAIR_KEY: DESTINATION, key: destination})
    page = harness.create_client("operator").get(job.get_absolute_url()).text
    assert "Move clients to us-central1/orders." in page
    assert "1 pair did not finish" in page


def test_request_page_shows_job_started_after_checks(harness):
    request = harness.submit_request("promote", DESTINATION)
    job = harness.start_job("switchover", DESTINATION)
    assert f"Job {job.pk}</a> is working on this pair" in get_request_page(harness, request).text


@pytest.mark.slow
def test_manual_start_of_empty_wave_applies_to_next_wave(harness):
    ((key, _, destination),) = harness.add_pairs("db")
    waves = (
        WaveRule("Databases", pair_keys=(key,)),
        WaveRule("Queues", ("tier=q",), requires_manual_start=True),
        WaveRule("Apps", pair_keys=(PAIR_KEY,)),
    )
    request = harness.submit_request(
        "promote", {PAIR_KEY: DESTINATION, key: destination}, group=harness.create_group(*waves)
    )
    assert "Apps: 1 pair, once a person continues" in get_request_page(harness, request).text
    job = harness.approve_request(request)
    harness.run_workers()
    assert harness.get_job_status(job) == "stuck"


def test_confirmation_input_survives_rerun_of_checks(harness):
    draft = harness.create_reviewed_draft("promote", DESTINATION)
    client = harness.create_client("operator")
    harness.simulate_downtime(minutes=16)
    form = {"digest": draft.digest, "reason": "A long explanation", "confirmation": DESTINATION.short_name}
    page = client.post(f"/drafts/{draft.id}/confirm/", form, follow=True)
    for _ in range(2):
        page = client.post(page.wsgi_request.path, get_default_form_data(page.text), follow=True)
    assert "A long explanation" in page.text


def test_finished_promote_offers_reverse_resume_draft(harness):
    job = harness.run_job("promote", DESTINATION)
    page = harness.create_client("operator").post(f"/jobs/{job.pk}/reprotect/", follow=True).text
    assert f'value="protect:{DESTINATION}" required checked' in page
