"""The `date` header, the clock offset, and the state after the clock goes back."""

from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

import grpc
import pytest
import time_machine
from google.cloud import monitoring_v3, netapp_v1

from replication.emulator.cloud import Cloud
from tests.emulator.helpers import DESTINATION, SOURCE, START_TIME, send_http_request

GET_VOLUME = "/google.cloud.netapp.v1.NetApp/GetVolume"
LIST_TIME_SERIES = "/google.monitoring.v3.MetricService/ListTimeSeries"
VOLUME_REQUEST = netapp_v1.GetVolumeRequest.serialize(netapp_v1.GetVolumeRequest(name=SOURCE))
SERIES_REQUEST = monitoring_v3.ListTimeSeriesRequest.serialize(
    monitoring_v3.ListTimeSeriesRequest(
        name="projects/shop",
        filter='metric.type = "netapp.googleapis.com/volume/operation_count"',
        interval={"end_time": START_TIME},
    )
)


@pytest.fixture
def host_clock(emulator_server, cloud):
    """Freeze the host's clock at `START_TIME`, and serve a cloud that follows it."""
    with time_machine.travel(START_TIME, tick=False) as traveller:
        emulator_server.cloud = Cloud()
        emulator_server.cloud.add_pair(SOURCE, DESTINATION)
        yield traveller


@pytest.fixture(params=["offset", "host"])
def set_clock_back(request, emulator_server, host_clock):
    if request.param == "offset":
        return lambda seconds: emulator_server.cloud.set_clock_offset(-seconds)
    return lambda seconds: host_clock.shift(-seconds)


def get_date_header(sdk, method, request_bytes, expected_status=grpc.StatusCode.OK):
    call = sdk.channel.unary_unary(method).future(request_bytes, timeout=10)
    assert call.code() == expected_status
    header = dict(call.initial_metadata()).get("date")
    return header and parsedate_to_datetime(header)


@pytest.mark.parametrize(
    ("method", "request_bytes"), [(GET_VOLUME, VOLUME_REQUEST), (LIST_TIME_SERIES, SERIES_REQUEST)]
)
def test_replies_and_errors_have_date_header_unless_disabled(cloud, sdk, method, request_bytes):
    assert get_date_header(sdk, method, request_bytes) == START_TIME
    cloud.inject(method.rpartition("/")[2], "reject")
    assert get_date_header(sdk, method, request_bytes, grpc.StatusCode.INTERNAL) == START_TIME
    cloud.behaviour.date_header = False
    assert get_date_header(sdk, method, request_bytes) is None


@pytest.mark.parametrize("seconds", [3600, -3600])
def test_control_api_sets_clock_offset_relative_to_host(emulator_server, sdk, seconds):
    emulator_server.cloud = Cloud()
    emulator_server.cloud.add_pair(SOURCE, DESTINATION)
    emulator_server.cloud.advance(600)
    status, _ = send_http_request(
        emulator_server.rest_address, "POST", "/emulator/set_clock_offset", {"seconds": seconds}
    )
    assert status == 200
    offset = get_date_header(sdk, GET_VOLUME, VOLUME_REQUEST) - datetime.now(UTC)
    assert offset.total_seconds() == pytest.approx(seconds, abs=30)


def test_clock_going_back_keeps_lag_and_schedule(emulator_server, sdk, set_clock_back):
    emulator_server.cloud.write(SOURCE, "order")
    set_clock_back(3600)
    assert sdk.get_lag_seconds(DESTINATION) == 30
    assert sdk.list_snapshot_ids(DESTINATION) == ["replication-2030-03-04-110030"]
    emulator_server.cloud.advance(540)
    assert emulator_server.cloud.contents(DESTINATION) == ["order"]
    assert sdk.get_lag_seconds(DESTINATION) == 0


def test_clock_going_back_keeps_remaining_time_of_operation_and_transfer(emulator_server, sdk, set_clock_back):
    emulator_server.cloud.behaviour.operation_seconds = 60
    emulator_server.cloud.write(SOURCE, "order")
    emulator_server.cloud.begin_transfer(SOURCE, 20)
    operation_name = sdk.start_operation("stop", DESTINATION, force=True)
    set_clock_back(3600)
    assert sdk.get_operation_metadata(operation_name).create_time == START_TIME - timedelta(hours=1)
    emulator_server.cloud.advance(59)
    assert emulator_server.cloud.contents(DESTINATION) == ["order"]
    assert sdk.get_operation(operation_name).done is False
    emulator_server.cloud.advance(1)
    assert sdk.get_mirror_state(DESTINATION) == "STOPPED"


def test_clock_going_back_does_not_extend_quota_window(emulator_server, sdk, set_clock_back):
    emulator_server.cloud.behaviour.quota_per_minute = 1
    sdk.get_replication(DESTINATION)
    set_clock_back(3600)
    emulator_server.cloud.status()
    emulator_server.cloud.advance(60)
    assert sdk.get_mirror_state(DESTINATION) == "MIRRORED"


def test_offset_that_compensates_for_host_clock_keeps_timestamps(emulator_server, host_clock):
    host_clock.shift(-3600)
    emulator_server.cloud.set_clock_offset(3600)
    assert emulator_server.cloud.mirror(SOURCE).recovery_point == START_TIME - timedelta(seconds=30)
