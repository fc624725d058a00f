"""Reading the safeguards, and pairs' confirmed and current labels."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime

from replication.common.bulk import build_in_subquery
from replication.groups.domain.label_changes import LabelChange, compare_labels
from replication.groups.domain.safeguards import REPLICATION_RESOURCE, GroupRule, LabelledPair, Safeguards, build_labels
from replication.groups.models import Group, LabelHold, Lock
from replication.integrations.netapp.names import VolumeName
from replication.inventory.models.pairs import Pair
from replication.inventory.models.resources import Volume
from replication.plans.domain.policy import ApprovalRequirement
from replication.plans.models import Policy


@dataclass(frozen=True)
class StoredLabels:
    """The labels of a pair as last read from Google Cloud."""

    current: LabelledPair
    # The pair's volumes that the last listing did not contain.
    unlisted_volumes: frozenset[str]
    first_seen_at: datetime


def load_safeguards() -> Safeguards:
    policies: defaultdict[str, dict[str, ApprovalRequirement]] = defaultdict(dict)
    policy_group_ids = set()
    for policy in Policy.objects.all():
        policies[policy.scope][policy.action_name] = policy.requirement
        if policy.group_id:
            policy_group_ids.add(policy.group_id)
    locked_group_ids = set(Lock.objects.exclude(group=None).values_list("group", flat=True))
    groups = {}
    for group in Group.objects.filter(id__in=policy_group_ids | locked_group_ids):
        waves = group.waves
        groups[group.scope] = GroupRule(
            name=group.name,
            pair_keys=frozenset(key for wave in waves for key in wave.pair_keys),
            selectors=tuple(frozenset(map(str.lower, wave.labels)) for wave in waves if wave.labels),
            is_locked=group.id in locked_group_ids,
        )
    return Safeguards(dict(policies), groups)


def load_pair_labels(pair_keys: Iterable[str]) -> dict[str, StoredLabels]:
    """Return the labels as last read from Google Cloud, by pair key. A deleted pair keeps its last ones."""
    pairs = Pair.objects.filter(key__in=build_in_subquery(pair_keys))
    rows = list(pairs.values_list("key", "labels", "first_seen_at", "source", "destination"))
    volume_names = build_in_subquery(name for row in rows for name in row[3:])
    volume_labels = dict(Volume.objects.filter(name__in=volume_names).values_list("name", "labels"))
    labels_by_key = {}
    for key, replication_labels, first_seen_at, *names in rows:
        labels = build_labels(REPLICATION_RESOURCE, replication_labels)
        for name in names:
            labels |= build_labels(name, volume_labels.get(name, {}))
        current = LabelledPair(key, tuple(map(VolumeName, names)), labels)
        unlisted_volumes = frozenset(name for name in names if name not in volume_labels)
        labels_by_key[key] = StoredLabels(current, unlisted_volumes, first_seen_at)
    return labels_by_key


def list_effective_labels(pair_keys: Collection[str]) -> list[LabelledPair]:
    """Return each pair with its current labels, and again with its confirmed labels if those differ."""
    labels_by_key = load_pair_labels(pair_keys)
    # Read after the labels: a hold commits with the change that it holds, so it cannot be missed in this order.
    holds = LabelHold.objects.filter(pair__in=build_in_subquery(pair_keys))
    confirmed = [hold.apply_confirmed_labels(labels_by_key[hold.pair_id].current) for hold in holds]
    return [*(labels.current for labels in labels_by_key.values()), *confirmed]


def list_label_changes(pair_keys: Iterable[str] | None = None) -> list[LabelChange]:
    """Return the changes that wait for an admin, oldest first. `pair_keys` limits them to those pairs."""
    pending_holds = LabelHold.objects.pending().order_by("pending_since", "pair__source")
    if pair_keys is not None:
        pending_holds = pending_holds.filter(pair__in=build_in_subquery(pair_keys))
    holds = list(pending_holds)
    if not holds:
        return []
    safeguards = load_safeguards()
    labels_by_key = load_pair_labels(hold.pair_id for hold in holds)
    changes = []
    for hold in holds:
        current = labels_by_key[hold.pair_id].current
        changes.append(compare_labels(hold.apply_confirmed_labels(current), current, safeguards))
    return changes


def count_label_changes(pair_keys: Iterable[str]) -> int:
    return LabelHold.objects.pending().filter(pair__in=build_in_subquery(pair_keys)).count()


def get_affected_pairs_by_scope(changes: Collection[LabelChange]) -> dict[str, set[str]]:
    """Return, by scope, the keys of the pairs that `changes` move into or out of it."""
    if not changes:
        return {}
    safeguards = load_safeguards()
    pair_keys = defaultdict(set)
    for change in changes:
        for scope in safeguards.get_scopes(change.confirmed) ^ safeguards.get_scopes(change.current):
            pair_keys[scope].add(change.pair_key)
    return dict(pair_keys)


def get_held_locks() -> dict[str, list[str]]:
    """Return, by group scope, the keys of the pairs that its lock covers only through their confirmed labels."""
    changes = list_label_changes()
    if not changes:
        return {}
    safeguards = load_safeguards()
    pair_keys = defaultdict(list)
    for change in changes:
        old = safeguards.get_protection(change.confirmed)
        new = safeguards.get_protection(change.current)
        for scope in old.locked_scopes - new.locked_scopes:
            pair_keys[scope].append(change.pair_key)
    return dict(pair_keys)
