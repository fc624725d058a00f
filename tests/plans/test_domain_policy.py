"""Approval requirements, and the action fields that can bypass them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replication.common.serialization import to_json_value
from replication.plans.domain.actions import ACTIONS
from replication.plans.domain.policy import ApprovalRequirement, combine_volume_requirements, is_policy_loosened

REQUIREMENTS = st.builds(ApprovalRequirement, st.integers(0, 3), st.booleans())


@given(
    action_name=st.sampled_from(["sync", "resume"]),
    before=st.none() | REQUIREMENTS,
    after=st.none() | REQUIREMENTS,
    other_policies=st.lists(REQUIREMENTS, max_size=2),
)
def test_every_change_that_lowers_a_requirement_counts_as_loosening(action_name, before, after, other_policies):
    def combine_with(policy):
        return combine_volume_requirements(action_name, [[*other_policies, policy] if policy else other_policies])

    old = combine_with(before)
    new = combine_with(after)
    if new.approver_count < old.approver_count or new.requires_ticket < old.requires_ticket:
        assert is_policy_loosened(action_name, before, after)


def test_requirement_keeps_stored_json_keys():
    assert to_json_value(ApprovalRequirement(2, requires_ticket=True)) == {"approvers": 2, "ticket": True}


def test_no_destructive_action_bypasses_approval_or_checks():
    for action in ACTIONS.values():
        if action.is_destructive:
            assert not any([action.is_emergency, action.allows_break_glass, action.allows_force]), action.name
            assert action.default_approver_count >= 1, action.name


@pytest.mark.parametrize(
    ("field_name", "expected_names"),
    [
        ("is_emergency", {"promote"}),
        ("promotes_kept_volume", {"promote"}),
        ("allows_force", {"promote"}),
        ("allows_break_glass", {"promote"}),
        ("moves_active_volume", {"promote", "switchover"}),
        ("requires_attestation", {"switchover"}),
        ("opens_test_copy", {"drill"}),
        ("leaves_mirror_stopped", {"promote", "pause"}),
        ("changes_mirror", ACTIONS.keys() - {"sync"}),
        ("is_destructive", {"resume", "reverse-resume", "switchover", "drill"}),
    ],
)
def test_safety_field_is_true_only_for_expected_actions(field_name, expected_names):
    assert {name for name, action in ACTIONS.items() if getattr(action, field_name)} == expected_names


def test_action_with_overwriting_last_call_has_or_inherits_policies_of_that_call():
    for action in ACTIONS.values():
        if action.is_destructive:
            assert ACTIONS[action.inherits_policies_from or action.name].calls == action.calls[-1:], action.name
