"""Deciding which label changes take effect at once, and which wait for an admin.

Invariant: without an admin's confirmation, a pair's confirmed labels never protect it less than they did, and never
more than the stricter of its earlier confirmed labels and its current ones.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from hashlib import sha256

from replication.groups.domain.safeguards import REPLICATION_RESOURCE, Label, LabelledPair, Safeguards, build_labels
from replication.integrations.netapp.names import VolumeName
from replication.pending_changes.domain import Difference
from replication.plans.domain.policy import ApprovalRequirement

MAX_NOTIFIED_CHANGES = 5


@dataclass(frozen=True)
class LabelChange:
    """The difference between a pair's confirmed and current labels."""

    confirmed: LabelledPair
    current: LabelledPair
    # Empty if the change needs no confirmation.
    loosened_safeguards: tuple[Difference, ...]

    @property
    def pair_key(self) -> str:
        return self.current.key

    @property
    def pair_name(self) -> str:
        return " / ".join(sorted(f"{volume.project}/{volume.short_name}" for volume in self.current.volumes if volume))

    @property
    def removed_labels(self) -> frozenset[Label]:
        return self.confirmed.labels - self.current.labels

    @property
    def added_labels(self) -> frozenset[Label]:
        return self.current.labels - self.confirmed.labels

    @property
    def digest(self) -> str:
        """Identifies the labels and the effect that an admin is shown."""
        content = (self.pair_key, sorted(self.removed_labels), sorted(self.added_labels), self.loosened_safeguards)
        return sha256(repr(content).encode()).hexdigest()[:24]

    @property
    def label_differences(self) -> list[Difference]:
        old = group_labels_by_resource(self.removed_labels)
        new = group_labels_by_resource(self.added_labels)
        return [
            Difference(
                resource if resource == REPLICATION_RESOURCE else VolumeName(resource).short_name,
                " ".join(old.get(resource, ["no label"])),
                " ".join(new.get(resource, ["no label"])),
            )
            for resource in sorted(old | new)
        ]

    def has_same_labels_as(self, other: LabelChange) -> bool:
        """Return whether both changes remove and add the same labels."""
        return self.removed_labels == other.removed_labels and self.added_labels == other.added_labels


def group_labels_by_resource(labels: Collection[Label]) -> dict[str, list[str]]:
    grouped = defaultdict(list)
    for label in sorted(labels):
        grouped[label.resource].append(f"{label.key}={label.value}")
    return dict(grouped)


def compare_labels(confirmed: LabelledPair, current: LabelledPair, safeguards: Safeguards) -> LabelChange:
    """Return the change from `confirmed` to `current`, with each policy and lock that it would loosen."""
    old_protection = safeguards.get_protection(confirmed)
    new_protection = safeguards.get_protection(current)
    actions_by_change: defaultdict[tuple[ApprovalRequirement, ApprovalRequirement], list[str]] = defaultdict(list)
    for action_name, old in old_protection.requirements.items():
        new = new_protection.requirements[action_name]
        if new.approver_count < old.approver_count or (old.requires_ticket and not new.requires_ticket):
            actions_by_change[old, new].append(action_name)
    loosened = [
        Difference(", ".join(action_names), str(old), str(new))
        for (old, new), action_names in actions_by_change.items()
    ]
    for scope in sorted(old_protection.locked_scopes - new_protection.locked_scopes):
        loosened.append(Difference(f"lock on the group {safeguards.groups[scope].name}", "applies", "does not apply"))
    return LabelChange(confirmed, current, tuple(loosened))


def describe_label_change(change: LabelChange) -> str:
    labels = "; ".join(map(str, change.label_differences))
    effects = "; ".join(map(str, change.loosened_safeguards))
    return f"Labels of {change.pair_name} ({labels}). Effect: {effects}."


def join_descriptions(descriptions: list[str]) -> str:
    """Return the body of a notification: the first `MAX_NOTIFIED_CHANGES` descriptions, and a count of the rest."""
    lines = descriptions[:MAX_NOTIFIED_CHANGES]
    if omitted_count := len(descriptions) - len(lines):
        lines.append(f"And {omitted_count:,} more.")
    return "\n".join(lines)


def get_differing_label_keys(first: Collection[Label], second: Collection[Label]) -> set[str]:
    return {label.key for label in set(first).symmetric_difference(second)}


def replace_label_keys(pair: LabelledPair, keys: Collection[str], labels: Collection[Label]) -> LabelledPair:
    """Return `pair` with its labels for `keys` taken from `labels`."""
    unchanged = (label for label in pair.labels if label.key not in keys)
    return replace(pair, labels=frozenset((*unchanged, *(label for label in labels if label.key in keys))))


def replace_resource_labels(pair: LabelledPair, resource: str, labels: Mapping[str, str]) -> LabelledPair:
    """Return `pair` with `labels` in place of the labels on `resource`."""
    other_labels = (label for label in pair.labels if label.resource != resource)
    return replace(pair, labels=build_labels(resource, labels).union(other_labels))


def accept_safe_changes(
    confirmed: LabelledPair, current: LabelledPair, unlisted_volumes: Collection[str], safeguards: Safeguards
) -> LabelledPair:
    """Return the new confirmed labels: `confirmed`, with every change in `current` that loosens nothing.

    `unlisted_volumes` keep their confirmed labels, so that returning unchanged is not a change.
    """
    retained = (
        label for label in confirmed.labels if label.resource in unlisted_volumes and label.key in safeguards.label_keys
    )
    target = replace(current, labels=current.labels.union(retained))
    upper_bound = safeguards.get_protection(confirmed).combine_with(safeguards.get_protection(current))
    while keys := sorted(get_differing_label_keys(confirmed.labels, target.labels)):
        lower_bound = safeguards.get_protection(confirmed)
        # Accept all changes if that is safe, or else the first single key that is. Stop if none is.
        for candidate in (target, *(replace_label_keys(confirmed, [key], target.labels) for key in keys)):
            protection = safeguards.get_protection(candidate)
            if protection.is_at_least_as_strict_as(lower_bound) and upper_bound.is_at_least_as_strict_as(protection):
                confirmed = candidate
                break
        else:
            break
    return confirmed
