"""The Python interface that the manual of release 0.1.0 shows."""

import pytest

from replication.emulator import ApiError, Behaviour, Cloud, Server
from replication.emulator.api import Request

SOURCE = "projects/shop/locations/us-east4/volumes/orders"
DESTINATION = "projects/shop/locations/us-central1/volumes/orders"
RELEASED_METHODS = """
    status take_down bring_back deny disable_api allow grant outside write contents backups transfer begin_transfer
    mirror delete_pair forget_operations advance now inject clear_faults add_pair add_vault answer
"""


def test_documented_example_runs():
    cloud = Cloud(Behaviour(stale_seconds=300))
    cloud.add_pair(SOURCE, DESTINATION)
    cloud.write(SOURCE, "order 1")
    cloud.advance(600)
    assert cloud.contents(DESTINATION) == ["order 1"]
    with Server(cloud) as server:
        assert server.grpc_address != server.rest_address

    assert cloud.answer(Request("GetVolume", SOURCE)).name == SOURCE
    with pytest.raises(ApiError):
        cloud.answer(Request("GetVolume", f"{SOURCE}-missing"))
    assert [(call.method, call.accepted, call.operation) for call in cloud.calls] == [("GetVolume", False, None)] * 2


def test_cloud_has_every_released_method():
    assert [name for name in RELEASED_METHODS.split() if not callable(getattr(Cloud, name, None))] == []
