"""Constants, a cloud with a frozen clock, and clients for the emulator's two servers."""

import json
import time
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection

import grpc
from google.cloud import netapp_v1
from google.cloud.netapp_v1.services.net_app.transports import NetAppGrpcTransport

from replication.emulator.cloud import Cloud

SOURCE = "projects/shop/locations/us-east4/volumes/orders"
DESTINATION = "projects/shop/locations/us-central1/volumes/orders"
WILDCARD_PARENT = "projects/shop/locations/-"
START_TIME = datetime(2030, 3, 4, 12, 1, tzinfo=UTC)
NO_RETRY = {"retry": None, "timeout": 10}
SDK_METHODS = {
    "stop": "stop_replication",
    "resume": "resume_replication",
    "reverse": "reverse_replication_direction",
    "sync": "sync_replication",
}


class FrozenClockCloud(Cloud):
    current_time = START_TIME

    def now(self):
        return self.current_time

    def advance(self, seconds):
        self.current_time += timedelta(seconds=seconds)


def get_replication_name(volume):
    return f"{volume}/replications/{volume.rpartition('/')[2]}-replication"


def wait_until(predicate, description):
    deadline = time.monotonic() + 20
    while not predicate():
        assert time.monotonic() < deadline, f"Timed out waiting for {description}"
        time.sleep(0.005)


def send_http_request(address, http_method, path, body=None, timeout=10):
    """Return the status and the decoded JSON of the response. `body` is sent as JSON unless it is bytes."""
    connection = HTTPConnection(address, timeout=timeout)
    try:
        connection.request(http_method, path, body if body is None or isinstance(body, bytes) else json.dumps(body))
        response = connection.getresponse()
        return response.status, json.load(response)
    finally:
        connection.close()


class SdkHarness:
    def __init__(self, address):
        self.channel = grpc.insecure_channel(address, options=[("grpc.enable_http_proxy", 0)])
        self.client = netapp_v1.NetAppClient(transport=NetAppGrpcTransport(channel=self.channel))

    def get_replication(self, volume, timeout=10):
        (replication,) = self.client.list_replications(parent=volume, retry=None, timeout=timeout)
        return replication

    def get_mirror_state(self, volume):
        return self.get_replication(volume).mirror_state.name

    def get_lag_seconds(self, volume):
        statistics = self.get_replication(volume).transfer_stats
        return statistics.lag_duration.total_seconds() if "lag_duration" in statistics else None

    def list_snapshot_ids(self, volume):
        return [snapshot.name.rpartition("/")[2] for snapshot in self.client.list_snapshots(parent=volume, **NO_RETRY)]

    def start_operation(self, verb, volume, timeout=10, **fields):
        """Call `verb` on the replication of `volume`, and return the operation's name."""
        sdk_method = getattr(self.client, SDK_METHODS[verb])
        return sdk_method({"name": get_replication_name(volume), **fields}, retry=None, timeout=timeout).operation.name

    def get_operation(self, name):
        return self.client.get_operation({"name": name}, **NO_RETRY)

    def get_operation_metadata(self, name):
        return netapp_v1.OperationMetadata.deserialize(self.get_operation(name).metadata.value)

    def run_operation(self, verb, volume, **fields):
        """Like `start_operation`, but return the status code with which the operation ended."""
        operation = self.get_operation(self.start_operation(verb, volume, **fields))
        assert operation.done
        return operation.error.code
