"""`Engine.answer`, which needs no server."""

import pytest

from replication.emulator.errors import ApiError, StatusCode
from replication.emulator.request import Request
from tests.emulator.helpers import DESTINATION, SOURCE, get_replication_name


def test_execute_request_logs_call_and_skips_latency(cloud):
    cloud.behaviour.latency = 3600
    assert cloud.answer(Request("GetVolume", SOURCE)).name == SOURCE
    assert [call.method for call in cloud.calls] == ["GetVolume"]


@pytest.mark.parametrize(("kind", "expected_state"), [("hang", "MIRRORED"), ("hold_reply", "STOPPED")])
def test_execute_request_raises_deadline_exceeded_instead_of_hanging(cloud, kind, expected_state):
    cloud.inject("StopReplication", kind)
    with pytest.raises(ApiError) as raised:
        cloud.answer(Request("StopReplication", get_replication_name(DESTINATION)))
    assert raised.value.code == StatusCode.DEADLINE_EXCEEDED
    assert cloud.mirror(SOURCE).state == expected_state
