"""Overridden fields, storage pools, denial reasons, and the `case.json` loader."""

import json
from typing import get_args

import msgspec
import pytest
from google.api_core import exceptions

from replication.emulator.faults import DenialReason
from replication.emulator.names import compute_project_number
from tests.emulator.helpers import (
    DESTINATION,
    NO_RETRY,
    SOURCE,
    WILDCARD_PARENT,
    FrozenClockCloud,
    get_replication_name,
    send_http_request,
)
from tests.support.cases import load_case

POOL = "projects/shop/locations/us-east4/storagePools/ontap"


@pytest.fixture
def get_json(emulator_server, cloud):
    return lambda name: send_http_request(emulator_server.rest_address, "GET", f"/v1/{name}")[1]


@pytest.fixture
def call_control(emulator_server, cloud):
    return lambda method, **arguments: send_http_request(
        emulator_server.rest_address, "POST", f"/emulator/{method}", arguments
    )[0]


@pytest.fixture
def serve_case(emulator_server, cloud, tmp_path):
    def load_and_serve(**case):
        path = tmp_path / "case.json"
        path.write_text(json.dumps(case))
        emulator_server.cloud = load_case(path, FrozenClockCloud())
        return emulator_server.cloud

    return load_and_serve


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("state", "DISABLED"),
        ("exportPolicy", {"rules": [{"allowedClients": "10.4.0.0/16"}]}),
        ("network", "projects/1/global/networks/dr"),
        ("shareName", "copy"),
        ("protocols", ["ISCSI"]),
        ("blockDevices", [{"name": "lun0", "osType": "LINUX"}]),
        ("mountOptions", None),
    ],
)
def test_volume_override_affects_one_volume_until_cleared(cloud, get_json, call_control, field, value):
    original_source = get_json(SOURCE)
    original_destination = get_json(DESTINATION)
    assert call_control("override", name=SOURCE, **{field: value}) == 200
    cloud.outside("stop", DESTINATION)
    cloud.outside("resume", DESTINATION)
    assert get_json(SOURCE).get(field) == value
    assert get_json(DESTINATION) == original_destination
    assert call_control("clear_overrides", name=SOURCE) == 200
    assert get_json(SOURCE) == original_source


def test_replication_overrides_accumulate_and_merge_under_both_volumes(cloud, get_json):
    cloud.override(get_replication_name(SOURCE), state="ERROR", transferStats={"lastTransferError": "No route."})
    cloud.override(get_replication_name(DESTINATION), state="DELETING", healthy=None)
    for volume in (SOURCE, DESTINATION):
        replication = get_json(get_replication_name(volume))
        statistics = replication["transferStats"]
        assert replication["state"] == "DELETING"
        assert ("healthy" in replication) is False
        assert statistics["lastTransferError"] == "No route."
        assert statistics["lagDuration"] == "30s"
    cloud.clear_overrides(get_replication_name(SOURCE))
    assert get_json(get_replication_name(DESTINATION))["state"] == "READY"


@pytest.mark.parametrize(
    ("arguments", "expected_status"),
    [
        ({"name": SOURCE, "colour": "red"}, 400),
        ({"name": get_replication_name(SOURCE), "state": "DISABLED"}, 400),
        ({"name": f"{SOURCE}-missing", "state": "ERROR"}, 404),
        ({"name": 1}, 400),
        ({"state": "ERROR"}, 400),
    ],
)
def test_invalid_override_is_refused_and_changes_nothing(get_json, call_control, arguments, expected_status):
    assert call_control("override", **arguments) == expected_status
    assert get_json(SOURCE)["state"] == "READY"
    assert get_json(get_replication_name(SOURCE))["state"] == "READY"


def test_ontap_mode_pool_is_listed_in_its_project_only(cloud, sdk, call_control):
    assert call_control("add_storage_pool", name=POOL, mode="ONTAP") == 200
    cloud.add_storage_pool(POOL.replace("shop", "other"))
    (pool,) = sdk.client.list_storage_pools(parent=WILDCARD_PARENT, **NO_RETRY)
    assert pool.name == POOL
    assert pool.mode.name == "ONTAP"
    assert sdk.client.get_storage_pool(name=POOL, **NO_RETRY) == pool
    with pytest.raises(exceptions.NotFound):
        sdk.client.get_storage_pool(name=f"{POOL}-2", **NO_RETRY)


@pytest.mark.parametrize("reason", get_args(DenialReason))
def test_deny_sends_reason_in_error_info(sdk, call_control, reason):
    assert call_control("deny", project="shop", reason=reason) == 200
    with pytest.raises(exceptions.PermissionDenied) as raised:
        sdk.get_replication(SOURCE)
    expected_consumer = f"projects/{compute_project_number('shop')}" if reason == "SERVICE_DISABLED" else None
    assert raised.value.reason == reason
    assert raised.value.metadata.get("consumer") == expected_consumer


def test_case_builds_pairs_with_overrides_and_unreplicated_volumes(serve_case, get_json, sdk):
    pair = {
        "source": SOURCE,
        "destination": DESTINATION,
        "options": {"schedule": "DAILY", "lag": 7200},
        "source_volume": {"shareName": "live"},
        "destination_volume": {"state": "DISABLED"},
        "replication": {"state": "ERROR"},
    }
    cloud = serve_case(projects=["shop", "empty"], pairs=[pair], lone_volumes=[f"{SOURCE}-2"], expected="a problem")
    replication = sdk.get_replication(DESTINATION)
    assert replication.state.name == "ERROR"
    assert replication.replication_schedule.name == "DAILY"
    assert sdk.get_lag_seconds(DESTINATION) == 7200
    assert get_json(SOURCE)["shareName"] == "live"
    assert get_json(DESTINATION)["state"] == "DISABLED"
    assert get_json(f"{SOURCE}-2")["state"] == "READY"
    assert cloud.projects == ["shop", "empty"]


def test_case_with_ontap_source_stays_lagging_and_has_no_source_volume(serve_case, get_json, sdk):
    options = {"lag": 777600, "hybrid_replication_type": "MIGRATION"}
    cloud = serve_case(
        pairs=[
            {
                "source": SOURCE,
                "destination": DESTINATION,
                "source_is_ontap": True,
                "healthy": False,
                "options": options,
            }
        ]
    )
    cloud.advance(7200)
    replication = sdk.get_replication(DESTINATION)
    assert replication.hybrid_replication_type.name == "MIGRATION"
    assert replication.healthy is False
    assert sdk.get_lag_seconds(DESTINATION) == 777600
    assert get_json(SOURCE)["error"]["code"] == 404


def test_case_in_short_form_builds_one_pair(serve_case):
    assert serve_case(source=SOURCE, destination=DESTINATION).mirror(SOURCE).destination == DESTINATION


def test_case_with_unknown_pair_key_is_rejected(serve_case):
    with pytest.raises(msgspec.ValidationError, match="helthy"):
        serve_case(pairs=[{"source": SOURCE, "destination": DESTINATION, "helthy": False}])
