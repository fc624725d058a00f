"""Concurrent API calls with one idempotency key, against a real server."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from replication.emulator.cloud import Cloud
from tests.support.api import build_plan_input
from tests.support.harness import DESTINATION, SOURCE
from tests.support.installation import Installation

CREATE_TOKEN_SCRIPT = """
from datetime import timedelta
from replication.accounts.models import User
from replication.authentication.tokens.domain import TokenScope
from replication.authentication.tokens.services import create_token
from replication.polling.services.scheduler import run_poll
run_poll()
user = User.objects.get(username="operator")
print(create_token(user=user, name="ci", scopes=[TokenScope.REQUEST], lifetime=timedelta(days=1))[1])
"""


@pytest.fixture
def installation(tmp_path, emulator_server):
    emulator_server.cloud = Cloud()
    emulator_server.cloud.add_pair(SOURCE, DESTINATION, schedule="DAILY")
    with Installation(tmp_path, emulator_server.grpc_address) as installation:
        yield installation


def test_concurrent_calls_with_one_key_create_one_request(installation):
    token = installation.create_users("secret", extra_script=CREATE_TOKEN_SCRIPT).split()[-1]
    installation.start_web_server()

    def submit_request(_):
        with requests.Session() as session:
            session.trust_env = False
            headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": "race"}
            return session.post(
                f"{installation.url}/api/v1/requests",
                json=build_plan_input("promote", DESTINATION, reason="Outage"),
                headers=headers,
            )

    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(submit_request, range(8)))
    assert sorted(response.status_code for response in responses) == [200] * 7 + [201]
    assert len({response.json()["id"] for response in responses}) == 1
