"""Listing, paging, permissions, quota, and the switches that change responses."""

from datetime import timedelta

import pytest
from google.api_core import exceptions
from google.rpc import code_pb2

from tests.emulator.helpers import DESTINATION, NO_RETRY, SOURCE, START_TIME, WILDCARD_PARENT, get_replication_name

ZONAL_VOLUME = "projects/shop/locations/us-central1-a/volumes/cache"


def test_replication_is_listed_under_both_volumes_with_role_of_each(sdk):
    endpoints = [sdk.get_replication(SOURCE), sdk.get_replication(DESTINATION)]
    assert [endpoint.role.name for endpoint in endpoints] == ["SOURCE", "DESTINATION"]
    assert {(endpoint.source_volume, endpoint.destination_volume) for endpoint in endpoints} == {(SOURCE, DESTINATION)}
    assert sdk.client.get_replication(name=endpoints[1].name) == endpoints[1]


def test_volume_reports_its_settings_and_labels_do_not_sync(cloud, sdk):
    cloud.add_pair(SOURCE + "-2", DESTINATION + "-2", labels={"app": "erp"}, capacity_gib=2048, protocols=["NFSV4"])
    source, destination = (sdk.client.get_volume(name=name + "-2") for name in (SOURCE, DESTINATION))
    assert dict(source.labels) == {"app": "erp"}
    assert dict(destination.labels) == {}
    assert destination.capacity_gib == 2048
    assert destination.has_replication is True
    assert source.mount_options[0].export_full.endswith(":/orders-2")
    assert source.mount_options[0].ip_address != destination.mount_options[0].ip_address


def test_pages_respect_page_size_and_contain_every_volume_once(cloud, sdk):
    names = {SOURCE, DESTINATION} | {f"{volume}-{number}" for volume in (SOURCE, DESTINATION) for number in range(4)}
    for name in names - {SOURCE, DESTINATION}:
        cloud.add_volume(name)
    cloud.behaviour.page_size = 3
    pages = list(sdk.client.list_volumes({"parent": WILDCARD_PARENT, "page_size": 1000}).pages)
    assert [len(page.volumes) for page in pages] == [3, 3, 3, 1]
    assert {volume.name for page in pages for volume in page.volumes} == names


@pytest.mark.parametrize(("switch_value", "prefix"), [("id", ""), ("name", "projects/shop/locations/")])
def test_unreachable_location_is_reported_on_one_page_only(cloud, sdk, switch_value, prefix):
    cloud.add_volume(SOURCE + "-2")
    cloud.behaviour.page_size = 1
    cloud.behaviour.unreachable_format = switch_value
    cloud.take_down("us-central1")
    pages = sdk.client.list_volumes(parent=WILDCARD_PARENT).pages
    assert [list(page.unreachable) for page in pages] == [[prefix + "us-central1"], []]


def test_region_listing_excludes_zones_but_region_outage_includes_them(cloud, sdk):
    cloud.add_volume(ZONAL_VOLUME)
    assert [resource.name for resource in sdk.client.list_volumes(parent=DESTINATION.partition("/volumes")[0])] == [
        DESTINATION
    ]
    cloud.take_down("us-central1")
    assert sdk.client.list_volumes(parent=WILDCARD_PARENT).unreachable == ["us-central1", "us-central1-a"]


@pytest.mark.parametrize("lists_zones", [False, True])
def test_locations_include_zones_only_with_switch(cloud, sdk, lists_zones):
    cloud.add_volume(ZONAL_VOLUME)
    cloud.behaviour.lists_zones = lists_zones
    location_ids = {
        resource.location_id for resource in sdk.client.list_locations({"name": "projects/shop"}, **NO_RETRY).locations
    }
    assert "us-east4" in location_ids
    assert ("us-central1-a" in location_ids) == lists_zones
    assert sdk.client.get_location({"name": "projects/shop/locations/us-east4"}).location_id == "us-east4"


@pytest.mark.parametrize(
    ("method", "fields", "expected_error"),
    [
        ("get_volume", {"name": SOURCE + "-2"}, exceptions.NotFound),
        ("get_volume", {"name": "orders"}, exceptions.InvalidArgument),
        ("get_replication", {"name": SOURCE + "/replications/other"}, exceptions.NotFound),
        ("list_replications", {"parent": WILDCARD_PARENT + "/volumes/-"}, exceptions.InvalidArgument),
        ("list_volumes", {"parent": WILDCARD_PARENT, "page_token": "junk"}, exceptions.InvalidArgument),
        ("list_volumes", {"parent": "projects/other/locations/-"}, exceptions.PermissionDenied),
        ("delete_volume", {"name": SOURCE}, exceptions.MethodNotImplemented),
    ],
)
def test_invalid_request_returns_matching_status(sdk, method, fields, expected_error):
    with pytest.raises(expected_error):
        getattr(sdk.client, method)(fields, **NO_RETRY)


@pytest.mark.parametrize(
    ("cloud_method", "expected_reason"),
    [("deny", "IAM_PERMISSION_DENIED"), ("disable_api", "SERVICE_DISABLED")],
)
def test_denied_project_reports_reason_until_allowed(cloud, sdk, cloud_method, expected_reason):
    getattr(cloud, cloud_method)("shop")
    with pytest.raises(exceptions.PermissionDenied) as raised:
        sdk.get_replication(SOURCE)
    assert raised.value.reason == expected_reason
    cloud.allow("shop")
    assert sdk.get_mirror_state(SOURCE) == "MIRRORED"


