"""The approval requirement of a plan, and who may change it."""

import pytest

from replication.failover.selectors.approvals import get_approval_requirement
from replication.failover.services.policies import set_policy
from replication.groups.domain.locks import GLOBAL_SCOPE
from replication.groups.domain.waves import WaveRule
from replication.groups.models import Lock
from replication.groups.services.groups import delete_group, save_group
from replication.groups.services.locks import remove_lock, set_lock
from replication.integrations.netapp.names import VolumeName, compute_pair_key
from replication.pending_changes.models import PendingChange
from replication.pending_changes.services import confirm_change, decline_change
from replication.plans.domain.policy import ApprovalRequirement
from replication.plans.models import Policy
from tests.support.assertions import raises_domain_error
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE, SYNC


def get_promote_requirement(harness, kept_volumes=DESTINATION):
    return get_approval_requirement(harness.create_checked_draft("promote", kept_volumes).plan)


def confirm_pending_change(harness, username="second"):
    confirm_change(PendingChange.objects.get().id, user=harness.users[username])


def test_sync_needs_no_approver_by_default_and_voids_no_request(harness):
    pending_request = harness.submit_request("pause", SOURCE)
    assert harness.submit_request("sync", SOURCE).status == "approved"
    harness.run_workers()
    assert len(harness.get_calls(SYNC)) == 1
    pending_request.refresh_from_db()
    assert pending_request.status == "pending"
    assert len(harness.get_notifications("approval-wanted")) == 1
    assert not harness.get_notifications("decided")


def test_strictest_policy_of_plan_applies(harness):
    ((dev_key, _, dev_destination),) = harness.add_pairs("dev", labels={"env": "dev"})
    harness.set_policy("promote", 0, "label:env=dev")
    assert get_promote_requirement(harness, {dev_key: dev_destination}) == ApprovalRequirement(0)
    assert get_promote_requirement(harness, {dev_key: dev_destination, PAIR_KEY: DESTINATION}) == ApprovalRequirement(1)
    harness.set_policy("promote", 3, harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY,))).scope)
    harness.set_policy("promote", 0, "label:env", ticket=True)
    harness.set_policy("pause", 2)
    assert get_promote_requirement(harness, {dev_key: dev_destination}) == ApprovalRequirement(0, requires_ticket=True)
    assert get_promote_requirement(harness, {dev_key: dev_destination, PAIR_KEY: DESTINATION}) == ApprovalRequirement(
        3, requires_ticket=True
    )


def test_project_policy_does_not_exempt_volume_in_other_project(harness, settings):
    source = VolumeName(f"{SOURCE}-x")
    destination = VolumeName(f"{DESTINATION}-x".replace("shop", "lab"))
    harness.cloud.add_pair(source, destination)
    settings.PROJECTS = ["shop", "lab"]
    harness.poll()
    harness.set_policy("promote", 0, "project:lab")
    assert get_promote_requirement(
        harness, {compute_pair_key(source, destination): destination}
    ) == ApprovalRequirement(1)


def test_required_ticket_must_be_submitted(harness):
    harness.set_policy("promote", 1, "project:shop", ticket=True)
    draft = harness.create_reviewed_draft("promote", DESTINATION)
    with raises_domain_error("ticket_required"):
        harness.submit_draft(draft)
    assert harness.submit_draft(draft, ticket="INC-1").ticket == "INC-1"


def test_only_admin_loosens_policy_immediately_with_notification(harness):
    assert harness.set_policy("promote", 0)
    assert harness.get_audit_events("proposal") == ["proposal.alone"]
    assert "no approver for promote on every pair" in harness.get_notifications("safeguards")[0].body
    assert harness.submit_request("promote", DESTINATION).job


def test_tightening_is_immediate_and_loosening_needs_second_admin(harness):
    harness.create_user("second", "admin")
    assert harness.set_policy("promote", 2)
    assert not harness.set_policy("promote", 1)
    assert get_promote_requirement(harness) == ApprovalRequirement(2)
    with raises_domain_error("already_pending"):
        harness.set_policy("promote", 1)
    with raises_domain_error("self_review"):
        confirm_pending_change(harness, "admin")
    with raises_domain_error("role_required"):
        confirm_pending_change(harness, "approver")
    confirm_pending_change(harness)
    assert get_promote_requirement(harness) == ApprovalRequirement(1)
    assert len(harness.get_notifications("safeguards")) == 2
    assert not set_policy(user=harness.admin, action_names=["promote"], scope="everything", requirement=None)
    decline_change(PendingChange.objects.get().id, user=harness.users["second"])
    assert Policy.objects.count() == 1
    assert not PendingChange.objects.exists()


