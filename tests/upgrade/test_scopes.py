"""The policies, locks and readiness snapshots of release 0.1.0 keep their targets, which are now columns."""

from replication.groups.models import Lock, ReadinessSnapshot
from replication.groups.selectors.locks import get_pair_locks
from replication.plans.models import Policy

LOCKED_PAIR_KEY = "a5aa4cad49547999a2e9"


def test_policies_keep_their_targets_and_requirements(upgraded):
    policies = Policy.objects.order_by("id")
    assert list(policies.values_list("action_name", "group__name", "approver_count", "requires_ticket")) == [
        ("switchover", "By name", 2, True),
        ("drill", None, 2, False),
    ]
    assert [policy.scope for policy in policies] == ["group:2", "everything"]


def test_locks_keep_their_targets_and_reasons(upgraded):
    rows = Lock.objects.order_by("created_at").values_list("group__name", "pair", "is_global", "created_by", "reason")
    assert list(rows) == [
        ("By name", None, False, "admin", "Quarter-end freeze"),
        (None, LOCKED_PAIR_KEY, False, "admin", "Legal hold"),
    ]
    assert get_pair_locks().keys() == {LOCKED_PAIR_KEY}


def test_readiness_snapshots_keep_their_subjects(upgraded):
    assert set(ReadinessSnapshot.objects.values_list("group__name", "location")) == {
        ("By label", None),
        (None, "us-central1"),
        (None, "us-east4"),
    }