def test_quota_is_per_project_and_resets_after_one_minute(cloud, sdk):
    cloud.behaviour.quota_per_minute = 2
    cloud.allow("other")
    sdk.get_replication(SOURCE)
    sdk.get_replication(DESTINATION)
    with pytest.raises(exceptions.ResourceExhausted):
        sdk.start_operation("stop", DESTINATION)
    assert list(sdk.client.list_volumes(parent="projects/other/locations/-")) == []
    cloud.advance(60)
    assert sdk.get_mirror_state(SOURCE) == "MIRRORED"


def test_stale_statistics_give_an_earlier_actual_recovery_point(cloud, sdk):
    cloud.behaviour.stale_seconds = 300
    cloud.advance(3 * 86400)
    statistics = sdk.get_replication(DESTINATION).transfer_stats
    assert statistics.update_time == cloud.now() - timedelta(minutes=5)
    assert statistics.update_time - statistics.lag_duration == cloud.now() - timedelta(minutes=11)
    assert cloud.mirror(DESTINATION).recovery_point == cloud.now() - timedelta(minutes=1)


def test_stale_state_shows_stop_at_destination_before_source(cloud, sdk):
    cloud.behaviour.stale_seconds = 100
    cloud.behaviour.source_stale_seconds = 50
    assert sdk.run_operation("stop", DESTINATION) == code_pb2.OK
    observed_states = []
    for seconds in (99, 1, 50):
        cloud.advance(seconds)
        observed_states.append((sdk.get_mirror_state(SOURCE), sdk.get_mirror_state(DESTINATION)))
    assert observed_states == [("MIRRORED", "MIRRORED"), ("MIRRORED", "STOPPED"), ("STOPPED", "STOPPED")]


@pytest.mark.parametrize(
    ("stale_roles", "expected_role", "expected_source"), [(False, "SOURCE", DESTINATION), (True, "DESTINATION", SOURCE)]
)
def test_roles_are_stale_only_with_switch(cloud, sdk, stale_roles, expected_role, expected_source):
    cloud.behaviour.stale_seconds = 300
    cloud.behaviour.stale_roles = stale_roles
    cloud.outside("stop", DESTINATION)
    cloud.outside("reverse", DESTINATION)
    assert sdk.get_replication(DESTINATION).role.name == expected_role
    assert sdk.get_replication(DESTINATION).source_volume == expected_source


@pytest.fixture(params=["while_stopped", "after_reverse"])
def phase(request, cloud):
    cloud.behaviour.transfer_seconds = 200
    cloud.outside("stop", DESTINATION)
    if request.param == "after_reverse":
        cloud.outside("reverse", DESTINATION)
    cloud.advance(100)
    return request.param


@pytest.mark.parametrize(
    ("switch_value", "expected_lag_seconds"), [("growing", 130), ("frozen", 30), ("zero", 0), ("absent", None)]
)
def test_lag_while_stopped_or_just_reversed_depends_on_switch(cloud, sdk, phase, switch_value, expected_lag_seconds):
    setattr(cloud.behaviour, f"lag_{phase}", switch_value)
    assert sdk.get_lag_seconds(DESTINATION) == expected_lag_seconds
    assert cloud.mirror(DESTINATION).recovery_point == START_TIME - timedelta(seconds=30)


@pytest.mark.parametrize(
    ("switch_value", "expected_healthy"), [("frozen", True), ("healthy", True), ("unhealthy", False), ("absent", None)]
)
def test_health_while_stopped_or_just_reversed_depends_on_switch(cloud, sdk, phase, switch_value, expected_healthy):
    setattr(cloud.behaviour, f"healthy_{phase}", switch_value)
    replication = sdk.get_replication(DESTINATION)
    assert (replication.healthy if "healthy" in replication else None) == expected_healthy


def test_project_numbers_appear_in_volume_references_but_not_in_names(cloud, sdk):
    cloud.behaviour.project_numbers = True
    replication = sdk.get_replication(SOURCE)
    assert replication.name == get_replication_name(SOURCE)
    assert replication.destination_volume.split("/")[1].isdigit()
    assert sdk.client.get_volume(name=replication.destination_volume).name == DESTINATION


def test_distinct_replication_ids_persist_after_reverse(cloud, sdk):
    cloud.behaviour.distinct_replication_ids = True
    name = sdk.get_replication(DESTINATION).name
    with pytest.raises(exceptions.NotFound):
        sdk.start_operation("stop", DESTINATION)
    sdk.client.stop_replication({"name": name}).result()
    assert sdk.client.reverse_replication_direction({"name": name}).result().name == name


@pytest.mark.parametrize("state", ["READY", "READ_ONLY"])
def test_mirrored_destination_reports_configured_state_until_stopped(cloud, sdk, state):
    cloud.behaviour.destination_state = state
    assert [sdk.client.get_volume(name=name).state.name for name in (SOURCE, DESTINATION)] == ["READY", state]
    cloud.outside("stop", DESTINATION)
    assert sdk.client.get_volume(name=DESTINATION).state.name == "READY"


def test_hybrid_replication_has_passphrase_and_allows_reverse_while_mirrored(cloud, sdk):
    hybrid_volume = SOURCE + "-cad"
    cloud.add_hybrid_replication(hybrid_volume)
    replication = sdk.get_replication(hybrid_volume)
    assert replication.hybrid_peering_details.passphrase == "emulator-passphrase"
    assert replication.hybrid_replication_type.name == "ONPREM_REPLICATION"
    assert replication.source_volume == ""
    assert sdk.run_operation("reverse", hybrid_volume) == code_pb2.OK
    assert sdk.get_mirror_state(hybrid_volume) == "EXTERNALLY_MANAGED"
