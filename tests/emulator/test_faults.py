"""Outages and injected faults."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.api_core import exceptions
from google.cloud import netapp_v1
from google.rpc import code_pb2

from tests.emulator.helpers import DESTINATION, SOURCE, WILDCARD_PARENT, wait_until

REVERSE = "ReverseReplicationDirection"


def test_outage_fails_calls_and_skips_transfers_until_it_ends(cloud, sdk):
    cloud.write(SOURCE, "x")
    cloud.take_down("us-east4")
    with pytest.raises(exceptions.ServiceUnavailable):
        sdk.get_replication(SOURCE)
    assert sdk.get_replication(DESTINATION).healthy
    cloud.advance(3630)
    assert sdk.get_replication(DESTINATION).healthy is False
    assert sdk.get_lag_seconds(DESTINATION) == 3660
    assert cloud.contents(DESTINATION) == []
    cloud.bring_back("us-east4")
    assert sdk.get_replication(DESTINATION).healthy is True
    assert sdk.get_lag_seconds(DESTINATION) == 0
    assert cloud.contents(DESTINATION) == ["x"]


def test_transfer_stalls_while_source_is_down(cloud, sdk):
    cloud.begin_transfer(SOURCE, 10)
    cloud.take_down("us-east4")
    cloud.advance(60)
    assert sdk.get_mirror_state(DESTINATION) == "TRANSFERRING"
    cloud.bring_back("us-east4")
    assert sdk.get_mirror_state(DESTINATION) == "MIRRORED"


def test_hanging_call_is_logged_and_completes_when_outage_ends(cloud, sdk):
    cloud.take_down("us-east4", "hang")
    with ThreadPoolExecutor() as executor:
        pending_read = executor.submit(sdk.get_mirror_state, SOURCE)
        wait_until(lambda: cloud.calls, "the read to arrive")
        with pytest.raises(exceptions.DeadlineExceeded):
            sdk.get_replication(SOURCE, timeout=0.2)
        assert not pending_read.done()
        cloud.bring_back("us-east4")
        assert pending_read.result() == "MIRRORED"


@pytest.mark.parametrize("wildcard_hangs", [False, True])
def test_wildcard_listing_hangs_during_outage_only_with_switch(cloud, sdk, wildcard_hangs):
    cloud.behaviour.wildcard_hangs = wildcard_hangs
    cloud.take_down("us-east4", "hang")
    if wildcard_hangs:
        with pytest.raises(exceptions.DeadlineExceeded):
            sdk.client.list_volumes(parent=WILDCARD_PARENT, retry=None, timeout=0.2)
    else:
        assert sdk.client.list_volumes(parent=WILDCARD_PARENT).unreachable == ["us-east4"]


@pytest.mark.parametrize(
    ("works_without_source", "expected_code", "expected_state"),
    [(True, code_pb2.OK, "STOPPED"), (False, code_pb2.INTERNAL, "MIRRORED")],
)
def test_stop_during_source_outage_depends_on_switch(cloud, sdk, works_without_source, expected_code, expected_state):
    cloud.behaviour.stop_works_without_source = works_without_source
    cloud.take_down("us-east4", "hang")
    assert sdk.run_operation("stop", DESTINATION) == expected_code
    assert sdk.get_mirror_state(DESTINATION) == expected_state


def test_replication_read_fails_during_peer_outage_with_switch(cloud, sdk):
    cloud.behaviour.reads_work_without_peer = False
    cloud.take_down("us-east4")
    with pytest.raises(exceptions.ServiceUnavailable):
        sdk.get_replication(DESTINATION)


@pytest.mark.parametrize("verb", ["resume", "reverse"])
@pytest.mark.parametrize(("down_location", "target_volume"), [("us-east4", DESTINATION), ("us-central1", SOURCE)])
def test_overwrite_fails_if_either_region_is_down(cloud, sdk, verb, down_location, target_volume):
    cloud.outside("stop", DESTINATION)
    cloud.take_down(down_location)
    assert sdk.run_operation(verb, target_volume) == code_pb2.INTERNAL
    assert cloud.mirror(SOURCE).source == SOURCE
    assert cloud.mirror(SOURCE).state == "STOPPED"


@pytest.mark.parametrize(
    ("kind", "expected_error", "is_accepted"),
    [
        ("reject", exceptions.ResourceExhausted, False),
        ("hang", exceptions.DeadlineExceeded, False),
        ("lose_reply", exceptions.ServiceUnavailable, True),
        ("hold_reply", exceptions.DeadlineExceeded, True),
    ],
)
def test_call_that_fails_takes_effect_only_if_its_response_was_dropped(cloud, sdk, kind, expected_error, is_accepted):
    sdk.run_operation("stop", DESTINATION)
    cloud.inject(REVERSE, kind, code=code_pb2.RESOURCE_EXHAUSTED)
    with pytest.raises(expected_error):
        sdk.start_operation(
            "reverse", DESTINATION, timeout=0.5 if expected_error is exceptions.DeadlineExceeded else 10
        )
    wait_until(lambda: cloud.calls[-1].method == REVERSE, "the reverse to arrive")
    assert cloud.calls[-1].accepted == is_accepted
    assert cloud.mirror(SOURCE).source == (DESTINATION if is_accepted else SOURCE)


def test_arrive_late_applies_call_after_unavailable_response(cloud, sdk):
    cloud.outside("stop", DESTINATION)
    cloud.inject(REVERSE, "arrive_late", seconds=90)
    with pytest.raises(exceptions.ServiceUnavailable):
        sdk.start_operation("reverse", DESTINATION)
    cloud.advance(89)
    assert not cloud.calls[0].accepted
    cloud.advance(1)
    assert cloud.calls[0].accepted is True
    assert cloud.mirror(SOURCE).source == DESTINATION
    assert sdk.get_operation_metadata(cloud.calls[0].operation).create_time == cloud.now()


@pytest.mark.parametrize(
    ("kind", "expected_source", "expected_state", "expected_source_contents"),
    [
        ("fail_before_effect", SOURCE, "STOPPED", ["a"]),
        ("fail_after_effect", DESTINATION, "MIRRORED", []),
        ("half_reverse", DESTINATION, "STOPPED", ["a"]),
    ],
)
def test_failed_reverse_has_effect_of_its_fault_kind(
    cloud, sdk, kind, expected_source, expected_state, expected_source_contents
):
    cloud.outside("stop", DESTINATION)
    cloud.write(SOURCE, "a")
    cloud.inject(REVERSE, kind)
    assert sdk.run_operation("reverse", DESTINATION) == code_pb2.INTERNAL
    assert cloud.mirror(SOURCE).source == expected_source
    assert cloud.mirror(SOURCE).state == expected_state
    assert cloud.contents(SOURCE) == expected_source_contents


def test_fault_applies_only_to_target_and_for_given_count(cloud, sdk):
    cloud.inject("ListReplications", "reject", times=2, target="us-east4")
    assert sdk.get_mirror_state(DESTINATION) == "MIRRORED"
    for _ in range(2):
        with pytest.raises(exceptions.InternalServerError):
            sdk.get_replication(SOURCE)
    assert sdk.get_mirror_state(SOURCE) == "MIRRORED"


@pytest.mark.parametrize(
    ("method", "kind"),
    [("Stop", "reject"), (REVERSE, "explode"), ("GetVolume", "arrive_late"), ("StopReplication", "half_reverse")],
)
def test_inapplicable_fault_is_rejected(cloud, method, kind):
    with pytest.raises(ValueError, match=f"{method}|{kind}"):
        cloud.inject(method, kind)


@pytest.mark.slow
def test_concurrent_slow_and_hanging_calls_do_not_block_each_other(cloud, sdk):
    cloud.behaviour.latency = 0.15
    cloud.behaviour.quota_per_minute = None
    cloud.take_down("us-east4", "hang")
    call = sdk.channel.unary_unary("/google.cloud.netapp.v1.NetApp/ListReplications")
    source_request, destination_request = (
        netapp_v1.ListReplicationsRequest.serialize({"parent": name}) for name in (SOURCE, DESTINATION)
    )
    hanging_calls = [call.future(source_request, timeout=60) for _ in range(500)]
    wait_until(lambda: len(cloud.calls) == 500, "all the calls to arrive")

    started_at = time.monotonic()
    assert all(future.result() for future in [call.future(destination_request, timeout=60) for _ in range(500)])
    assert 0.15 <= time.monotonic() - started_at < 10  # sequential handling would take 75 seconds
    assert not any(future.done() for future in hanging_calls)
    cloud.bring_back("us-east4")
    assert all(future.result() for future in hanging_calls)
