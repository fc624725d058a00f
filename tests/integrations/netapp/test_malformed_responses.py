from datetime import UTC, datetime

import pytest
from google.cloud import netapp_v1
from google.rpc import code_pb2

from replication.emulator.cloud import Cloud
from replication.integrations.netapp import client
from replication.integrations.netapp.calls import ApiMethod
from replication.integrations.netapp.types import ErrorCategory
from tests.support.harness import DECLARE_ACTIVE_VOLUME, DESTINATION, RESUME, SOURCE, STOP, get_accepted_calls

INVALID_SECONDS = 2**60


@pytest.fixture
def alter_responses(monkeypatch):
    """Return a function that makes the emulator call `alter_response` on each of its responses to `method`."""

    def install_hook(method, alter_response):
        serve_request = Cloud.serve_request

        async def serve_altered(self, request):
            response = await serve_request(self, request)
            if request.method == method:
                alter_response(response)
            return response

        monkeypatch.setattr(Cloud, "serve_request", serve_altered)

    return install_hook


def add_operation(*, name=f"{DESTINATION.project_location}/operations/corrupt", done=True, metadata=b"\xff\xff\xff"):
    """Return a function that adds an operation to a ListOperations response."""

    def alter_response(response):
        response.operations.add(name=name, done=done).metadata.value = metadata

    return alter_response


def serialize_metadata(**fields):
    return netapp_v1.OperationMetadata.pb()(**fields).SerializeToString()


UNPARSABLE_OPERATIONS = {
    "corrupt metadata": {},
    "no metadata": {"metadata": b""},
    "no name": {"name": ""},
    "invalid target": {"metadata": serialize_metadata(target="/replications/r", create_time={"seconds": 1})},
    "no creation time": {"metadata": serialize_metadata(target=f"{DESTINATION}/replications/r")},
    "invalid time": {
        "metadata": serialize_metadata(target=f"{DESTINATION}/replications/r", create_time={"seconds": INVALID_SECONDS})
    },
    "invalid name and a project number": {
        "name": "x",
        "metadata": serialize_metadata(target=f"{DESTINATION.with_project('42')}/replications/r"),
    },
}


@pytest.mark.parametrize("fields", UNPARSABLE_OPERATIONS.values(), ids=UNPARSABLE_OPERATIONS)
def test_finished_unparsable_operation_counts_as_a_recent_operation_on_the_pair(netapp, alter_responses, fields):
    alter_responses("ListOperations", add_operation(**fields))
    started_at = datetime.now(UTC)
    observation = netapp.observe_pair(DESTINATION)
    (operation,) = observation.operations
    assert operation.volume == DESTINATION
    assert observation.volumes_with_listed_operations == {DESTINATION}
    assert operation.ended_at >= started_at
    _, batches = netapp.run_poll_cycle()
    assert (operation.name, DESTINATION) in {
        (polled.name, polled.volume) for batch in batches for polled in batch.operations
    }


@pytest.mark.slow
def test_running_operation_with_an_unknown_target_blocks_a_resume_but_not_a_promote(harness, alter_responses):
    harness.pause_and_write()
    job = harness.start_job("resume", SOURCE)
    alter_responses("ListOperations", add_operation(done=False))
    harness.run_for_duration(minutes=2)
    assert not get_accepted_calls(harness.cloud, RESUME)
    assert "operations/corrupt" in harness.get_current_step(job).state.status_message
    promote_job = harness.start_job("promote", DESTINATION)
    harness.run_for_duration(minutes=8)
    assert harness.get_job_status(promote_job) == "done"


@pytest.mark.slow
def test_finished_operation_with_an_unknown_target_blocks_a_resume_only_while_it_is_new(harness, alter_responses):
    harness.pause_and_write()
    job = harness.start_job("resume", SOURCE)
    alter_responses("ListOperations", add_operation())
    harness.run_workers()
    assert harness.get_job_status(job) == "failed"
    assert get_accepted_calls(harness.cloud, RESUME) == []
    harness.run_for_duration(minutes=8)
    assert harness.get_blocking_check_ids("resume", SOURCE) == {DECLARE_ACTIVE_VOLUME}
    assert harness.run_job("resume", SOURCE, DECLARE_ACTIVE_VOLUME).status == "done"


@pytest.mark.slow
def test_own_operation_with_corrupt_metadata_is_tracked_and_affects_no_other_pair(harness):
    ((other_key, _, _),) = harness.add_pairs("other")
    other_generation = harness.get_pair_row(other_key).state.generation
    harness.cloud.behaviour.operation_seconds = 90
    harness.cloud.inject(STOP, "corrupt_metadata")
    job = harness.start_job("promote", DESTINATION)
    harness.run_for_duration(minutes=1)
    assert harness.get_current_step(job).phase == "running"
    harness.run_for_duration(minutes=2)
    assert harness.get_job_status(job) == "done"
    assert harness.pair_state.active_volume == DESTINATION
    assert len(harness.get_calls(STOP)) == 1
    assert harness.get_pair_row(other_key).state.generation == other_generation
    assert harness.get_audit_events("outside.op") == []


