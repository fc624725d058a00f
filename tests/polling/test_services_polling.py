"""Polling: failed reads (rule 9), out-of-band changes and the quota."""

import json
from collections import Counter
from datetime import timedelta
from io import StringIO

import pytest
from django.core import serializers
from django.core.management import call_command
from django.utils import timezone
from google.auth.exceptions import DefaultCredentialsError

from replication.audit.models import AuditEntry
from replication.emulator.cloud import Cloud
from replication.emulator.fleets import DEMO_PROJECTS, build_demo_fleet, build_large_fleet
from replication.integrations.netapp.names import VolumeName, compute_pair_key
from replication.integrations.netapp.poller import PollCycle
from replication.inventory.models.pairs import Pair
from replication.inventory.models.poller import Poller
from replication.inventory.models.resources import Project, Volume
from replication.inventory.selectors.overview import list_read_failures
from replication.inventory.services.client import get_netapp_client
from replication.polling.services import scheduler
from replication.polling.services.scheduler import _build_poll_scope, run_poll
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE

EUROPE_SOURCE = VolumeName("projects/shop/locations/europe-west3/volumes/files")
EUROPE_DESTINATION = VolumeName("projects/shop/locations/europe-west4/volumes/files")


def run_poll_command():
    output = StringIO()
    call_command("poll", "--json", stdout=output)
    return json.loads(output.getvalue())


def test_poll_command_prints_every_pair_and_succeeds_during_an_outage(harness):
    harness.cloud.take_down("us-east4")
    report = run_poll_command()
    assert report["unreachable"] == ["us-east4"]
    assert report["seconds"] > 0
    (pair,) = report["pairs"]
    assert pair["source"] == SOURCE
    assert pair["destination"] == DESTINATION
    assert pair["live_side"] == SOURCE
    assert pair["mirror_state"] == "MIRRORED"
    assert pair["health"] == "unknown"
    assert pair["recovery_point"] == harness.cloud.mirror(SOURCE).recovery_point.isoformat()


@pytest.mark.slow
def test_demo_fleet_has_every_health_except_unknown(db, emulator_server, settings):
    emulator_server.cloud = build_demo_fleet()
    settings.PROJECTS = list(DEMO_PROJECTS)
    report = run_poll_command()
    assert {pair["health"] for pair in report["pairs"]} == {
        "ok",
        "late",
        "critical",
        "stopped",
        "preparing",
        "external",
    }
    assert [pair["live_side"] for pair in report["pairs"] if pair["health"] == "stopped"] == [None]
    assert [pair["source"] for pair in report["pairs"] if pair["health"] == "external"] == [None]
    assert not AuditEntry.objects.exists()
    assert "emulator-passphrase" not in serializers.serialize("json", [*Pair.objects.all(), *Volume.objects.all()])


@pytest.mark.parametrize(("minutes", "health"), [(19, "ok"), (21, "late"), (29, "late"), (31, "critical")])
def test_lag_is_late_beyond_two_intervals_and_critical_beyond_three(harness, minutes, health):
    harness.cloud.add_pair(EUROPE_SOURCE, EUROPE_DESTINATION, lag=minutes * 60)
    harness.poll()
    assert harness.get_pair_row(compute_pair_key(EUROPE_SOURCE, EUROPE_DESTINATION)).effective_health == health


def test_known_pair_needs_one_call_to_its_destination(harness):
    initial_call_count = len(harness.cloud.calls)
    harness.poll()
    calls = harness.cloud.calls[initial_call_count:]
    assert sorted(call.method for call in calls) == ["ListOperations", "ListReplications", "ListVolumes"]
    assert [call.name for call in calls if call.method == "ListReplications"] == [DESTINATION]


@pytest.mark.slow
@pytest.mark.parametrize("region", ["us-east4", "us-central1"])
@pytest.mark.parametrize("unreachable_format", ["id", "name"])
def test_region_outage_deletes_nothing_and_makes_health_unknown(harness, region, unreachable_format):
    harness.cloud.behaviour.unreachable_format = unreachable_format
    harness.cloud.add_pair(EUROPE_SOURCE, EUROPE_DESTINATION)
    harness.cloud.take_down(region)
    harness.poll()
    assert harness.get_pair_row().effective_health == "unknown"
    assert harness.pair_state.removed_at is None
    assert Volume.objects.count() == 4
    assert harness.get_pair_row(compute_pair_key(EUROPE_SOURCE, EUROPE_DESTINATION)).effective_health == "ok"
    assert [failure.name for failure in list_read_failures()] == [region]
    harness.cloud.bring_back(region)
    harness.poll()
    assert harness.get_pair_row().effective_health == "ok"
    assert list_read_failures() == []


