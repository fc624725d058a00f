"""Schedules, transfers, and their effect on volume contents."""

from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from google.rpc import code_pb2
from hypothesis import given, settings
from hypothesis import strategies as st

from replication.emulator.behaviour import Behaviour
from replication.emulator.cloud import Cloud
from replication.emulator.errors import ApiError
from tests.emulator.helpers import DESTINATION, SOURCE, START_TIME, FrozenClockCloud

OTHER_SOURCE = SOURCE + "-2"
OTHER_DESTINATION = DESTINATION + "-2"


def test_destination_is_read_only_until_stop_makes_both_volumes_writable(cloud):
    with pytest.raises(ApiError, check=lambda error: error.code == code_pb2.FAILED_PRECONDITION):
        cloud.write(DESTINATION, "early")
    cloud.outside("stop", DESTINATION)
    cloud.write(SOURCE, "a")
    cloud.write(DESTINATION, "b")
    cloud.advance(3600)
    assert cloud.contents(SOURCE) == ["a"]
    assert cloud.contents(DESTINATION) == ["b"]


@pytest.mark.parametrize(
    ("schedule", "first_run_at"),
    [
        ("EVERY_10_MINUTES", datetime(2030, 3, 4, 12, 10, tzinfo=UTC)),
        ("HOURLY", datetime(2030, 3, 4, 12, 5, tzinfo=UTC)),
        ("DAILY", datetime(2030, 3, 5, 0, 10, tzinfo=UTC)),
    ],
)
def test_write_reaches_destination_at_next_scheduled_run(cloud, schedule, first_run_at):
    cloud.add_pair(OTHER_SOURCE, OTHER_DESTINATION, schedule=schedule)
    cloud.write(OTHER_SOURCE, "x")
    cloud.advance((first_run_at - START_TIME).total_seconds() - 1)
    assert cloud.contents(OTHER_DESTINATION) == []
    cloud.advance(1)
    assert cloud.contents(OTHER_DESTINATION) == ["x"]
    assert cloud.mirror(OTHER_DESTINATION).recovery_point == first_run_at


def test_transfer_copies_only_writes_made_before_it_started(cloud, sdk):
    cloud.write(SOURCE, "before")
    cloud.begin_transfer(SOURCE, 60)
    cloud.write(SOURCE, "during")
    assert sdk.get_mirror_state(DESTINATION) == "TRANSFERRING"
    assert "replication-2030-03-04-120100" in sdk.list_snapshot_ids(SOURCE)
    assert "replication-2030-03-04-120100" not in sdk.list_snapshot_ids(DESTINATION)
    cloud.advance(60)
    assert cloud.contents(DESTINATION) == ["before"]
    assert sdk.list_snapshot_ids(DESTINATION)[-1] == "replication-2030-03-04-120100"
    assert sdk.get_mirror_state(DESTINATION) == "MIRRORED"
    assert sdk.get_lag_seconds(DESTINATION) == 60


def test_scheduled_run_is_skipped_during_running_transfer(cloud):
    cloud.begin_transfer(SOURCE, 10 * 60)
    cloud.advance(18 * 60)
    assert cloud.mirror(SOURCE).recovery_point == START_TIME
    cloud.advance(60)
    assert cloud.mirror(SOURCE).recovery_point == START_TIME + timedelta(minutes=19)


def test_only_forced_stop_aborts_transfer_and_keeps_last_complete_one(cloud, sdk):
    cloud.write(SOURCE, "x")
    cloud.begin_transfer(SOURCE, 60)
    assert sdk.run_operation("stop", DESTINATION) == code_pb2.INVALID_ARGUMENT
    assert sdk.run_operation("stop", DESTINATION, force=True) == code_pb2.OK
    cloud.advance(120)
    assert sdk.get_mirror_state(DESTINATION) == "STOPPED"
    assert cloud.contents(DESTINATION) == []


@pytest.mark.parametrize("target_volume", [SOURCE, DESTINATION])
@pytest.mark.parametrize(
    ("verb", "kept_volume", "overwritten_volume"), [("resume", SOURCE, DESTINATION), ("reverse", DESTINATION, SOURCE)]
)
def test_overwritten_volume_loses_its_writes_and_snapshots(
    cloud, sdk, verb, kept_volume, overwritten_volume, target_volume
):
    cloud.write(SOURCE, "common")
    cloud.transfer(SOURCE)
    cloud.outside("stop", DESTINATION)
    cloud.advance(5)
    cloud.write(kept_volume, "kept")
    cloud.write(overwritten_volume, "lost")
    cloud.add_snapshot(overwritten_volume, "safety-copy")
    cloud.behaviour.transfer_seconds = 20

    assert sdk.run_operation(verb, target_volume) == code_pb2.OK
    assert sdk.get_mirror_state(target_volume) == "PREPARING"
    assert cloud.contents(overwritten_volume) == ["common"]
    assert "safety-copy" not in sdk.list_snapshot_ids(overwritten_volume)
    cloud.advance(20)
    assert cloud.contents(SOURCE) == cloud.contents(DESTINATION) == ["common", "kept"]
    replication = sdk.get_replication(kept_volume)
    assert replication.role.name == "SOURCE"
    assert replication.source_volume == kept_volume
    assert replication.destination_volume == overwritten_volume


