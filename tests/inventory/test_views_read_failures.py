"""Pages and problems while a location or a project cannot be read."""

import re

import pytest
from django.utils import timezone

from replication.integrations.netapp.names import VolumeName
from replication.inventory.selectors.overview import get_location_summaries, list_routes
from replication.monitoring.models import ProblemOccurrence
from replication.monitoring.selectors.problems import list_problems
from replication.monitoring.selectors.readiness import list_readiness_reports
from replication.polling.services.recorder import PollRecorder
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE


def get_occurrence_state(occurrence):
    if occurrence.ended_at:
        return "ended"
    return "unknown" if occurrence.is_unverified else "open"


def get_occurrence_states():
    occurrences = ProblemOccurrence.objects.order_by("id")
    return {occurrence.problem_key: get_occurrence_state(occurrence) for occurrence in occurrences}


@pytest.mark.slow
@pytest.mark.parametrize("location", [SOURCE.location, DESTINATION.location])
def test_no_pair_is_ok_or_ready_once_its_location_is_shown_unreachable(harness, monkeypatch, location):
    harness.add_pairs("one", "two")
    harness.cloud.take_down(location)
    save_observations = PollRecorder._save_observations
    states = []

    def record_state_then_save(recorder, observations):
        now = timezone.now()
        for problem in list_problems(now):
            if problem.key == f"unreachable:{location}":
                ready_count = sum(report.ready_count for report in list_readiness_reports() if not report.is_stale(now))
                states.append(
                    (problem.severity, problem.pair_count, list_routes(now)[0].health_counts["ok"], ready_count)
                )
        save_observations(recorder, observations)

    monkeypatch.setattr(PollRecorder, "_save_observations", record_state_then_save)
    harness.poll()
    assert set(states) == {("critical", 3, 0, 0)}
    assert not any(report.is_stale(timezone.now()) for report in list_readiness_reports())


@pytest.mark.parametrize(("fault", "label"), [("deny", "Denied"), ("disable_api", "API disabled")])
def test_unreadable_project_is_not_shown_as_an_outage(harness, open_browser, fault, label):
    getattr(harness.cloud, fault)("shop")
    harness.run_for_duration(minutes=1)
    client = harness.create_client("operator")
    for path in "/", "/pairs/", "/attention/", "/readiness/", f"/pairs/{PAIR_KEY}/":
        assert not re.search('class="(node )?down"|(did|does) not answer', client.get(path).text), path
    assert 'value="promote" class="primary"' not in client.get(f"/pairs/{PAIR_KEY}/").text
    session = open_browser("operator")
    session.expect_text(f"{label} in 1 project")
    session.audit_page(f"topology-{fault}")


@pytest.mark.slow
def test_outage_excludes_a_project_that_is_denied(harness, settings):
    settings.PROJECTS = ["shop", "other"]
    harness.cloud.add_pair(SOURCE.with_project("other"), DESTINATION.with_project("other"))
    harness.poll()
    harness.cloud.deny("other")
    harness.run_for_duration(minutes=1)
    harness.cloud.take_down(SOURCE.location)
    harness.run_for_duration(minutes=1)
    pair_counts = {problem.key: problem.pair_count for problem in list_problems(timezone.now())}
    assert pair_counts == {"unreachable:us-east4": 1, "denied": 1}
    assert get_location_summaries()[SOURCE.location].outage.project == "shop"


def test_wildcard_listing_failure_is_not_a_problem_while_locations_can_be_listed(harness, settings):
    harness.cloud.inject("ListVolumes", "reject", times=99, target="locations/-")
    record_batch = PollRecorder.record_batch
    problem_keys = []

    def record_batch_then_problems(recorder, batch):
        for listing in list(batch.listings):
            record_batch(recorder, type(batch)([listing]))
            problem_keys.extend(problem.key for problem in list_problems(timezone.now()))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(PollRecorder, "record_batch", record_batch_then_problems)
        harness.poll()
    assert problem_keys == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "options"), [("late", {"lag": 5000, "schedule": "EVERY_10_MINUTES"}), ("preparing", {"baseline": True})]
)
def test_problem_ends_only_once_its_pair_is_read_again(harness, key, options):
    ((_, source, _),) = harness.add_pairs("affected", **options)
    harness.cloud.deny("shop")
    harness.cloud.transfer(source)
    harness.run_for_duration(minutes=1)
    assert get_occurrence_states()[key] != "ended"
    assert "Ended" not in harness.create_client("viewer").get("/attention/changes/").text
    harness.cloud.allow("shop")
    harness.run_for_duration(minutes=1)
    assert set(get_occurrence_states().values()) == {"ended"}


def test_problem_ends_although_an_unrelated_pair_is_unreadable(harness):
    unrelated_volume = VolumeName("projects/shop/locations/europe-west3/volumes/files")
    harness.cloud.add_pair(unrelated_volume, unrelated_volume.replace("west3", "west4"))
    ((_, source, _),) = harness.add_pairs("new", baseline=True)
    harness.cloud.take_down(unrelated_volume.location)
    harness.cloud.transfer(source)
    harness.run_for_duration(minutes=1)
    assert get_occurrence_states() == {"preparing": "ended", "unreachable:europe-west3": "open"}


def test_outage_does_not_end_when_its_project_is_denied(harness):
    harness.cloud.take_down(SOURCE.location)
    harness.run_for_duration(minutes=1)
    harness.cloud.deny("shop")
    harness.run_for_duration(minutes=1)
    assert get_occurrence_states()["unreachable:us-east4"] == "unknown"


@pytest.mark.slow
def test_divergence_ends_only_on_a_sample_without_writes(harness):
    harness.pause_and_write()
    harness.run_for_duration(minutes=6)
    for volume in SOURCE, DESTINATION:
        harness.cloud.write(volume, "diverging")
    harness.run_for_duration(minutes=5)
    assert get_occurrence_states()["diverging"] == "open"
    harness.cloud.behaviour.monitoring_series = False
    harness.run_for_duration(minutes=17)
    assert get_occurrence_states()["diverging"] == "unknown"
    harness.cloud.behaviour.monitoring_series = True
    harness.run_for_duration(minutes=1)
    assert get_occurrence_states()["diverging"] == "ended"