def test_partial_listing_is_repeated_only_where_a_known_volume_is_missing(harness):
    harness.cloud.add_pair(EUROPE_SOURCE, EUROPE_DESTINATION)
    harness.cloud.add_volume(f"{EUROPE_SOURCE}-spare")
    harness.poll()
    Volume.objects.filter(name=EUROPE_DESTINATION).update(name=f"{EUROPE_DESTINATION}-left-out")
    harness.cloud.take_down("us-central1")
    initial_call_count = len(harness.cloud.calls)
    harness.poll()
    listed_locations = [
        call.name.split("/")[3] for call in harness.cloud.calls[initial_call_count:] if call.method == "ListVolumes"
    ]
    assert sorted(listed_locations) == ["-", "europe-west4", "us-central1"]
    assert set(Volume.objects.values_list("name", flat=True)) == {
        SOURCE,
        DESTINATION,
        EUROPE_SOURCE,
        EUROPE_DESTINATION,
        f"{EUROPE_SOURCE}-spare",
    }


@pytest.mark.slow
@pytest.mark.parametrize("wildcard_hangs", [False, True])
def test_hanging_region_does_not_delay_results_from_other_regions(harness, settings, wildcard_hangs):
    harness.cloud.add_pair(EUROPE_SOURCE, EUROPE_DESTINATION)
    for index in range(120):  # more than a location has threads
        harness.cloud.add_pair(f"{SOURCE}-{index}", f"{DESTINATION}-{index}")
    harness.poll()
    settings.GOOGLE_TIMEOUT = 100
    harness.cloud.behaviour.wildcard_hangs = wildcard_hangs
    harness.cloud.take_down("us-central1", "hang")
    now = timezone.now()
    scope = _build_poll_scope(list(Project.objects.all()), [row.state for row in Pair.objects.all()], now)
    read_keys = set()
    listed_locations = set()
    try:
        for batch in PollCycle(get_netapp_client(), scope, now).iterate_batches():
            read_keys |= {key for key, _ in batch.observations}
            listed_locations |= {listing.location for listing in batch.listings}
            if read_keys and len(listed_locations) >= 3:
                break
    finally:
        harness.cloud.bring_back("us-central1")
    assert read_keys == {compute_pair_key(EUROPE_SOURCE, EUROPE_DESTINATION)}
    assert listed_locations == {"us-east4", "europe-west3", "europe-west4"}


@pytest.mark.slow
def test_hanging_region_becomes_unreachable(harness, settings):
    settings.GOOGLE_TIMEOUT = 1
    harness.cloud.behaviour.wildcard_hangs = True
    harness.cloud.take_down("us-central1", "hang")
    assert run_poll_command()["unreachable"] == ["us-central1"]
    assert harness.get_pair_row().effective_health == "unknown"


def test_first_poll_lists_each_location_if_the_wildcard_listing_fails(harness, settings):
    harness.cloud.add_pair(EUROPE_SOURCE.with_project("new"), EUROPE_DESTINATION.with_project("new"))
    harness.cloud.inject("ListVolumes", "reject", code=14, target="projects/new/locations/-")
    settings.PROJECTS = ["new"]
    harness.poll()
    assert (
        harness.get_pair_row(
            compute_pair_key(EUROPE_SOURCE.with_project("new"), EUROPE_DESTINATION.with_project("new"))
        ).effective_health
        == "ok"
    )


@pytest.mark.parametrize(("fault", "cause"), [("deny", "denied"), ("disable_api", "api_disabled")])
def test_unreadable_project_is_reported_and_affects_no_other_project(harness, settings, fault, cause):
    harness.cloud.add_pair(EUROPE_SOURCE.with_project("other"), EUROPE_DESTINATION.with_project("other"))
    settings.PROJECTS = ["shop", "other"]
    harness.poll()
    getattr(harness.cloud, fault)("other")
    report = run_poll_command()
    assert sorted(pair["health"] for pair in report["pairs"]) == ["ok", "unknown"]
    assert [(failure.name, failure.cause) for failure in list_read_failures()] == [("other", cause)]


@pytest.mark.slow
def test_missing_credentials_are_distinguished_from_an_outage(harness, settings, monkeypatch):
    def raise_no_credentials(**options):
        raise DefaultCredentialsError("No credentials.")

    monkeypatch.setattr("google.auth.default", raise_no_credentials)  # so that no real lookup occurs
    settings.EMULATOR_HOST = ""
    harness.poll()
    assert [(failure.name, failure.cause) for failure in list_read_failures()] == [("shop", "credentials")]
    assert "gcloud auth application-default login" in harness.create_client("viewer").get("/").text


def test_pair_is_removed_only_after_a_complete_read(harness):
    harness.cloud.inject("ListReplications", "reject", code=5, times=2)
    harness.cloud.inject("ListVolumes", "reject", code=14, times=3)
    harness.poll()
    assert harness.pair_state.removed_at is None
    assert harness.get_pair_row().effective_health == "unknown"
    harness.cloud.delete_pair(SOURCE)
    assert run_poll_command()["pairs"] == []
    assert harness.get_audit_events("outside.") == ["outside.deleted"]


def test_pair_with_a_stale_read_is_unknown(harness):
    harness.simulate_downtime(minutes=4)
    assert harness.get_pair_row().effective_health == "unknown"


