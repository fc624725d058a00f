"""A label change tightens policies and locks at once, and loosens them only when an admin confirms it."""

from unittest.mock import Mock

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from replication.audit.models import AuditEntry
from replication.audit.transaction import audited_transaction
from replication.failover.selectors.approvals import get_approval_requirement
from replication.failover.services.policies import set_policy
from replication.groups.domain.waves import WaveRule
from replication.groups.models import LabelHold
from replication.groups.selectors.locks import get_pair_locks
from replication.groups.services.label_confirmation import confirm_label_changes
from replication.groups.services.locks import remove_lock, set_lock
from replication.integrations.netapp.poll_types import VolumeListing
from replication.inventory.models.pairs import Pair
from replication.plans.domain.policy import ApprovalRequirement
from replication.polling.services import scheduler
from replication.polling.services.listings import record_listings
from replication.terraform.selectors.tasks import list_task_statuses
from tests.support.assertions import raises_domain_error
from tests.support.harness import DESTINATION, PAIR_KEY, RESUME, SOURCE
from tests.support.labels import (
    confirm_all_label_changes,
    get_label_change_digests,
    set_replication_labels,
    set_volume_labels,
)

PROD = {"env": "prod"}
DEV = {"env": "dev"}
RESOURCES = ["source", "destination", "replication"]


@pytest.fixture(autouse=True)
def _skip_assessments(monkeypatch):
    """The readiness assessment is half the cost of a poll, and these tests do not read it."""
    monkeypatch.setattr(scheduler, "run_assessment", Mock())


def set_labels_and_poll(harness, **labels_by_resource):
    for resource, labels in labels_by_resource.items():
        if resource == "replication":
            set_replication_labels(harness, SOURCE, labels)
        else:
            set_volume_labels(harness, SOURCE if resource == "source" else DESTINATION, labels)
    harness.simulate_downtime(seconds=1)
    harness.poll()


def drop_from_listing(volume):
    with audited_transaction() as transaction:
        record_listings(transaction, [VolumeListing(volume.project, volume.location, [])], timezone.now())


def lock_production_group(harness):
    group = harness.create_group(WaveRule("All", ("env=prod",)))
    set_lock(group.scope, user=harness.admin, reason="Legal hold")
    return group


@pytest.fixture
def plan(harness):
    return harness.create_checked_draft("promote", DESTINATION).plan


@pytest.mark.parametrize("resource", RESOURCES)
@pytest.mark.parametrize("new_labels", [{}, DEV])
def test_removed_or_changed_label_keeps_policy_until_confirmed(harness, plan, resource, new_labels):
    harness.set_policy("promote", 2, "label:env=prod", ticket=True)
    set_labels_and_poll(harness, **{resource: PROD})
    assert get_approval_requirement(plan) == ApprovalRequirement(2, requires_ticket=True)
    assert not harness.get_audit_events("labels")

    set_labels_and_poll(harness, **{resource: new_labels})
    harness.poll()
    assert get_approval_requirement(plan) == ApprovalRequirement(2, requires_ticket=True)
    assert harness.get_audit_events("labels") == ["labels.pending"]
    assert len(harness.get_notifications("safeguards")) == 1

    assert confirm_all_label_changes(harness) == 1
    assert get_approval_requirement(plan) == ApprovalRequirement(1)
    assert harness.get_audit_events("labels") == ["labels.pending", "labels.confirmed"]
    assert len(harness.get_notifications("safeguards")) == 2


def test_audit_entry_has_pair_labels_and_effect(harness):
    harness.set_policy("promote", 2, "label:env=prod")
    set_labels_and_poll(harness, source=PROD)
    set_labels_and_poll(harness, source=DEV)
    confirm_all_label_changes(harness)
    pending, confirmed = AuditEntry.objects.filter(event__startswith="labels").order_by("seq")
    assert pending.pair_key == PAIR_KEY
    assert confirmed.pair_key == PAIR_KEY
    assert confirmed.actor == "admin"
    assert pending.details == confirmed.details
    assert pending.details == {
        "before": {SOURCE: ["env=prod"]},
        "after": {SOURCE: ["env=dev"]},
        "loosens": [{"subject": "promote", "old": "2 approvers", "new": "1 approver"}],
    }


@pytest.mark.slow
def test_waiting_request_keeps_its_approver_count(harness):
    harness.set_policy("promote", 2, "label:env=prod")
    set_labels_and_poll(harness, source=PROD)
    request = harness.submit_request("promote", DESTINATION)
    set_labels_and_poll(harness, source={})
    assert harness.approve_request(request) is None
    assert harness.approve_request(request, harness.admin)
    harness.run_workers()
    assert harness.get_job_status(request.job) == "done"


def test_new_request_still_needs_ticket(harness):
    harness.set_policy("promote", 1, "label:env=prod", ticket=True)
    set_labels_and_poll(harness, source=PROD)
    set_labels_and_poll(harness, source={})
    with raises_domain_error("ticket_required"):
        harness.submit_request("promote", DESTINATION)