def test_pending_change_expires_with_ttl_or_proposer_role(harness):
    harness.create_user("second", "admin")
    harness.set_policy("promote", 0)
    harness.simulate_downtime(hours=24)
    with raises_domain_error("not_found"):
        confirm_pending_change(harness)
    harness.set_policy("promote", 0)
    harness.admin.roles = ["viewer"]
    harness.admin.save()
    with raises_domain_error("proposer_not_admin"):
        confirm_pending_change(harness)
    assert not Policy.objects.exists()


@pytest.mark.parametrize("scope", [GLOBAL_SCOPE, f"pair:{PAIR_KEY}"])
def test_confirmed_unlock_removes_only_proposed_lock(harness, scope):
    second = harness.create_user("second", "admin")
    set_lock(scope, user=harness.admin, reason="Audit")
    assert not remove_lock(scope, user=harness.admin)
    harness.simulate_downtime(seconds=1)
    set_lock(scope, user=second, reason="Legal hold")
    with raises_domain_error("proposal_outdated"):
        confirm_pending_change(harness)
    decline_change(PendingChange.objects.get().id, user=harness.admin)
    remove_lock(scope, user=harness.admin)
    confirm_pending_change(harness)
    assert not Lock.objects.exists()


def test_editing_group_with_policy_needs_second_admin(harness):
    harness.create_user("second", "admin")
    group = harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY,)))
    harness.set_policy("promote", 2, group.scope)
    empty_group_fields = {"name": "Shop", "notes": "", "waves": [WaveRule("All", labels=("none",))]}
    with raises_domain_error("group_protected", match="admin role"):
        save_group(group, user=harness.operator, **empty_group_fields)
    with raises_domain_error("group_protected", match="needs 2 approvers for promote"):
        delete_group(group, user=harness.admin)
    assert save_group(group, user=harness.admin, name="Shop", notes="Call first", waves=group.waves)
    assert not save_group(group, user=harness.admin, **empty_group_fields)
    assert "add the pairs labelled none; remove us-" in PendingChange.objects.get().description
    assert get_promote_requirement(harness) == ApprovalRequirement(2)
    confirm_pending_change(harness)
    assert get_promote_requirement(harness) == ApprovalRequirement(1)


def test_pending_exemption_is_outdated_by_group_edit(harness):
    harness.create_user("second", "admin")
    ((dev_key, _, _),) = harness.add_pairs("dev")
    group = harness.create_group(WaveRule("Test", pair_keys=(dev_key,)))
    harness.set_policy("promote", 0, group.scope)
    save_group(
        group, user=harness.operator, name="Shop", notes="", waves=[WaveRule("Test", pair_keys=(dev_key, PAIR_KEY))]
    )
    with raises_domain_error("proposal_outdated"):
        confirm_pending_change(harness)
    assert get_promote_requirement(harness) == ApprovalRequirement(1)
    assert PendingChange.objects.get().description.endswith(
        "the group Shop, which has 1 pair. Before: promote: no policy."
    )


def test_pending_removal_is_outdated_by_tightening(harness):
    harness.create_user("second", "admin")
    harness.set_policy("promote", 1)
    set_policy(user=harness.admin, action_names=["promote"], scope="everything", requirement=None)
    harness.set_policy("promote", 3)
    with raises_domain_error("proposal_outdated"):
        confirm_pending_change(harness)
    assert get_promote_requirement(harness) == ApprovalRequirement(3)


def test_pending_group_change_states_and_is_bound_to_current_policy(harness):
    group = harness.create_group(WaveRule("All", labels=("none",)))
    harness.set_policy("promote", 0, group.scope)
    harness.create_user("second", "admin")
    save_group(group, user=harness.admin, name="Shop", notes="", waves=[WaveRule("All", pair_keys=(PAIR_KEY,))])
    assert "Shop, which needs no approver for promote: add us-" in PendingChange.objects.get().description
    harness.set_policy("promote", 2, group.scope)
    with raises_domain_error("proposal_outdated"):
        confirm_pending_change(harness)