@pytest.mark.parametrize("use_project_numbers", [False, True])
def test_cross_project_pair_is_one_pair_named_by_project_ids(harness, settings, use_project_numbers):
    harness.cloud.behaviour.project_numbers = use_project_numbers
    harness.cloud.add_pair(EUROPE_SOURCE, EUROPE_DESTINATION.with_project("vault"))
    settings.PROJECTS = ["shop", "vault"]
    for _ in range(2):
        pairs = {(pair["source"], pair["destination"], pair["health"]) for pair in run_poll_command()["pairs"]}
        assert pairs == {(SOURCE, DESTINATION, "ok"), (EUROPE_SOURCE, EUROPE_DESTINATION.with_project("vault"), "ok")}


def test_pair_with_an_unconfigured_project_is_unknown(harness):
    harness.cloud.add_pair(EUROPE_SOURCE, EUROPE_DESTINATION.with_project("vault"))
    harness.poll()
    assert (
        harness.get_pair_row(compute_pair_key(EUROPE_SOURCE, EUROPE_DESTINATION.with_project("vault"))).effective_health
        == "unknown"
    )


def test_out_of_band_changes_are_audited_once_with_before_and_after(harness):
    harness.cloud.outside("stop", DESTINATION)
    operation = harness.cloud.outside("reverse", DESTINATION)
    harness.cloud.add_pair(EUROPE_SOURCE, EUROPE_DESTINATION)
    harness.run_for_duration(minutes=3)
    assert Counter(harness.get_audit_events("outside.")) == {
        "outside.operation": 2,
        "outside.state": 1,
        "outside.overwrite": 1,
    }
    assert AuditEntry.objects.get(operation=operation).actor == "(outside)"
    details = AuditEntry.objects.get(event="outside.state", pair_key=PAIR_KEY).details
    assert details["before"]["source"] == SOURCE
    assert details["after"]["source"] == DESTINATION
    assert harness.pair_state.active_volume == DESTINATION


@pytest.mark.slow
def test_out_of_band_resume_just_after_a_promote_is_not_treated_as_stale(harness):
    harness.promote_and_write()
    harness.cloud.outside("resume", SOURCE)
    harness.run_for_duration(minutes=2)
    assert harness.pair_state.is_stopped is False
    assert harness.pair_state.active_volume == SOURCE


@pytest.mark.slow
def test_polling_uses_at_most_half_the_quota_and_reads_every_pair(harness, emulator_server, settings):
    emulator_server.cloud = build_large_fleet(700, 1)
    settings.PROJECTS = ["fleet-00"]
    for _ in range(4):
        started_at = timezone.now()
        for _ in range(3):  # a user presses Refresh repeatedly
            harness.poll()
        assert 0 < len([call for call in emulator_server.cloud.calls if call.at >= started_at]) <= 600
        harness.simulate_downtime(seconds=61)
    fleet = Pair.objects.monitored().with_effective_health(timezone.now()).filter(source_project="fleet-00")
    assert Counter(row.effective_health for row in fleet) == {"ok": 700}


@pytest.mark.slow
def test_pair_deferred_for_quota_stays_known_until_polling_stops(harness, emulator_server, settings, monkeypatch):
    monkeypatch.setattr(scheduler, "POLL_CALLS_PER_MINUTE", 42)  # 40 for listings, and 2 for pairs
    harness.simulate_downtime(seconds=61)  # the first poll of the harness leaves the quota window
    emulator_server.cloud = Cloud()
    settings.PROJECTS = ["shop"]
    Pair.objects.all().delete()
    Volume.objects.all().delete()
    for index in range(12):
        emulator_server.cloud.add_pair(f"{SOURCE}-{index}", f"{DESTINATION}-{index}", schedule="DAILY")

    def get_health_values():
        return {row.effective_health for row in Pair.objects.monitored().with_effective_health(timezone.now())}

    for _ in range(16):
        harness.poll()
        harness.simulate_downtime(seconds=65)
        assert get_health_values() == {"ok"}
    assert Pair.objects.count() == 12
    assert timezone.now() - Pair.objects.earliest("read_at").read_at > timedelta(minutes=5)
    assert Poller.objects.get().polls_per_full_refresh == 6
    harness.simulate_downtime(minutes=10)
    assert get_health_values() == {"unknown"}


@pytest.mark.slow
def test_polling_reduces_its_budget_for_a_job_with_many_active_steps(harness, monkeypatch):
    monkeypatch.setattr(scheduler, "_BUSY_PROJECT_STEP_COUNT", 0)
    monkeypatch.setattr(scheduler, "_BUSY_PROJECT_CALLS_PER_MINUTE", 40)
    harness.simulate_downtime(seconds=61)
    harness.start_job("promote", DESTINATION)
    assert run_poll() == [DESTINATION]
    harness.simulate_downtime(minutes=6)  # the job's steps are no longer active
    assert run_poll() == []


@pytest.mark.slow
def test_operation_names_are_bounded_and_each_operation_is_reported_once(harness):
    for _ in range(3):
        for _ in range(30):
            harness.cloud.outside("sync", SOURCE)
            harness.advance_clock(seconds=5)
        harness.poll()
        harness.advance_clock(hours=2)
        harness.poll()
    assert len(harness.pair_state.known_operation_names) <= 50
    harness.poll()
    assert len(harness.get_audit_events("outside.operation")) == 90
