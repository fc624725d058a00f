"""Preconditions, and the operations that calls start."""

from dataclasses import astuple
from datetime import timedelta

import pytest
from google.api_core import exceptions
from google.rpc import code_pb2

from replication.emulator.errors import ApiError
from tests.emulator.helpers import DESTINATION, SOURCE, START_TIME, WILDCARD_PARENT, get_replication_name


def test_operation_is_in_location_of_target_and_takes_effect_when_it_ends(cloud, sdk):
    cloud.behaviour.operation_seconds = 30
    operation_name = sdk.start_operation("stop", DESTINATION)
    assert operation_name.startswith("projects/shop/locations/us-central1/operations/")
    cloud.advance(29)
    assert sdk.get_operation(operation_name).done is False
    assert cloud.mirror(SOURCE).state == "MIRRORED"
    cloud.advance(1000)
    assert sdk.get_operation(operation_name).done is True
    assert cloud.mirror(SOURCE).state == "STOPPED"
    metadata = sdk.get_operation_metadata(operation_name)
    assert metadata.target == get_replication_name(DESTINATION)
    assert metadata.create_time == START_TIME
    assert metadata.end_time == START_TIME + timedelta(seconds=30)
    assert cloud.mirror(SOURCE).recovery_point < START_TIME


@pytest.mark.parametrize(
    ("is_stopped", "verb"), [(False, "resume"), (False, "reverse"), (True, "stop"), (True, "sync")]
)
def test_failed_precondition_is_invalid_argument_in_operation_or_response(cloud, sdk, is_stopped, verb):
    if is_stopped:
        cloud.outside("stop", DESTINATION)
    original_mirror = cloud.mirror(SOURCE)
    assert sdk.run_operation(verb, DESTINATION) == code_pb2.INVALID_ARGUMENT
    cloud.behaviour.refuse_at_once = True
    with pytest.raises(exceptions.InvalidArgument):
        sdk.start_operation(verb, DESTINATION)
    assert not cloud.calls[-1].accepted
    assert cloud.mirror(SOURCE) == original_mirror


def test_second_operation_on_busy_pair_fails_and_first_succeeds(cloud, sdk):
    cloud.outside("stop", DESTINATION)
    cloud.behaviour.operation_seconds = 10
    operation_names = [sdk.start_operation("reverse", DESTINATION), sdk.start_operation("resume", SOURCE)]
    cloud.advance(10)
    assert [sdk.get_operation(operation_name).error.code for operation_name in operation_names] == [
        code_pb2.OK,
        code_pb2.INVALID_ARGUMENT,
    ]
    assert cloud.mirror(SOURCE).source == DESTINATION


def test_replayed_reverse_after_later_stop_reverses_pair_again(cloud, sdk):
    assert [sdk.run_operation(verb, DESTINATION) for verb in ("stop", "reverse", "stop", "reverse")] == [
        code_pb2.OK,
        code_pb2.OK,
        code_pb2.OK,
        code_pb2.OK,
    ]
    assert cloud.mirror(SOURCE).source == SOURCE


def test_operation_fails_if_pair_is_deleted_while_it_runs(cloud, sdk):
    cloud.behaviour.operation_seconds = 10
    operation_name = sdk.start_operation("stop", DESTINATION)
    cloud.delete_pair(SOURCE)
    cloud.advance(10)
    assert sdk.get_operation(operation_name).error.code == code_pb2.NOT_FOUND


def test_operation_over_concurrency_limit_is_rejected_until_one_ends(cloud, sdk):
    cloud.add_pair(SOURCE + "-2", DESTINATION + "-2")
    cloud.behaviour.operation_seconds = 10
    cloud.behaviour.concurrent_operations = 1
    sdk.start_operation("stop", DESTINATION)
    with pytest.raises(exceptions.ResourceExhausted):
        sdk.start_operation("stop", DESTINATION + "-2")
    cloud.advance(10)
    assert sdk.start_operation("stop", DESTINATION + "-2")


@pytest.mark.parametrize(("verbs", "verb"), [("descriptive", "stop"), ("update", "update")])
def test_operation_verb_depends_on_switch(cloud, sdk, verbs, verb):
    cloud.behaviour.verbs = verbs
    assert sdk.get_operation_metadata(sdk.start_operation("stop", SOURCE)).verb == verb


def test_sync_fails_when_switched_off(cloud, sdk):
    cloud.behaviour.sync_works = False
    assert sdk.run_operation("sync", DESTINATION) == code_pb2.INVALID_ARGUMENT


def test_sync_fails_over_daily_limit(cloud, sdk):
    cloud.behaviour.syncs_per_day = 2
    assert [sdk.run_operation("sync", DESTINATION) for _ in range(3)] == [
        code_pb2.OK,
        code_pb2.OK,
        code_pb2.INVALID_ARGUMENT,
    ]
    cloud.advance(86400)
    assert sdk.run_operation("sync", DESTINATION) == code_pb2.OK


def test_backup_policy_on_future_destination_fails_reverse_only_with_switch(cloud, sdk):
    cloud.behaviour.backup_policy_blocks_reverse = True
    cloud.set_backup_policy(SOURCE, True)
    cloud.outside("stop", DESTINATION)
    assert sdk.client.get_volume(name=SOURCE).backup_config.backup_policies
    assert sdk.run_operation("reverse", DESTINATION) == code_pb2.INVALID_ARGUMENT
    cloud.behaviour.backup_policy_blocks_reverse = False
    assert sdk.run_operation("reverse", DESTINATION) == code_pb2.OK


def test_out_of_band_operation_is_listed_but_not_in_call_log(cloud, sdk):
    cloud.behaviour.operation_seconds = 60
    operation_name = cloud.outside("stop", SOURCE)
    assert cloud.mirror(SOURCE).state == "STOPPED"
    assert cloud.calls == []
    assert [operation.name for operation in sdk.client.list_operations({"name": WILDCARD_PARENT}).operations] == [
        operation_name
    ]
    cloud.forget_operations()
    assert not sdk.client.list_operations({"name": WILDCARD_PARENT}).operations
    with pytest.raises(exceptions.NotFound):
        sdk.get_operation(operation_name)


def test_out_of_band_operation_raises_for_failed_precondition(cloud):
    with pytest.raises(ApiError, match="MIRRORED"):
        cloud.outside("resume", SOURCE)


@pytest.mark.parametrize(("return_partial_success", "expected_unreachable"), [(False, []), (True, ["us-east4"])])
def test_operation_listing_omits_location_that_is_down(cloud, sdk, return_partial_success, expected_unreachable):
    cloud.outside("stop", SOURCE)
    cloud.take_down("us-east4")
    listing = sdk.client.list_operations({"name": WILDCARD_PARENT, "return_partial_success": return_partial_success})
    assert list(listing.operations) == []
    assert list(listing.unreachable) == expected_unreachable


def test_call_log_records_each_request_and_its_acceptance(cloud, sdk):
    sdk.get_replication(SOURCE)
    operation_name = sdk.start_operation("stop", DESTINATION, force=True)
    assert [astuple(call) for call in cloud.calls] == [
        ("ListReplications", SOURCE, START_TIME, False, False, None),
        ("StopReplication", get_replication_name(DESTINATION), START_TIME, True, True, operation_name),
    ]
