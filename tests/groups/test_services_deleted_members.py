"""A group's readiness counts a member whose replication was deleted."""

import pytest

from replication.groups.domain.waves import WaveRule
from replication.monitoring.selectors.readiness import get_group_readiness
from tests.support.harness import DESTINATION, SOURCE

LABELS = {"app": "orders"}


@pytest.fixture
def group(harness):
    for name in SOURCE, DESTINATION:
        harness.cloud.override(name, labels=LABELS)
    harness.add_pairs("other", labels=LABELS)
    group = harness.create_group(WaveRule("All", labels=("app=orders",)))
    assert poll_and_count_members(harness, group) == (2, 2)
    return group


def poll_and_count_members(harness, group):
    """Return the number of ready members, and of all members."""
    harness.poll()
    report = get_group_readiness(group)
    return report.ready_count, report.pair_count


@pytest.mark.slow
def test_deleted_replication_is_not_ready_while_a_volume_has_the_labels(harness, group):
    harness.cloud.delete_pair(SOURCE)
    assert poll_and_count_members(harness, group) == (1, 2)
    page = harness.create_client("viewer").get(group.get_absolute_url()).text
    assert "1 not ready" in page
    assert "The replication no longer exists" in page
    harness.simulate_downtime(days=8)
    assert poll_and_count_members(harness, group) == (1, 2)
    for name in SOURCE, DESTINATION:
        harness.cloud.clear_overrides(name)
    assert poll_and_count_members(harness, group) == (1, 1)


@pytest.mark.slow
def test_replication_deleted_with_its_labels_is_not_ready_for_seven_days(harness, group):
    harness.cloud.delete_pair(SOURCE)
    for name in SOURCE, DESTINATION:
        harness.cloud.clear_overrides(name)
    assert poll_and_count_members(harness, group) == (1, 2)
    harness.simulate_downtime(days=6)
    assert poll_and_count_members(harness, group) == (1, 2)
    harness.simulate_downtime(days=2)
    assert poll_and_count_members(harness, group) == (1, 1)


@pytest.mark.slow
def test_new_replication_of_the_volume_replaces_the_deleted_one(harness, group):
    harness.cloud.delete_pair(SOURCE)
    assert poll_and_count_members(harness, group) == (1, 2)
    harness.cloud.add_pair(SOURCE, f"{DESTINATION}-new", labels=LABELS)
    assert poll_and_count_members(harness, group) == (2, 2)


def test_label_removed_from_an_existing_replication_is_not_a_deletion(harness, group):
    for name in SOURCE, DESTINATION:
        harness.cloud.clear_overrides(name)
    assert poll_and_count_members(harness, group) == (1, 1)