def test_sync_runs_one_transfer(cloud, sdk):
    cloud.write(SOURCE, "x")
    assert sdk.run_operation("sync", DESTINATION) == code_pb2.OK
    assert cloud.contents(DESTINATION) == ["x"]
    assert sdk.get_lag_seconds(DESTINATION) == 0


@pytest.mark.parametrize(("baseline", "expected_state"), [(True, "BASELINE_TRANSFERRING"), ("PREPARING", "PREPARING")])
def test_baseline_has_no_recovery_point_until_it_finishes(cloud, sdk, baseline, expected_state):
    cloud.add_pair(OTHER_SOURCE, OTHER_DESTINATION, baseline=baseline)
    cloud.advance(86400)
    assert sdk.get_mirror_state(OTHER_DESTINATION) == expected_state
    assert sdk.get_lag_seconds(OTHER_DESTINATION) is None
    assert sdk.list_snapshot_ids(OTHER_DESTINATION) == []
    cloud.transfer(OTHER_SOURCE)
    assert sdk.get_mirror_state(OTHER_DESTINATION) == "MIRRORED"
    assert sdk.get_lag_seconds(OTHER_DESTINATION) == 0


def test_fixed_lag_persists_until_sync(cloud, sdk):
    cloud.add_pair(OTHER_SOURCE, OTHER_DESTINATION, lag=1500, healthy=False)
    cloud.advance(86400 + 17)
    cloud.write(OTHER_SOURCE, "x")
    cloud.advance(1400)
    assert 1500 <= sdk.get_lag_seconds(OTHER_DESTINATION) < 1560
    assert cloud.contents(OTHER_DESTINATION) == []
    assert sdk.get_replication(OTHER_DESTINATION).healthy is False
    sdk.run_operation("sync", OTHER_DESTINATION)
    assert sdk.get_lag_seconds(OTHER_DESTINATION) == 0
    assert cloud.contents(OTHER_DESTINATION) == ["x"]
    assert sdk.get_replication(OTHER_DESTINATION).healthy is True


def test_delete_pair_leaves_writable_unreplicated_volumes(cloud, sdk):
    cloud.delete_pair(SOURCE)
    cloud.write(DESTINATION, "x")
    assert list(sdk.client.list_replications(parent=DESTINATION)) == []
    assert not sdk.client.get_volume(name=SOURCE).has_replication


def test_add_pair_rejects_volume_that_is_already_paired(cloud):
    with pytest.raises(ApiError, check=lambda error: error.code == code_pb2.INVALID_ARGUMENT):
        cloud.add_pair(DESTINATION, OTHER_SOURCE)


def test_large_clock_jump_replays_only_last_runs():
    cloud = Cloud()
    cloud.add_pair(SOURCE, DESTINATION)
    with time_machine.travel(datetime(2130, 1, 1, 8, 14, tzinfo=UTC)):
        mirror = cloud.mirror(SOURCE)
    assert mirror.recovery_point == datetime(2130, 1, 1, 8, 10, tzinfo=UTC)
    assert mirror.transfer_count < 10


STEPS = st.sampled_from(["write", "stop", "resume", "reverse", "sync", "down", "up"]) | st.integers(1, 4000)


@pytest.mark.slow
@settings(deadline=None, database=None)
@given(st.lists(STEPS, max_size=30), st.sampled_from([0, 45, 700]))
def test_mirrored_destination_equals_source_at_recovery_point(steps, transfer_seconds):
    cloud = FrozenClockCloud(Behaviour(transfer_seconds=transfer_seconds))
    cloud.add_pair(SOURCE, DESTINATION)
    for step in steps:
        cloud.advance(step if isinstance(step, int) else 1.001)
        if step == "write":
            cloud.write(cloud.mirror(SOURCE).source, cloud.now().isoformat())
        elif step == "down":
            cloud.take_down("us-east4")
        elif step == "up":
            cloud.bring_back("us-east4")
        elif isinstance(step, str):
            try:
                cloud.outside(step, DESTINATION, force=True)
            except ApiError:
                continue
        mirror = cloud.mirror(SOURCE)
        if mirror.state != "STOPPED":
            expected_contents = [
                timestamp
                for timestamp in cloud.contents(mirror.source)
                if datetime.fromisoformat(timestamp) <= mirror.recovery_point
            ]
            assert cloud.contents(mirror.destination) == expected_contents


def test_listing_switch_hides_only_replication_snapshots(cloud, sdk):
    cloud.add_snapshot(SOURCE, "manual")
    cloud.behaviour.lists_replication_snapshots = False
    assert sdk.list_snapshot_ids(SOURCE) == ["manual"]


def test_replication_snapshot_is_listed_after_listing_delay(cloud, sdk):
    cloud.behaviour.snapshot_listing_delay = 30
    cloud.transfer(SOURCE)
    cloud.advance(29)
    assert sdk.list_snapshot_ids(DESTINATION) == ["replication-2030-03-04-120030"]
    cloud.advance(1)
    assert sdk.list_snapshot_ids(DESTINATION) == ["replication-2030-03-04-120030", "replication-2030-03-04-120100"]
