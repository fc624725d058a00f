"""Cloud Monitoring's ListTimeSeries, for the metric `volume/operation_count`."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice

from google.cloud import monitoring_v3
from google.protobuf.message import Message

from replication.emulator.errors import ApiError, StatusCode, build_invalid_argument_error
from replication.emulator.messages import build_message
from replication.emulator.names import ResourcePath
from replication.emulator.request import Request
from replication.emulator.state import CloudState
from replication.emulator.volume import EmulatedVolume

METRIC_TYPE = "netapp.googleapis.com/volume/operation_count"
RESOURCE_TYPE = "netapp.googleapis.com/Volume"
OPERATION_TYPES = ("read", "write", "metadata")
MAX_POINTS = 100_000
UNIX_EPOCH = datetime.fromtimestamp(0, UTC)

STRING_REGEX = r'"([^"\\]*)"'
FILTER_TERM_PATTERN = re.compile(
    r"\s*(?P<key>(metric|resource)\.(type|labels\.\w+))\s*=\s*"
    rf"(?P<values>{STRING_REGEX}|one_of\(\s*{STRING_REGEX}(\s*,\s*{STRING_REGEX})*\s*\))"
    r"(\s+AND\s+(?=\S)|\s*\Z)"
)

type Labels = dict[str, str]


def list_time_series(state: CloudState, path: ResourcePath, request: Request) -> Message:
    """Return one page, which is limited in points as well as in series, so a series can continue on the next."""
    end_time = request.end_time
    start_time = request.start_time or end_time
    if start_time is None or end_time is None or start_time > end_time:
        raise build_invalid_argument_error("The interval needs an end time that is not before its start time.")
    first_index, resume_time = _parse_page_token(request) or (0, end_time)
    remaining_point_count = min(request.page_size or MAX_POINTS, MAX_POINTS)
    max_series_count = max(state.behaviour.page_size, 1)
    page: list[dict[str, object]] = []
    next_page_token = ""
    matching_series = enumerate(_iterate_matching_series(state, path, request.filter))
    for index, (volume, operation_type, labels) in islice(matching_series, first_index, None):
        series_end_time = min(resume_time, end_time) if index == first_index else end_time
        points = _iterate_points(state, volume, operation_type, start_time, series_end_time)
        if len(page) < max_series_count and (page_points := list(islice(points, remaining_point_count))):
            page.append(_build_series(operation_type, labels, page_points))
            remaining_point_count -= len(page_points)
        if next_point := next(points, None):
            next_point_time, _ = next_point
            next_page_token = f"{index}:{(next_point_time - UNIX_EPOCH) // timedelta(microseconds=1)}"
            break
    return build_message(monitoring_v3.ListTimeSeriesResponse.pb(), time_series=page, next_page_token=next_page_token)


def _parse_page_token(request: Request) -> tuple[int, datetime] | None:
    """Return the index of the series and the time of the point at which the page starts, or None for the first page."""
    match = re.fullmatch(r"(\d{1,9}):(\d{1,17})", request.page_token)
    if (request.page_token and not match) or request.page_size < 0:
        raise build_invalid_argument_error("The page token or the page size is invalid")
    if not match:
        return None
    return int(match[1]), UNIX_EPOCH + timedelta(microseconds=int(match[2]))


def _parse_filter(filter_text: str) -> list[tuple[str, set[str]]]:
    """Return each term of the conjunction `filter_text`, as its key and the values that satisfy it."""
    terms = []
    position = 0
    while position < len(filter_text):
        if not (term := FILTER_TERM_PATTERN.match(filter_text, position)):
            raise build_invalid_argument_error(f"Could not parse the filter from: {filter_text[position:]}")
        terms.append((term["key"], set(re.findall(STRING_REGEX, term["values"]))))
        position = term.end()
    metrics = {value for key, values in terms if key == "metric.type" for value in values}
    if len(metrics) != 1:
        raise build_invalid_argument_error("The filter must name exactly one metric.type.")
    if METRIC_TYPE not in metrics:
        raise ApiError(StatusCode.NOT_FOUND, f"Cannot find a metric of type '{metrics.pop()}'.")
    return terms


def _iterate_matching_series(
    state: CloudState, path: ResourcePath, filter_text: str
) -> Iterator[tuple[EmulatedVolume, str, Labels]]:
    terms = _parse_filter(filter_text)
    if not state.behaviour.monitoring_series:
        return
    for location, volumes in state.volumes_by_project[path.project].items():
        for volume in volumes:
            labels = _get_resource_labels(state, volume)
            attributes = {f"resource.labels.{key}": value for key, value in labels.items()}
            for operation_type in OPERATION_TYPES:
                attributes |= {
                    "metric.type": METRIC_TYPE,
                    "resource.type": RESOURCE_TYPE,
                    "metric.labels.type": operation_type,
                }
                if all(attributes.get(key) in values for key, values in terms):
                    _require_series_available(state, location)
                    yield volume, operation_type, labels


def _require_series_available(state: CloudState, location: str) -> None:
    if state.behaviour.monitoring_during_outage == "error" and state.fault_injector.get_outage(location):
        raise ApiError(StatusCode.UNAVAILABLE, f"Time series of {location} are currently unavailable.")


def _get_resource_labels(state: CloudState, volume: EmulatedVolume) -> Labels:
    path = volume.path
    labels_by_scheme = {
        "name": {"location": path.location, "name": path.resource_id},
        "other": {"location": path.location, "volume_name": path.resource_id},
        "full_name": {"region": path.location, "volume": volume.name},
    }
    return {"resource_container": path.project} | labels_by_scheme[state.behaviour.monitoring_labels]


def _iterate_points(
    state: CloudState, volume: EmulatedVolume, operation_type: str, start: datetime, end: datetime
) -> Iterator[tuple[datetime, int]]:
    """Yield the time and value of each point in (`start`, `end`], newest first."""
    period = timedelta(seconds=max(state.behaviour.monitoring_period, 0.001))
    latest_visible_time = min(end, state.now - timedelta(seconds=state.behaviour.monitoring_delay))
    outages = state.fault_injector.get_outage_intervals(volume.path.location, state.now)
    event_times = volume.write_times if operation_type == "write" else []
    if state.behaviour.monitoring_during_outage == "zeros":
        event_times = [event_time for event_time in event_times if not _is_during_outage(state, volume, event_time)]
        outages = []
    point_time = latest_visible_time - (latest_visible_time - UNIX_EPOCH) % period
    while point_time > max(start, volume.settings.created_at):
        if not any(
            outage_start < point_time and point_time - period < outage_end for outage_start, outage_end in outages
        ):
            yield point_time, bisect_right(event_times, point_time) - bisect_right(event_times, point_time - period)
        point_time -= period


def _is_during_outage(state: CloudState, volume: EmulatedVolume, timestamp: datetime) -> bool:
    outages = state.fault_injector.get_outage_intervals(volume.path.location, datetime.max.replace(tzinfo=UTC))
    return any(start <= timestamp < end for start, end in outages)


def _build_series(operation_type: str, labels: Labels, points: list[tuple[datetime, int]]) -> dict[str, object]:
    return {
        "metric": {"type": METRIC_TYPE, "labels": {"type": operation_type}},
        "resource": {"type": RESOURCE_TYPE, "labels": labels},
        "metric_kind": "GAUGE",
        "value_type": "INT64",
        "points": [
            {"interval": {"start_time": point_time, "end_time": point_time}, "value": {"int64_value": count}}
            for point_time, count in points
        ],
    }