@pytest.mark.parametrize("resource", RESOURCES)
@pytest.mark.parametrize("is_group_policy", [False, True])
def test_added_label_does_not_exempt_pair_until_confirmed(harness, plan, resource, is_group_policy):
    harness.set_policy(
        "promote", 0, harness.create_group(WaveRule("All", ("env=dev",))).scope if is_group_policy else "label:env=dev"
    )
    set_labels_and_poll(harness, **{resource: DEV})
    assert get_approval_requirement(plan) == ApprovalRequirement(1)
    confirm_all_label_changes(harness)
    assert get_approval_requirement(plan) == ApprovalRequirement(0)


def test_removed_contradicting_label_does_not_exempt_source(harness, plan):
    set_labels_and_poll(harness, source=PROD, destination=DEV)
    harness.set_policy("promote", 0, "label:env=dev")
    set_labels_and_poll(harness, source={})
    assert get_approval_requirement(plan) == ApprovalRequirement(1)
    confirm_all_label_changes(harness)
    assert get_approval_requirement(plan) == ApprovalRequirement(0)


@pytest.mark.slow
@pytest.mark.parametrize("resource", RESOURCES)
def test_running_job_does_not_overwrite_pair_relabelled_out_of_locked_group(harness, resource):
    set_labels_and_poll(harness, **{resource: PROD})
    harness.pause_and_write()
    job = harness.start_job("resume", SOURCE)
    lock_production_group(harness)
    set_labels_and_poll(harness, **{resource: {}})
    harness.run_workers()
    assert harness.get_job_status(job) == "failed"
    assert harness.get_calls(RESUME) == []
    confirm_all_label_changes(harness)
    assert get_pair_locks() == {}


@pytest.mark.slow
def test_label_removal_first_read_by_wizard_keeps_lock(harness):
    set_labels_and_poll(harness, replication=PROD)
    harness.pause_and_write()
    lock_production_group(harness)
    set_replication_labels(harness, SOURCE, {})
    assert harness.get_blocking_check_ids("resume", SOURCE)
    assert harness.pair_state.labels == {}
    assert list(get_label_change_digests()) == list(get_pair_locks()) == [PAIR_KEY]


@pytest.mark.slow
def test_pending_change_does_not_block_promote_of_locked_pair(harness):
    set_labels_and_poll(harness, source=PROD)
    lock_production_group(harness)
    set_labels_and_poll(harness, source={})
    assert harness.run_job("promote", DESTINATION).status == "done"


def test_restored_label_clears_change(harness):
    set_labels_and_poll(harness, source=PROD)
    lock_production_group(harness)
    set_labels_and_poll(harness, source={})
    set_labels_and_poll(harness, source=PROD)
    assert harness.get_audit_events("labels") == ["labels.pending", "labels.cleared"]
    assert not LabelHold.objects.exists()


def test_volume_missing_from_listing_keeps_lock(harness):
    set_labels_and_poll(harness, source=PROD)
    lock_production_group(harness)
    drop_from_listing(SOURCE)
    assert list(get_label_change_digests()) == list(get_pair_locks()) == [PAIR_KEY]
    harness.poll()
    assert harness.get_audit_events("labels") == ["labels.pending", "labels.cleared"]


@pytest.mark.parametrize(("labels_before", "approver_count"), [(DEV, 0), ({}, 1)])
def test_relisted_volume_is_exempt_only_if_it_was_before(harness, plan, labels_before, approver_count):
    set_labels_and_poll(harness, source=labels_before)
    harness.set_policy("promote", 0, "label:env=dev")
    drop_from_listing(SOURCE)
    set_labels_and_poll(harness, source=DEV)
    assert get_approval_requirement(plan) == ApprovalRequirement(approver_count)
    assert len(harness.get_audit_events("labels")) == approver_count


def test_deleted_pair_that_returns_without_label_stays_locked(harness):
    set_labels_and_poll(harness, replication=PROD)
    lock_production_group(harness)
    harness.cloud.delete_pair(SOURCE)
    harness.poll()
    assert harness.pair_state.removed_at
    assert list(get_pair_locks()) == [PAIR_KEY]
    assert not harness.get_audit_events("labels")
    harness.cloud.add_pair(SOURCE, DESTINATION)
    harness.poll()
    assert not harness.pair_state.removed_at
    assert list(get_label_change_digests()) == list(get_pair_locks()) == [PAIR_KEY]


def test_new_pair_starts_with_its_labels_confirmed(harness):
    harness.set_policy("promote", 0, "label:env=dev")
    ((key, _, destination),) = harness.add_pairs("new", replication_labels=DEV)
    assert get_approval_requirement(
        harness.create_checked_draft("promote", {key: destination}).plan
    ) == ApprovalRequirement(0)
    assert not harness.get_audit_events("labels")


def test_volume_listed_after_its_pair_in_first_poll_is_not_a_change(harness, plan):
    harness.set_policy("promote", 0, "label:env=dev")
    drop_from_listing(DESTINATION)
    Pair.objects.update(first_seen_at=timezone.now().replace(year=2028))
    set_labels_and_poll(harness, destination=DEV)
    assert get_approval_requirement(plan) == ApprovalRequirement(0)


