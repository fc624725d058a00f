"""Links to Cloud Audit Logs, which name the caller of an operation. The NetApp API does not."""

from datetime import datetime, timedelta
from urllib.parse import quote, urlencode

from replication.integrations.netapp.names import VolumeName
from replication.inventory.domain.pair_state import PairState

# A change is normally observed within a minute, but much later if Mirrordeck or the region was down.
_LOOKBACK_PERIOD = timedelta(days=30)


def build_cloud_logging_urls(pair: PairState, observed_at: datetime) -> list[tuple[str, str]]:
    """Return each project of `pair`, with a Logs Explorer URL for the changes to its volumes until `observed_at`."""
    volumes_by_project: dict[str, list[VolumeName]] = {}
    for volume in filter(None, (pair.source, pair.destination)):
        volumes_by_project.setdefault(volume.project, []).append(volume)
    return [
        (project, _build_query_url(project, volumes, observed_at))
        for project, volumes in sorted(volumes_by_project.items())
    ]


def _build_query_url(project: str, volumes: list[VolumeName], observed_at: datetime) -> str:
    # The names omit `projects/ID`, because a log entry may contain the project's number instead.
    name_filters = (f'protoPayload.resourceName:"/{volume.split("/", 2)[2]}/replications"' for volume in volumes)
    lines = [
        'logName:"activity"',
        'protoPayload.serviceName="netapp.googleapis.com"',
        # In the query language, OR has higher precedence than the implicit AND between lines.
        " OR ".join(name_filters),
        f'timestamp>="{observed_at - _LOOKBACK_PERIOD:%Y-%m-%dT%H:%M:%SZ}"',
        f'timestamp<="{observed_at + timedelta(minutes=1):%Y-%m-%dT%H:%M:%SZ}"',
    ]
    query = quote("\n".join(lines), safe="")
    return f"https://console.cloud.google.com/logs/query;query={query}?{urlencode({'project': project})}"
