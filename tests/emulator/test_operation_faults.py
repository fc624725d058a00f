"""Operations that never finish, have corrupt metadata, or meet a busy replication or a disabled key."""

import pytest
from google.api_core import exceptions
from google.protobuf.message import DecodeError
from google.rpc import code_pb2

from tests.emulator.helpers import DESTINATION, NO_RETRY, SOURCE


@pytest.mark.parametrize(
    ("kind", "expected_state"), [("never_finish", "MIRRORED"), ("never_finish_after_effect", "STOPPED")]
)
def test_unfinished_stop_changes_state_only_after_effect(cloud, sdk, kind, expected_state):
    cloud.inject("StopReplication", kind)
    operation_name = sdk.start_operation("stop", DESTINATION)
    cloud.advance(86400)
    assert sdk.get_operation(operation_name).done is False
    assert sdk.get_mirror_state(DESTINATION) == expected_state
    assert "end_time" not in sdk.get_operation_metadata(operation_name)


@pytest.mark.parametrize(
    ("kind", "expected_contents"), [("never_finish", []), ("never_finish_after_effect", ["order"])]
)
def test_unfinished_sync_transfers_only_after_effect(cloud, sdk, kind, expected_contents):
    cloud.write(SOURCE, "order")
    cloud.inject("SyncReplication", kind)
    operation_name = sdk.start_operation("sync", DESTINATION)
    cloud.advance(60)
    assert sdk.get_operation(operation_name).done is False
    assert cloud.contents(DESTINATION) == expected_contents


def test_unfinished_operation_keeps_replication_busy_for_fault_seconds(cloud, sdk):
    cloud.inject("StopReplication", "never_finish", seconds=60)
    sdk.start_operation("stop", DESTINATION)
    cloud.advance(59)
    assert sdk.run_operation("stop", DESTINATION) == code_pb2.INVALID_ARGUMENT
    cloud.advance(1)
    assert sdk.run_operation("stop", DESTINATION) == code_pb2.OK


def test_operation_with_corrupt_metadata_takes_effect(cloud, sdk):
    cloud.inject("StopReplication", "corrupt_metadata")
    operation_name = sdk.start_operation("stop", DESTINATION)
    assert sdk.get_operation(operation_name).WhichOneof("result") == "response"
    assert sdk.get_mirror_state(DESTINATION) == "STOPPED"
    with pytest.raises(DecodeError):
        sdk.get_operation_metadata(operation_name)


def test_busy_code_aborted_refuses_without_an_operation(cloud, sdk):
    cloud.behaviour.busy_code = "ABORTED"
    assert sdk.run_operation("resume", DESTINATION) == code_pb2.INVALID_ARGUMENT
    cloud.behaviour.operation_seconds = 60
    sdk.start_operation("sync", DESTINATION)
    with pytest.raises(exceptions.Aborted):
        sdk.start_operation("stop", DESTINATION)
    assert not cloud.calls[-1].accepted


@pytest.mark.parametrize("volume", [SOURCE, DESTINATION])
@pytest.mark.parametrize("verb", ["resume", "reverse"])
def test_disabled_key_fails_resume_and_reverse_but_not_stop(cloud, sdk, verb, volume):
    cloud.disable_key(volume)
    assert sdk.run_operation("stop", DESTINATION) == code_pb2.OK
    assert sdk.run_operation(verb, DESTINATION) == code_pb2.INVALID_ARGUMENT
    cloud.enable_key(volume)
    assert sdk.run_operation(verb, DESTINATION) == code_pb2.OK


@pytest.mark.parametrize("state", ["DISABLED", "ERROR", "READY"])
def test_volume_with_disabled_key_reports_configured_state(cloud, sdk, state):
    cloud.behaviour.disabled_key_state = state
    cloud.disable_key(DESTINATION)
    assert [sdk.client.get_volume(name=volume, **NO_RETRY).state.name for volume in (SOURCE, DESTINATION)] == [
        "READY",
        state,
    ]
