"""Cloud Monitoring, through Google's client. The clock starts at 12:01."""

from datetime import timedelta

import pytest
from google.api_core import exceptions
from google.cloud import monitoring_v3
from google.cloud.monitoring_v3.services.metric_service.transports import MetricServiceGrpcTransport
from google.rpc import code_pb2

from tests.emulator.helpers import DESTINATION, NO_RETRY, SOURCE, START_TIME

METRIC_FILTER = 'metric.type = "netapp.googleapis.com/volume/operation_count"'
HOUR = timedelta(hours=1)


@pytest.fixture
def query_series(sdk):
    client = monitoring_v3.MetricServiceClient(transport=MetricServiceGrpcTransport(channel=sdk.channel))
    interval = {"start_time": START_TIME, "end_time": START_TIME + HOUR}
    request = {"name": "projects/shop", "interval": interval, "view": "FULL"}
    return lambda filter_text, **fields: client.list_time_series(request | {"filter": filter_text} | fields, **NO_RETRY)


@pytest.fixture
def get_write_counts(query_series):
    def get_counts_by_minute(location):
        """Return (minute, write count) for each point of the volume in `location`, newest first."""
        resource_filter = f'resource.labels.location = "{location}" AND resource.labels.name = one_of("orders", "b")'
        all_series = query_series(f'{METRIC_FILTER} AND metric.labels.type = "write" AND {resource_filter}')
        return [
            (point.interval.end_time.minute, point.value.int64_value)
            for series in all_series
            for point in series.points
        ]

    return get_counts_by_minute


def test_points_count_writes_newest_first_up_to_current_time(cloud, get_write_counts):
    cloud.write(SOURCE, "1")
    cloud.advance(240)
    cloud.write(SOURCE, "2")
    cloud.advance(360)
    cloud.write(SOURCE, "3")
    assert get_write_counts("us-east4") == [(10, 0), (5, 2)]


def test_erased_writes_count_and_replicated_ones_do_not(cloud, get_write_counts):
    cloud.write(SOURCE, "replicated")
    cloud.transfer(SOURCE)
    cloud.outside("stop", DESTINATION)
    cloud.write(DESTINATION, "erased")
    cloud.write(DESTINATION, "erased too")
    cloud.outside("resume", DESTINATION)
    cloud.advance(300)
    assert cloud.contents(DESTINATION) == ["replicated"]
    assert get_write_counts("us-central1") == [(5, 2)]


def test_outage_leaves_gap_in_points_without_error(cloud, get_write_counts):
    cloud.advance(300)
    cloud.take_down("us-east4", "hang")
    cloud.advance(300)
    assert get_write_counts("us-east4") == [(5, 0)]
    assert get_write_counts("us-central1") == [(10, 0), (5, 0)]
    cloud.bring_back("us-east4")
    cloud.advance(600)
    assert get_write_counts("us-east4") == [(20, 0), (5, 0)]


def test_switches_set_period_delay_and_labels(cloud, get_write_counts, query_series):
    cloud.behaviour.monitoring_period = 60
    cloud.behaviour.monitoring_delay = 90
    cloud.advance(240)
    assert get_write_counts("us-east4") == [(3, 0), (2, 0)]
    cloud.behaviour.monitoring_labels = "other"
    assert get_write_counts("us-east4") == []
    assert len(list(query_series(METRIC_FILTER))) == 6


@pytest.mark.parametrize(
    ("max_series_count", "max_point_count", "expected_page_count"), [(100, 0, 1), (4, 0, 2), (100, 2, 9), (100, 3, 6)]
)
def test_pages_contain_every_point_once(cloud, query_series, max_series_count, max_point_count, expected_page_count):
    cloud.advance(900)
    cloud.behaviour.page_size = max_series_count
    pages = list(query_series(METRIC_FILTER, page_size=max_point_count).pages)
    point_keys = [
        (series.resource.labels["location"], series.metric.labels["type"], point.interval.end_time)
        for page in pages
        for series in page.time_series
        for point in series.points
    ]
    assert len(pages) == expected_page_count
    assert len(point_keys) == 18
    assert len(set(point_keys)) == 18


@pytest.mark.parametrize(
    "fields",
    [
        {"filter": ""},
        {"filter": 'metric.labels.type = "write"'},
        {"filter": f"{METRIC_FILTER} AND "},
        {"filter": f'{METRIC_FILTER} OR metric.labels.type = "write"'},
        {"filter": f"{METRIC_FILTER} AND resource.labels.name = one_of()"},
        {"filter": f'{METRIC_FILTER} AND colour = "red"'},
        {"interval": {}},
        {"interval": {"start_time": START_TIME + HOUR, "end_time": START_TIME}},
        {"page_token": "nonsense"},
    ],
)
def test_malformed_query_is_rejected(query_series, fields):
    with pytest.raises(exceptions.InvalidArgument):
        query_series(METRIC_FILTER, **fields)


def test_queries_are_logged_and_accept_faults_but_use_no_quota(cloud, query_series):
    cloud.behaviour.quota_per_minute = 0
    cloud.inject("ListTimeSeries", "reject", code=code_pb2.PERMISSION_DENIED)
    with pytest.raises(exceptions.PermissionDenied):
        query_series(METRIC_FILTER)
    query_series(METRIC_FILTER)
    assert [(call.method, call.name) for call in cloud.calls] == [("ListTimeSeries", "projects/shop")] * 2


def test_outage_switch_zeros_reports_zero_and_counts_writes_after_outage(cloud, get_write_counts):
    cloud.behaviour.monitoring_during_outage = "zeros"
    cloud.take_down("us-east4")
    cloud.write(SOURCE, "during")
    cloud.advance(300)
    cloud.bring_back("us-east4")
    cloud.write(SOURCE, "after")
    cloud.advance(300)
    assert get_write_counts("us-east4") == [(10, 1), (5, 0)]


def test_outage_switch_error_fails_only_queries_that_match_the_location(cloud, get_write_counts):
    cloud.behaviour.monitoring_during_outage = "error"
    cloud.take_down("us-east4")
    cloud.advance(300)
    with pytest.raises(exceptions.ServiceUnavailable):
        get_write_counts("us-east4")
    assert get_write_counts("us-central1") == [(5, 0)]
    cloud.bring_back("us-east4")
    cloud.advance(600)
    assert get_write_counts("us-east4") == [(15, 0)]


def test_monitoring_series_switch_returns_no_series(cloud, query_series):
    cloud.advance(300)
    assert list(query_series(METRIC_FILTER))
    cloud.behaviour.monitoring_series = False
    assert not list(query_series(METRIC_FILTER))


def test_full_name_labels_rename_location_and_hold_resource_name(cloud, query_series):
    cloud.behaviour.monitoring_labels = "full_name"
    cloud.advance(300)
    first_series, *_ = query_series(METRIC_FILTER)
    assert first_series.resource.labels == {"resource_container": "shop", "region": "us-east4", "volume": SOURCE}


def test_injected_fault_fails_one_query(cloud, get_write_counts):
    cloud.advance(300)
    cloud.inject("ListTimeSeries", "reject", code=code_pb2.RESOURCE_EXHAUSTED)
    with pytest.raises(exceptions.ResourceExhausted):
        get_write_counts("us-east4")
    assert get_write_counts("us-east4") == [(5, 0)]
