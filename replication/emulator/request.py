"""A request in a form that is independent of gRPC and REST, and the pagination of listings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from replication.emulator.errors import ApiError, StatusCode
from replication.emulator.names import WILDCARD_LOCATION, ResourcePath
from replication.emulator.state import CloudState


@dataclass(frozen=True, slots=True)
class Request:
    """`name` is the call's `name` or `parent`."""

    method: str
    name: str
    page_size: int = 0
    page_token: str = ""
    force: bool = False
    return_partial_success: bool = False

    # CreateBackup.
    backup_id: str = ""
    source_volume: str = ""
    description: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)

    # Creating and updating a volume or a replication, which is given in its JSON form.
    resource_id: str = ""
    resource: Mapping[str, object] = field(default_factory=dict)
    update_mask: str = ""

    # TestIamPermissions.
    permissions: Sequence[str] = ()

    # ListTimeSeries.
    filter: str = ""
    start_time: datetime | None = None
    end_time: datetime | None = None


def get_page[T](
    state: CloudState, request: Request, items_by_location: Mapping[str, Sequence[T]]
) -> tuple[list[T], str, list[str]]:
    """Return the items of one page, the next page token, and the unreachable locations that this page skipped."""
    first_location, _, offset = (request.page_token or ":0").partition(":")
    if not offset.isdecimal() or request.page_size < 0:
        raise ApiError(StatusCode.INVALID_ARGUMENT, "The page token or the page size is invalid")
    max_page_size = max(state.behaviour.page_size, 1)
    page_size = min(request.page_size or max_page_size, max_page_size)
    items: list[T] = []
    unreachable_locations: list[str] = []
    for location in sorted(key for key in items_by_location if key >= first_location):
        if state.fault_injector.get_outage(location):
            unreachable_locations.append(location)
            continue
        start_index = int(offset) if location == first_location else 0
        stop_index = start_index + page_size - len(items)
        items += items_by_location[location][start_index:stop_index]
        if stop_index < len(items_by_location[location]):
            return items, f"{location}:{stop_index}", unreachable_locations
    return items, "", unreachable_locations


def get_page_by_location[T](
    state: CloudState, path: ResourcePath, request: Request, items_by_location: Mapping[str, Sequence[T]]
) -> tuple[list[T], str, list[str]]:
    """Like `get_page`, for the location of `path`, which may be the wildcard."""
    # Google cannot know that an unreachable location is empty, so it reports every such location.
    all_locations = {*items_by_location, *state.volumes_by_project[path.project], *state.fault_injector.outages}
    locations = all_locations if path.location == WILDCARD_LOCATION else {path.location}
    items, next_page_token, unreachable_locations = get_page(
        state, request, {key: items_by_location.get(key, ()) for key in locations}
    )
    if state.behaviour.unreachable_format == "name":
        unreachable_locations = [ResourcePath(path.project, location).parent for location in unreachable_locations]
    return items, next_page_token, unreachable_locations
