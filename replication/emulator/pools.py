"""Storage pools. Only those that were added explicitly exist, and they have no effect on volumes."""

from collections import defaultdict

from google.cloud import netapp_v1
from google.protobuf.message import Message

from replication.emulator.errors import build_not_found_error
from replication.emulator.messages import build_message
from replication.emulator.names import ResourcePath
from replication.emulator.request import Request, get_page_by_location
from replication.emulator.state import CloudState


def list_pools(state: CloudState, path: ResourcePath, request: Request) -> Message:
    pools_by_location: defaultdict[str, list[Message]] = defaultdict(list)
    for pool_path, pool in state.pools.items():
        if pool_path.project == path.project:
            pools_by_location[pool_path.location].append(pool)
    page, next_page_token, unreachable = get_page_by_location(state, path, request, pools_by_location)
    response_type = netapp_v1.ListStoragePoolsResponse.pb()
    return build_message(response_type, storage_pools=page, next_page_token=next_page_token, unreachable=unreachable)


def get_pool(state: CloudState, path: ResourcePath, request: Request) -> Message:
    if path not in state.pools:
        raise build_not_found_error(request.name)
    return state.pools[path]