def test_change_that_loosens_nothing_is_accepted_silently(harness, plan):
    harness.set_policy("promote", 2, "label:env=prod")
    harness.set_policy("promote", 2, "label:tier=gold")
    set_labels_and_poll(harness, source=PROD | {"team": "a"})
    set_labels_and_poll(harness, source={"tier": "gold"})
    harness.set_policy("promote", 3, "label:env=prod")
    assert get_approval_requirement(plan) == ApprovalRequirement(2)
    assert harness.get_audit_events("labels") == []
    assert harness.get_notifications("safeguards") == []


def test_later_policy_ignores_label_that_was_removed_alongside_pending_one(harness, plan):
    harness.set_policy("promote", 2, "label:env=prod")
    harness.set_policy("promote", 1, "label:team=a")
    set_labels_and_poll(harness, source=PROD | {"team": "a"})
    set_labels_and_poll(harness, source={})
    harness.set_policy("promote", 3, "label:team=a")
    assert get_approval_requirement(plan) == ApprovalRequirement(2)


@pytest.mark.slow
def test_label_added_during_pending_change_tightens_and_is_held_too(harness, plan):
    harness.set_policy("promote", 2, "label:env=prod")
    harness.set_policy("promote", 3, "label:tier=gold")
    set_labels_and_poll(harness, source=PROD)
    lock_production_group(harness)
    set_labels_and_poll(harness, source={})
    set_labels_and_poll(harness, source={"tier": "gold"})
    assert get_approval_requirement(plan) == ApprovalRequirement(3)
    set_labels_and_poll(harness, source={})
    assert get_approval_requirement(plan) == ApprovalRequirement(3)


@pytest.mark.parametrize("safeguard", ["policy", "lock"])
def test_removing_safeguard_clears_change(harness, safeguard):
    set_labels_and_poll(harness, source=PROD)
    if safeguard == "policy":
        harness.set_policy("promote", 2, "label:env=prod")
        set_labels_and_poll(harness, source={})
        set_policy(user=harness.admin, action_names=["promote"], scope="label:env=prod", requirement=None)
    else:
        group = lock_production_group(harness)
        set_labels_and_poll(harness, source={})
        remove_lock(group.scope, user=harness.admin)
    assert harness.get_audit_events("labels") == ["labels.pending", "labels.cleared"]
    assert not LabelHold.objects.exists()


@pytest.mark.parametrize("changed", ["labels", "policy"])
def test_confirmation_is_refused_if_change_differs_from_page(harness, changed):
    harness.set_policy("promote", 2, "label:env=prod")
    set_labels_and_poll(harness, source=PROD)
    set_labels_and_poll(harness, source={})
    digests = get_label_change_digests()
    if changed == "labels":
        set_labels_and_poll(harness, source=DEV)
    else:
        harness.set_policy("resume", 3, "label:env=prod")
    with raises_domain_error("label_change_outdated"):
        confirm_label_changes(digests, user=harness.admin)
    assert list(get_label_change_digests()) == [PAIR_KEY]


def test_confirmation_requires_admin_role(harness):
    harness.set_policy("promote", 0, "label:env=dev")
    set_labels_and_poll(harness, source=DEV)
    with raises_domain_error("role_required"):
        confirm_label_changes(get_label_change_digests(), user=harness.approver)
    assert list(get_label_change_digests()) == [PAIR_KEY]


@pytest.mark.parametrize("set_labels", [set_volume_labels, set_replication_labels])
def test_changes_in_one_transaction_share_one_notification(harness, set_labels):
    pairs = harness.add_pairs("x", "y", "z")
    harness.set_policy("promote", 0, "label:env=dev")
    for _, source, _ in pairs:
        set_labels(harness, source, DEV)
    harness.poll()
    assert harness.get_audit_events("labels") == ["labels.pending"] * 3
    bodies = [
        notification.body for notification in harness.get_notifications("safeguards") if "env=dev" in notification.body
    ][1:]
    assert sum(body.count("orders-z") > 0 for body in bodies) == 1
    assert len(bodies) < 3


def test_poll_without_label_changes_reads_no_safeguards(harness):
    harness.set_policy("promote", 0, "label:env=dev")
    set_labels_and_poll(harness, source=DEV, replication=DEV)
    with CaptureQueriesContext(connection) as queries:
        harness.poll()
    assert not [query for query in queries if "labelhold" in query["sql"] or "replication_policy" in query["sql"]]


@pytest.mark.slow
def test_removing_provider_label_keeps_open_terraform_task(harness):
    set_replication_labels(harness, SOURCE, {"goog-terraform-provisioned": "true"})
    harness.poll()
    harness.promote_and_write()
    set_replication_labels(harness, SOURCE, {})
    harness.run_for_duration(minutes=1)
    assert [task_status.is_open for task_status in list_task_statuses([harness.pair_state.key])] == [True]
