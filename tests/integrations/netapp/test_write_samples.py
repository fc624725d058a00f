from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from google.rpc import code_pb2

from replication.integrations.netapp import errors, write_samples
from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.series_labels import VolumeMatcher
from replication.integrations.netapp.types import ErrorCategory
from tests.support.harness import DESTINATION, SOURCE


def list_observations(batches):
    return [observation for batch in batches for _, observation in batch.observations]


def observe_write_samples(netapp, volume, **age):
    return netapp.observe_pair(write_query=(volume, datetime.now(UTC) - timedelta(**age)))


@pytest.mark.parametrize("minutes", [15, 600])
@pytest.mark.parametrize("label_scheme", ["name", "other", "full_name"])
def test_writes_are_attributed_to_one_volume_under_any_label_names(netapp, clock, label_scheme, minutes):
    netapp.cloud.behaviour.monitoring_labels = label_scheme
    netapp.cloud.write(SOURCE, "order")
    clock.shift(timedelta(minutes=11))
    for volume, expected in [(SOURCE, {True, False}), (DESTINATION, {False})]:
        samples = observe_write_samples(netapp, volume, minutes=minutes).write_samples[volume]
        assert {sample.has_writes for sample in samples} == expected


def test_samples_from_the_local_future_are_returned(netapp):
    netapp.cloud.set_clock_offset(3600)
    netapp.cloud.write(SOURCE, "order")
    netapp.cloud.set_clock_offset(4200)
    assert any(sample.has_writes for sample in observe_write_samples(netapp, SOURCE, minutes=15).write_samples[SOURCE])


def test_long_range_fetches_points_only_for_the_requested_volume_id(netapp, monkeypatch):
    netapp.cloud.add_volume(f"{SOURCE}-unrelated")
    list_series = write_samples._list_series
    fetched_ids = set()

    def record_series(client, request):
        for series in list_series(client, request):
            if request["view"] == "FULL":
                fetched_ids.add(series.resource.labels["name"])
            yield series

    monkeypatch.setattr(write_samples, "_list_series", record_series)
    netapp.cloud.set_clock_offset(600)
    assert observe_write_samples(netapp, SOURCE, days=2).write_samples[SOURCE]
    assert fetched_ids == {SOURCE.id}


def test_poll_cycle_makes_one_query_per_project(netapp, clock):
    netapp.pair = replace(netapp.pair, mirror_state="STOPPED")
    clock.shift(timedelta(minutes=11))
    _, batches = netapp.run_poll_cycle()
    sampled_volumes = {volume for observation in list_observations(batches) for volume in observation.write_samples}
    assert sampled_volumes == {SOURCE, DESTINATION}
    assert netapp.count_calls("ListTimeSeries") == 1


def test_query_failure_is_reported_every_time_and_logged_once(netapp, caplog, monkeypatch):
    monkeypatch.setattr(errors, "_next_log_times", {})
    netapp.pair = replace(netapp.pair, mirror_state="STOPPED")
    netapp.cloud.inject("ListTimeSeries", "reject", code=code_pb2.PERMISSION_DENIED, times=2)
    observation = observe_write_samples(netapp, SOURCE, minutes=15)
    assert observation.write_samples == {}
    assert observation.failures == {}
    assert observation.monitoring_failures[SOURCE].cause == ErrorCategory.DENIED
    _, batches = netapp.run_poll_cycle()
    failed_volumes = {volume for polled in list_observations(batches) for volume in polled.monitoring_failures}
    assert failed_volumes == {SOURCE, DESTINATION}
    assert caplog.text.count("Cloud Monitoring query") == 1


@pytest.mark.parametrize(
    ("volume_id", "labels", "is_match"),
    [
        ("orders", {"a": "shop", "b": "us-east4", "c": "orders"}, True),
        ("orders", {"a": "projects/42", "b": "us-east4", "c": "orders"}, True),
        ("orders", {"a": "projects/42/locations/us-east4/volumes/orders"}, True),
        ("orders", {"a": "shop", "b": "us-east4", "name": "orders", "pool": "orders", "tier": "flex"}, True),
        ("shop", {"project_id": "shop", "location": "us-east4", "name": "shop"}, True),
        ("us-east4", {"project_id": "shop", "location": "us-east4", "name": "us-east4"}, True),
        # The other volume of the pair.
        ("orders", {"a": "shop", "b": "us-west2", "c": "orders"}, False),
        ("orders", {"a": "shop", "c": "orders"}, False),
        ("orders", {"a": "shop", "region": "us-east4", "zone": "us-east4-a", "name": "orders"}, False),
        # Another project in the metrics scope.
        ("orders", {"a": "bank", "b": "us-east4", "c": "orders"}, False),
        ("orders", {"a": "7", "b": "us-east4", "c": "orders"}, False),
        ("orders", {"a": "projects/bank/locations/us-east4/volumes/orders"}, False),
        # Another volume, whose project, location or pool has the requested id.
        ("shop", {"a": "shop", "b": "us-east4", "c": "logs"}, False),
        ("us-east4", {"a": "shop", "b": "us-east4", "c": "logs"}, False),
        ("us-west2", {"a": "shop", "location": "us-west2", "name": "us-east4"}, False),
        ("orders", {"a": "shop", "b": "us-east4", "name": "logs", "storage_pool": "orders"}, False),
        ("orders", {"a": "shop", "b": "us-east4", "c": "logs", "d": "orders"}, False),
        (
            "orders",
            {"a": "shop", "b": "us-east4", "c": "orders", "d": f"{SOURCE.project_location}/volumes/logs"},
            False,
        ),
    ],
)
def test_series_matches_a_volume_only_if_its_labels_are_unambiguous(volume_id, labels, is_match):
    volume = VolumeName(f"{SOURCE.project_location}/volumes/{volume_id}")
    assert bool(VolumeMatcher("shop", [volume], {"42": "shop"}).find_volume(labels)) == is_match
