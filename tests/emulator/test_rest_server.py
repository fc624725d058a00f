"""The REST server and the control API."""

import shutil
import subprocess
import time

import pytest

from replication.emulator.cloud import Cloud
from replication.emulator.control import CONTROL_METHODS
from tests.emulator.helpers import (
    DESTINATION,
    SOURCE,
    WILDCARD_PARENT,
    get_replication_name,
    send_http_request,
    wait_until,
)
from tests.support.gcloud import build_gcloud_environment


@pytest.fixture
def call_rest(emulator_server, cloud):
    return lambda *request, **options: send_http_request(emulator_server.rest_address, *request, **options)


@pytest.fixture
def call_control(call_rest):
    def send_request(name, /, **arguments):
        status, body = call_rest("POST", f"/emulator/{name}", arguments)
        assert status == 200, body
        return body["result"]

    return send_request


def test_rest_listing_is_paginated_in_google_json_format(call_rest):
    _, first_page = call_rest("GET", f"/v1/{WILDCARD_PARENT}/volumes?pageSize=1")
    _, second_page = call_rest("GET", f"/v1/{WILDCARD_PARENT}/volumes?pageToken={first_page['nextPageToken']}")
    assert [volume["name"] for volume in first_page["volumes"] + second_page["volumes"]] == [DESTINATION, SOURCE]
    assert first_page["volumes"][0]["capacityGib"] == "1024"
    assert first_page["volumes"][0]["state"] == "READY"
    assert call_rest("GET", f"/v1/{SOURCE}?%24alt=json%3Benum-encoding%3Dint")[1]["state"] == 1


def test_stop_over_rest_is_visible_over_grpc(cloud, call_rest, sdk):
    cloud.begin_transfer(SOURCE, 60)
    _, started_operation = call_rest("POST", f"/v1/{get_replication_name(DESTINATION)}:stop", {"force": True})
    _, finished_operation = call_rest("GET", f"/v1/{started_operation['name']}")
    assert finished_operation["response"]["@type"] == "type.googleapis.com/google.cloud.netapp.v1.Replication"
    assert finished_operation["done"] is True
    assert sdk.get_mirror_state(SOURCE) == "STOPPED"


def test_rest_error_has_google_json_format(cloud, call_rest):
    cloud.disable_api("shop")
    status, body = call_rest("GET", f"/v1/{SOURCE}")
    assert status == 403
    assert body["error"]["code"] == 403
    assert body["error"]["status"] == "PERMISSION_DENIED"
    assert body["error"]["details"][0]["reason"] == "SERVICE_DISABLED"


@pytest.mark.slow
def test_hanging_rest_call_has_no_effect_after_client_disconnects(cloud, call_rest):
    cloud.take_down("us-central1", "hang")
    with pytest.raises(TimeoutError):
        call_rest("POST", f"/v1/{get_replication_name(DESTINATION)}:stop", timeout=0.1)
    wait_until(lambda: cloud.calls, "the stop to arrive")
    time.sleep(0.6)
    cloud.bring_back("us-central1")
    assert call_rest("GET", f"/v1/{get_replication_name(DESTINATION)}")[1]["mirrorState"] == "MIRRORED"


def test_proxy_metadata_and_unmodelled_requests_get_errors(emulator_server, call_rest):
    assert call_rest("CONNECT", emulator_server.rest_address)[0] == 403
    assert call_rest("GET", f"http://{emulator_server.rest_address}/v1/{SOURCE}")[0] == 403
    assert call_rest("GET", "/computeMetadata/v1/project/project-id")[0] == 404
    assert call_rest("POST", f"/v1/{SOURCE}:revert")[0] == 501


def test_control_api_runs_outage_and_failover(call_control):
    call_control("write", volume=SOURCE, data="x")
    call_control("transfer", volume=SOURCE)
    call_control("take_down", location="us-east4", mode="hang")
    assert call_control("status") == {"locations": ["us-central1", "us-east4"], "down": {"us-east4": "hang"}}
    call_control("outside", verb="stop", volume=DESTINATION)
    call_control("bring_back", location="us-east4")
    call_control("outside", verb="reverse", volume=DESTINATION)
    assert call_control("contents", volume=DESTINATION) == ["x"]
    assert (
        call_control("mirror", volume=SOURCE).items()
        >= {"source": DESTINATION, "destination": SOURCE, "state": "MIRRORED"}.items()
    )


