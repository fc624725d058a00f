"""Creating, updating and deleting over REST. tests/terraform/ makes the same calls with the real provider."""

import pytest

from tests.emulator.helpers import DESTINATION, SOURCE, get_replication_name, send_http_request

VOLUME_COLLECTION = SOURCE.rpartition("/")[0]
EXPORT_POLICY = {"rules": [{"allowedClients": "10.4.0.0/16"}]}
POOL = "projects/shop/locations/us-west2/storagePools/main"
REPLICATION_BODY = {"replicationSchedule": "HOURLY", "destinationVolumeParameters": {"storagePool": POOL}}


@pytest.fixture
def call_rest(emulator_server, cloud):
    return lambda http_method, name, *body: send_http_request(
        emulator_server.rest_address, http_method, f"/v1/{name}", *body
    )


def test_create_replication_creates_destination_and_copies_source(cloud, call_rest):
    call_rest("POST", f"{VOLUME_COLLECTION}?volumeId=logs", {"capacityGib": "200", "protocols": ["SMB"]})
    source = SOURCE.replace("orders", "logs")
    destination = "projects/shop/locations/us-west2/volumes/logs"
    cloud.write(source, "line")
    call_rest("POST", f"{source}/replications?replicationId=dr", REPLICATION_BODY)
    assert call_rest("GET", f"{destination}/replications/dr")[1]["mirrorState"] == "MIRRORED"
    assert cloud.contents(destination) == ["line"]
    assert call_rest("GET", destination)[1]["protocols"] == ["SMB"]


def test_settings_sync_both_ways_while_mirrored_and_from_source_on_resume(cloud, call_rest):
    call_rest("PATCH", f"{DESTINATION}?updateMask=capacityGib,labels", {"capacityGib": "2048", "labels": {"end": "b"}})
    assert call_rest("GET", SOURCE)[1]["capacityGib"] == "2048"
    assert call_rest("GET", SOURCE)[1].get("labels") is None
    cloud.outside("stop", DESTINATION)
    call_rest("PATCH", f"{DESTINATION}?updateMask=capacityGib", {"capacityGib": "4096"})
    assert call_rest("GET", SOURCE)[1]["capacityGib"] == "2048"
    cloud.outside("resume", DESTINATION)
    assert call_rest("GET", DESTINATION)[1]["capacityGib"] == "2048"
    assert call_rest("GET", DESTINATION)[1]["labels"] == {"end": "b"}


@pytest.mark.parametrize(
    ("field", "value", "is_synced"),
    [
        ("exportPolicy", EXPORT_POLICY, True),
        ("snapshotDirectory", True, True),
        ("description", "Orders", False),
        ("restrictedActions", ["DELETE"], False),
        ("throughputMibps", 64, False),
        ("backupConfig", {"scheduledBackupEnabled": True}, False),
        ("tieringPolicy", {"coolingThresholdDays": 7}, False),
    ],
)
def test_update_of_mirrored_volume_syncs_only_documented_settings(call_rest, field, value, is_synced):
    call_rest("PATCH", f"{SOURCE}?updateMask={field}", {field: value})
    assert call_rest("GET", SOURCE)[1][field] == value
    assert call_rest("GET", DESTINATION)[1].get(field) == (value if is_synced else None)


def test_export_policy_is_never_copied_across_projects(cloud, call_rest):
    source = SOURCE.replace("orders", "logs")
    destination = "projects/dr/locations/us-west2/volumes/logs"
    cloud.allow("dr")
    call_rest("POST", f"{VOLUME_COLLECTION}?volumeId=logs", {"capacityGib": "200", "exportPolicy": EXPORT_POLICY})
    parameters = {"storagePool": POOL.replace("shop", "dr"), "description": "Copy"}
    call_rest(
        "POST",
        f"{source}/replications?replicationId=dr",
        REPLICATION_BODY | {"destinationVolumeParameters": parameters},
    )
    created = call_rest("GET", destination)[1]
    assert created["capacityGib"] == "200"
    assert created["description"] == "Copy"
    assert created.get("exportPolicy") is None

    destination_policy = {"rules": [{"allowedClients": "10.9.0.0/16"}]}
    call_rest("PATCH", f"{destination}?updateMask=exportPolicy", {"exportPolicy": destination_policy})
    cloud.outside("stop", destination)
    cloud.outside("resume", destination)
    assert [call_rest("GET", volume)[1]["exportPolicy"] for volume in (source, destination)] == [
        EXPORT_POLICY,
        destination_policy,
    ]


def test_resume_from_ontap_keeps_destination_export_policy(cloud, call_rest):
    volume = SOURCE.replace("orders", "cad")
    cloud.add_hybrid_replication(volume)
    cloud.outside("stop", volume)
    call_rest(
        "PATCH", f"{volume}?updateMask=exportPolicy,capacityGib", {"exportPolicy": EXPORT_POLICY, "capacityGib": "5"}
    )
    cloud.outside("resume", volume)
    resumed = call_rest("GET", volume)[1]
    assert resumed["exportPolicy"] == EXPORT_POLICY
    assert resumed["capacityGib"] == "1024"


def test_update_changes_only_fields_in_mask(call_rest):
    call_rest(
        "PATCH",
        f"{get_replication_name(SOURCE)}?updateMask=description",
        {"description": "DR", "replicationSchedule": "DAILY"},
    )
    replication = call_rest("GET", get_replication_name(DESTINATION))[1]
    assert replication["description"] == "DR"
    assert replication["replicationSchedule"] == "EVERY_10_MINUTES"


def test_delete_requires_stopped_replication_or_unreplicated_volume(cloud, call_rest):
    assert [call_rest("DELETE", name)[0] for name in (get_replication_name(SOURCE), DESTINATION)] == [400, 400]
    cloud.outside("stop", DESTINATION)
    statuses = [call_rest("DELETE", name)[0] for name in (get_replication_name(SOURCE), DESTINATION, DESTINATION)]
    assert statuses == [200, 200, 404]


@pytest.mark.parametrize(
    ("http_method", "name", "body"),
    [
        ("PATCH", SOURCE, {"capacityGib": "1"}),
        ("PATCH", f"{SOURCE}?updateMask=capacityGib", {"capacityGib": "large"}),
        ("PATCH", f"{SOURCE}?updateMask=colour", {}),
        ("PATCH", f"{get_replication_name(SOURCE)}?updateMask=replicationSchedule", {"replicationSchedule": "WEEKLY"}),
        ("PATCH", f"{get_replication_name(SOURCE)}?updateMask=destinationVolumeParameters", REPLICATION_BODY),
        ("POST", f"{SOURCE}/replications?replicationId=second", REPLICATION_BODY),
        ("POST", f"{VOLUME_COLLECTION}?volumeId=Not/Valid", {}),
    ],
)
def test_invalid_mutation_is_rejected_and_changes_nothing(call_rest, http_method, name, body):
    original_resources = call_rest("GET", SOURCE), call_rest("GET", get_replication_name(SOURCE))
    assert call_rest(http_method, name, body)[0] == 400
    assert (call_rest("GET", SOURCE), call_rest("GET", get_replication_name(SOURCE))) == original_resources
