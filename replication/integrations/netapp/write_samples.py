"""Samples of the write activity of volumes, from Cloud Monitoring."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import batched, pairwise
from statistics import median_low

from google.cloud.monitoring_v3 import ListTimeSeriesResponse, TimeSeries

from replication.integrations.netapp.client import NetAppClient
from replication.integrations.netapp.errors import GoogleApiError
from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.series_labels import VolumeMatcher
from replication.integrations.netapp.timing import SAMPLE_INTERVAL
from replication.integrations.netapp.types import ErrorCategory, WriteSample

WRITE_FILTER = 'metric.type = "netapp.googleapis.com/volume/operation_count" AND metric.labels.type = "write"'
# Up to this range, one query fetches the points of every volume in the project.
MAX_UNFILTERED_RANGE = timedelta(hours=1)
# Points carry Google's time, which may be ahead of the local clock.
END_TIME_MARGIN = timedelta(days=7)
MAX_VALUES_PER_FILTER = 100


def fetch_write_samples(
    client: NetAppClient,
    volumes: Sequence[VolumeName],
    since: datetime,
    now: datetime,
    project_ids_by_number: Mapping[str, str],
) -> dict[VolumeName, tuple[WriteSample, ...]]:
    """Return the samples from `since` onwards for `volumes`, which are all in one project.

    A volume is omitted unless exactly one monitored resource matches it: its writes are unknown.
    """
    project = volumes[0].project
    matcher = VolumeMatcher(project, volumes, project_ids_by_number)
    request = {
        "name": f"projects/{project}",
        "interval": {"start_time": since - 2 * SAMPLE_INTERVAL, "end_time": now + END_TIME_MARGIN},
    }
    filters = [WRITE_FILTER]
    if now - since > MAX_UNFILTERED_RANGE:
        headers = _list_series(client, {**request, "filter": WRITE_FILTER, "view": "HEADERS"})
        filters = _build_filters(headers, matcher)

    resources = defaultdict[VolumeName, set[frozenset[tuple[str, str]]]](set)
    points = defaultdict[VolumeName, defaultdict[datetime, bool]](lambda: defaultdict(bool))
    for series_filter in filters:
        for series in _list_series(client, {**request, "filter": series_filter, "view": "FULL"}):
            labels = dict(series.resource.labels)
            if match := matcher.find_volume(labels):
                volume, _ = match
                resources[volume].add(frozenset(labels.items()))
                for end_time, has_writes in _parse_points(series):
                    points[volume][end_time] |= has_writes
    return {
        volume: tuple(_build_samples(volume_points))
        for volume, volume_points in points.items()
        if len(resources[volume]) == 1
    }


def _list_series(client: NetAppClient, request: Mapping[str, object]) -> Iterator[TimeSeries]:
    """Yield raw protobufs. Pages are requested here because the SDK's pager gives each one the full timeout."""
    page_token = ""
    while True:
        with client.connection.acquire_monitoring_client(client.get_call_timeout()) as sdk:
            pager = sdk.list_time_series(
                {**request, "page_token": page_token}, retry=None, timeout=client.get_call_timeout()
            )
        page = ListTimeSeriesResponse.pb(next(pager.pages))
        if page.execution_errors:
            raise GoogleApiError(ErrorCategory.UNREACHABLE, "Cloud Monitoring returned incomplete results.")
        yield from page.time_series
        page_token = page.next_page_token
        if not page_token:
            return


def _build_filters(headers: Iterable[TimeSeries], matcher: VolumeMatcher) -> list[str]:
    """Return filters that select the matching series of `headers`, by the labels that those series really have."""
    values_by_label = defaultdict[str, set[str]](set)
    for series in headers:
        labels = dict(series.resource.labels)
        if match := matcher.find_volume(labels):
            _, key = match
            values_by_label[key].add(labels[key])
    return [
        f"{WRITE_FILTER} AND resource.labels.{key} = one_of({', '.join(map(json.dumps, batch))})"
        for key, values in values_by_label.items()
        for batch in batched(sorted(values), MAX_VALUES_PER_FILTER, strict=False)
    ]


def _parse_points(series: TimeSeries) -> Iterator[tuple[datetime, bool]]:
    """Yield each numeric point's end time and whether it is nonzero. The metric may be a count or a rate."""
    for point in series.points:
        if point.value.WhichOneof("value") in ("int64_value", "double_value"):
            yield point.interval.end_time.ToDatetime(UTC), bool(point.value.int64_value or point.value.double_value)


def _build_samples(has_writes_by_end_time: Mapping[datetime, bool]) -> Iterator[WriteSample]:
    """Yield one sample per point. It covers the time since the previous point, or one period after a gap."""
    previous_end_time = datetime.min.replace(tzinfo=UTC)
    end_times = sorted(has_writes_by_end_time)
    # A shorter period than Google documents must not hide a gap.
    intervals = [later - earlier for earlier, later in pairwise(end_times)]
    period = min(SAMPLE_INTERVAL, median_low(intervals or [SAMPLE_INTERVAL]))
    for end_time in end_times:
        yield WriteSample(max(previous_end_time, end_time - period), end_time, has_writes_by_end_time[end_time])
        previous_end_time = end_time