def test_control_api_sets_switches_injects_faults_and_lists_calls(cloud, call_control, call_rest):
    assert call_control("configure", page_size=7, quota_per_minute=None)["page_size"] == 7
    assert cloud.behaviour.quota_per_minute is None
    call_control("inject", method="GetVolume", kind="reject", code=14)
    assert [call_rest("GET", f"/v1/{SOURCE}")[0] for _ in range(2)] == [503, 200]
    assert [call["name"] for call in call_control("calls", method="GetVolume")] == [SOURCE, SOURCE]
    assert call_control("calls", accepted=True) == []


def test_control_api_results_have_keys_of_release_0_1_0(call_control, call_rest):
    call_rest("GET", f"/v1/{SOURCE}")
    (call,) = call_control("calls")
    assert list(call) == ["method", "name", "at", "force", "accepted", "operation"]
    assert list(call_control("mirror", volume=SOURCE)) == [
        "since",
        "source",
        "destination",
        "state",
        "recovery_point",
        "healthy",
        "just_reversed",
        "turned_at",
        "transfers",
        "last_transfer_end",
        "last_transfer_time",
        "total_transfer_time",
    ]


@pytest.mark.parametrize("method", sorted(CONTROL_METHODS))
def test_control_method_with_unknown_argument_is_rejected_as_invalid(call_rest, method):
    status, _ = call_rest("POST", f"/emulator/{method}", {"unknown": 1})
    assert status == 400


def test_control_api_advances_clock(emulator_server, call_control):
    emulator_server.cloud = Cloud()
    call_control("advance", seconds=86400)
    assert (emulator_server.cloud.now() - Cloud().now()).total_seconds() == pytest.approx(86400, abs=5)


@pytest.mark.parametrize(
    ("method", "body", "expected_text"),
    [
        ("explode", {}, "Unknown control method"),
        ("take_down", {}, "location"),
        ("take_down", {"location": "us-east4", "mode": "melt"}, "mode"),
        ("advance", {"seconds": "soon"}, "seconds"),
        ("configure", {"page_size": 5, "latancy": 1}, "latancy"),
        ("write", {"volume": DESTINATION, "data": "x"}, "read-only"),
        ("contents", {"volume": "orders"}, "not found"),
        ("status", b"{", "malformed"),
        ("status", [], "malformed"),
    ],
)
def test_invalid_control_request_names_the_problem_and_changes_nothing(cloud, call_rest, method, body, expected_text):
    status, response_body = call_rest("POST", f"/emulator/{method}", body)
    assert 400 <= status < 500
    assert expected_text in response_body["error"]["message"]
    assert cloud.behaviour.page_size == 100
    assert cloud.status()["down"] == {}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("gcloud"), reason="gcloud is not on PATH")
def test_gcloud_lists_resumes_and_reverses(emulator_server, cloud, tmp_path):
    environment = build_gcloud_environment(emulator_server.rest_address, tmp_path)

    def run_gcloud(*arguments):
        location_flags = ["--project=shop", "--location=us-central1", "--volume=orders"]
        command = ["gcloud", "netapp", "volumes", "replications", *arguments, *location_flags]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr
        return result.stdout.split()

    assert run_gcloud("list", "--format=value(role,mirrorState)") == ["DESTINATION", "MIRRORED"]
    cloud.outside("stop", DESTINATION)  # the runbook's test has gcloud stop it
    cloud.write(DESTINATION, "test write")
    run_gcloud("resume", "orders-replication")
    assert cloud.mirror(SOURCE).state == "MIRRORED"
    assert cloud.contents(DESTINATION) == []
    cloud.outside("stop", DESTINATION)
    run_gcloud("reverse", "orders-replication")
    assert cloud.mirror(SOURCE).source == DESTINATION
    assert cloud.mirror(SOURCE).state == "MIRRORED"
