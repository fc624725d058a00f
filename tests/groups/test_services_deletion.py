"""Deleting a group, and the rows that refer to it."""

import pytest

from replication.groups.domain.waves import WaveRule
from replication.groups.models import Group, ReadinessSnapshot
from replication.groups.services.groups import delete_group
from replication.groups.services.locks import set_lock
from replication.monitoring.selectors.readiness import get_group_readiness
from replication.monitoring.services import assessments
from tests.support.assertions import raises_domain_error
from tests.support.harness import PAIR_KEY, SOURCE


@pytest.mark.parametrize("safeguard", ["lock", "policy"])
def test_deleting_protected_group_is_refused_and_audited(harness, safeguard):
    group = harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY,)))
    if safeguard == "lock":
        set_lock(group.scope, user=harness.admin, reason="Legal hold")
    else:
        harness.set_policy("promote", 2, group.scope)

    with raises_domain_error("group_protected"):
        delete_group(group, user=harness.operator)

    assert Group.objects.get() == group
    assert harness.get_audit_events()[-1] == "refused"


def test_deleting_group_deletes_its_readiness_snapshot(harness):
    group = harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY,)))
    assessments.run_assessment()
    assert get_group_readiness(group).pair_count == 1

    delete_group(group, user=harness.operator)

    assert list(ReadinessSnapshot.objects.values_list("group", "location")) == [(None, SOURCE.location)]


def test_group_deleted_during_assessment_gets_no_snapshot(harness, monkeypatch):
    group = harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY,)))

    def delete_group_and_list_no_problems(now):
        delete_group(group, user=harness.operator)
        return []

    # The assessment lists the problems after it has built the snapshots, and before it takes the write lock.
    monkeypatch.setattr(assessments, "list_problems", delete_group_and_list_no_problems)
    assessments.run_assessment()

    assert list(ReadinessSnapshot.objects.values_list("group", "location")) == [(None, SOURCE.location)]
