import pytest

from replication.emulator.cloud import Cloud
from replication.emulator.server import Server
from tests.emulator.helpers import DESTINATION, SOURCE, FrozenClockCloud, SdkHarness


@pytest.fixture(scope="module")
def emulator_server():
    with Server(Cloud()) as server:
        yield server


@pytest.fixture
def cloud(emulator_server):
    emulator_server.cloud = FrozenClockCloud()
    emulator_server.cloud.add_pair(SOURCE, DESTINATION)
    return emulator_server.cloud


@pytest.fixture
def sdk(emulator_server, cloud):
    sdk = SdkHarness(emulator_server.grpc_address)
    with sdk.channel:
        yield sdk