def test_operation_fetched_by_name_keeps_its_name_and_error(netapp, alter_responses):
    def corrupt_response(operation):
        operation.name = ""
        operation.metadata.value = b"\xff"

    netapp.cloud.inject(STOP, "fail_before_effect", code=code_pb2.FAILED_PRECONDITION)
    netapp.cloud.inject("ListOperations", "reject", code=code_pb2.INTERNAL)
    name = netapp.send_mutation(ApiMethod.STOP)
    alter_responses("GetOperation", corrupt_response)
    operation = netapp.observe_pair(operation_name=name).get_operation(name)
    assert operation.ended_at
    assert operation.error.cause is ErrorCategory.REFUSED


@pytest.mark.parametrize("name", ["", "garbage", "projects/shop/locations/l/operations/\0"])
def test_send_is_indeterminate_if_the_operation_name_is_invalid(netapp, alter_responses, name):
    alter_responses(STOP, lambda operation: setattr(operation, "name", name))
    assert netapp.send_mutation(ApiMethod.STOP).cause is ErrorCategory.ERROR


def test_send_is_indeterminate_after_an_unexpected_exception(netapp, monkeypatch):
    monkeypatch.setattr("google.api_core.operation.from_gapic", lambda *arguments, **options: 1 / 0)
    assert netapp.send_mutation(ApiMethod.STOP).cause is ErrorCategory.ERROR
    assert get_accepted_calls(netapp.cloud, STOP)


def test_replication_with_an_invalid_name_is_a_failure_and_not_absent(netapp, alter_responses):
    alter_responses("ListReplications", lambda response: setattr(response.replications[0], "name", "garbage"))
    observation = netapp.observe_pair(DESTINATION)
    assert observation.volumes_without_replication == set()
    assert observation.failures[DESTINATION].cause == ErrorCategory.ERROR
    assert DESTINATION in observation.snapshot_times


@pytest.mark.parametrize("field", ["update_time", "lag_duration", "last_transfer_end_time", "last_transfer_duration"])
def test_replication_with_an_invalid_statistic_is_read_without_it(netapp, alter_responses, field):
    def corrupt_response(response):
        getattr(response.replications[0].transfer_stats, field).seconds = INVALID_SECONDS

    alter_responses("ListReplications", corrupt_response)
    endpoint = netapp.observe_pair(DESTINATION).get_endpoint(DESTINATION)
    assert endpoint.mirror_state == "MIRRORED"
    assert None in (endpoint.recovery_point, endpoint.last_transfer_at, endpoint.last_transfer_seconds)


def test_snapshot_with_an_out_of_range_time_is_ignored(netapp, alter_responses):
    expected = netapp.observe_pair(DESTINATION).snapshot_times
    name = f"{DESTINATION}/snapshots/replication-9999-12-31-235959"
    alter_responses("ListSnapshots", lambda response: response.snapshots.add(name=name))
    assert netapp.observe_pair(DESTINATION).snapshot_times == expected


def test_volume_with_an_invalid_name_fails_only_the_listing_of_its_location(netapp, alter_responses):
    def corrupt_response(response):
        if any(volume.name == SOURCE for volume in response.volumes):
            response.volumes.add(name="garbage", has_replication=True)

    alter_responses("ListVolumes", corrupt_response)
    _, batches = netapp.run_poll_cycle()
    has_failed = {listing.location: bool(listing.failure) for batch in batches for listing in batch.listings}
    assert has_failed == {"-": True, SOURCE.location: True, DESTINATION.location: False}
    assert any(observation.endpoints for batch in batches for _, observation in batch.observations)


def test_unreachable_volume_is_reported_as_its_location(netapp, alter_responses):
    alter_responses("ListVolumes", lambda response: response.unreachable.append(SOURCE))
    assert set(netapp.client.list_volumes("projects/shop/locations/-")[1]) == {SOURCE.location}


def test_unexpected_exception_fails_only_its_own_read(netapp, monkeypatch):
    monkeypatch.setattr(client, "parse_snapshot_times", lambda page: 1 / 0)
    observation = netapp.observe_pair(SOURCE, DESTINATION)
    assert len(observation.endpoints) == 2
    assert observation.volumes_with_listed_operations == {SOURCE, DESTINATION}
    assert observation.snapshot_times == {}
    assert observation.failures[DESTINATION].cause is ErrorCategory.ERROR
