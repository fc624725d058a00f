"""The demo panel's operations."""

import pytest

from replication.emulator.cloud import Cloud
from tests.support.harness import DESTINATION, SOURCE


@pytest.fixture
def client(harness, settings, emulator_server):
    settings.DEMO = emulator_server.rest_address
    # The control API returns these names as JSON, so they must be plain strings.
    emulator_server.cloud = harness.cloud = Cloud()
    harness.cloud.add_pair(str(SOURCE), str(DESTINATION))
    return harness.create_client("viewer")


def get_outage_mode(client):
    return client.get("/demo/").context["outage_modes"][SOURCE.location]


@pytest.mark.parametrize("mode", ["fail", "hang"])
def test_outage_starts_and_ends(client, mode):
    client.post("/demo/outages/start/", {"location": SOURCE.location, "mode": mode})
    assert get_outage_mode(client) == mode
    client.post("/demo/outages/end/", {"location": SOURCE.location})
    assert get_outage_mode(client) is None


def test_stopped_destination_accepts_a_client_write(client, harness):
    client.post("/demo/operations/", {"volume": DESTINATION, "verb": "stop"})
    client.post("/demo/writes/", {"volume": DESTINATION, "side": "destination"})
    assert harness.cloud.contents(DESTINATION) == ["from the demo panel"]


@pytest.mark.parametrize("side", ["destination", "invalid"])
def test_rejected_write_shows_an_error_on_the_panel(client, harness, side):
    response = client.post("/demo/writes/", {"volume": DESTINATION, "side": side})
    assert response.context["error"]
    assert harness.cloud.contents(DESTINATION) == []


def test_operation_does_not_exist_outside_the_demo(client, settings):
    settings.DEMO = ""
    assert client.post("/demo/operations/", {"volume": DESTINATION, "verb": "stop"}).status_code == 404
