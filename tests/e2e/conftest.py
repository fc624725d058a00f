import pytest

from tests.support.harness import build_single_pair_cloud
from tests.support.installation import Installation


@pytest.fixture
def cloud(emulator_server):
    emulator_server.cloud = build_single_pair_cloud()
    return emulator_server.cloud


@pytest.fixture
def installation(tmp_path, emulator_server, cloud):
    with Installation(tmp_path, emulator_server.grpc_address) as installation:
        yield installation
