from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import grpc
import pytest

from replication.integrations.netapp import observations
from replication.integrations.netapp.observations import TOTAL_TIMEOUT_FACTOR
from replication.integrations.netapp.types import ErrorCategory
from tests.support.harness import DESTINATION, SOURCE


@pytest.fixture
def call_end_times(netapp, monkeypatch):
    """Make each call take 90% of its timeout on a simulated monotonic clock. Return when each would time out."""
    elapsed_seconds = 0.0
    end_times = []
    with_call = grpc._channel._UnaryUnaryMultiCallable.with_call

    def call_slowly(self, request, timeout, **options):
        nonlocal elapsed_seconds
        end_times.append(elapsed_seconds + timeout)
        elapsed_seconds += max(0.9 * timeout, min(timeout, 10))
        return with_call(self, request, timeout=30, **options)

    monkeypatch.setattr(grpc._channel._UnaryUnaryMultiCallable, "with_call", call_slowly)
    monkeypatch.setattr(observations, "time", SimpleNamespace(monotonic=lambda: elapsed_seconds))
    monkeypatch.setattr(observations, "THREAD_COUNT", 1)
    netapp.client = replace(netapp.client, timeout=100)
    return end_times


def test_no_read_outlasts_total_timeout(netapp, call_end_times):
    observation = netapp.observe_pair(
        SOURCE,
        DESTINATION,
        backup_config_volume=SOURCE,
        backup_name=f"{SOURCE.project_location}/backupVaults/vault/backups/backup",
    )
    assert max(call_end_times) <= TOTAL_TIMEOUT_FACTOR * 100 + 2
    assert observation.backup_state.cause is ErrorCategory.UNREACHABLE


def test_monitoring_pages_share_total_timeout(netapp, clock, call_end_times):
    netapp.cloud.behaviour.page_size = 1
    for index in range(8):
        netapp.cloud.add_volume(f"{SOURCE}-{index}")
    clock.shift(timedelta(minutes=11))
    observation = netapp.observe_pair(write_query=(SOURCE, datetime.now(UTC)))
    assert max(call_end_times) <= TOTAL_TIMEOUT_FACTOR * 100 + 2
    assert observation.write_samples == {}
    assert observation.monitoring_failures[SOURCE].cause == ErrorCategory.UNREACHABLE
