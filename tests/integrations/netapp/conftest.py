from datetime import UTC, datetime, timedelta

import pytest

from replication.integrations.netapp.calls import MutationRequest
from replication.integrations.netapp.client import NetAppClient
from replication.integrations.netapp.connection import GoogleConnection
from replication.integrations.netapp.observations import fetch_observations
from replication.integrations.netapp.poll_types import PollScope
from replication.integrations.netapp.poller import PollCycle
from replication.integrations.netapp.types import ReadRequest, ReplicationEndpoint
from replication.inventory.domain.reconciliation import create_pair_state
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE, build_single_pair_cloud


class NetAppHarness:
    """The NetApp client with no database, against an emulator in which `SOURCE` is mirrored to `DESTINATION`."""

    def __init__(self, cloud, address):
        self.cloud = cloud
        self.client = NetAppClient(GoogleConnection(address), timeout=30)
        self.replication_name = NetAppClient(GoogleConnection(address), timeout=30).list_endpoints(DESTINATION)[0].name
        self.pair = create_pair_state(
            ReplicationEndpoint(self.replication_name, SOURCE, DESTINATION, "MIRRORED"), datetime.now(UTC)
        )

    def observe_pair(self, *volumes, project_ids_by_number=None, **options):
        request = ReadRequest(volumes, **options)
        return fetch_observations(self.client, [(self.pair, request)], project_ids_by_number or {}, datetime.now(UTC))[
            PAIR_KEY
        ]

    def run_poll_cycle(self):
        """Return the finished `PollCycle` and its batches."""
        scope = PollScope(
            {"shop": 600},
            {"shop": {SOURCE.location: {SOURCE}, DESTINATION.location: {DESTINATION}}},
            [self.pair],
            [],
            {},
        )
        cycle = PollCycle(self.client, scope, datetime.now(UTC))
        return cycle, list(cycle.iterate_batches())

    def send_mutation(self, method, target=None, timeout_seconds=30):
        deadline = datetime.now(UTC) + timedelta(seconds=timeout_seconds)
        return self.client.send_mutation(
            MutationRequest(method, target or self.replication_name, deadline, backup_source=SOURCE)
        )

    def count_calls(self, method):
        return sum(call.method == method for call in self.cloud.calls)


@pytest.fixture
def netapp(emulator_server, clock):
    emulator_server.cloud = build_single_pair_cloud()
    return NetAppHarness(emulator_server.cloud, emulator_server.grpc_address)
