"""Which policies and group locks apply to a pair, given its labels."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from replication.integrations.netapp.names import VolumeName
from replication.plans.domain.actions import ACTIONS
from replication.plans.domain.policy import ApprovalRequirement, combine_volume_requirements, get_strictest_requirement

# The `Label.resource` of a label that is on the replication rather than on a volume.
REPLICATION_RESOURCE = "replication"


class Label(NamedTuple):
    resource: str
    key: str
    value: str


def build_labels(resource: str, labels: Mapping[str, str]) -> frozenset[Label]:
    return frozenset(Label(resource, key.lower(), value.lower()) for key, value in labels.items())


@dataclass(frozen=True, slots=True)
class LabelledPair:
    key: str
    volumes: tuple[VolumeName, ...]
    labels: frozenset[Label]


@dataclass(frozen=True, slots=True)
class GroupRule:
    name: str
    pair_keys: frozenset[str]
    # One set per wave. A selector is `key=value`, or `key` for any value.
    selectors: tuple[frozenset[str], ...]
    is_locked: bool


@dataclass(frozen=True, slots=True)
class Protection:
    """What the safeguards require of one pair."""

    requirements: Mapping[str, ApprovalRequirement]
    locked_scopes: frozenset[str]

    def combine_with(self, other: Protection) -> Protection:
        """Return the stricter value of every requirement."""
        requirements = {
            action_name: get_strictest_requirement([requirement, other.requirements[action_name]])
            for action_name, requirement in self.requirements.items()
        }
        return Protection(requirements, self.locked_scopes | other.locked_scopes)

    def is_at_least_as_strict_as(self, other: Protection) -> bool:
        """Return whether this is at least as strict as `other` in every respect."""
        return self == other or self.combine_with(other) == self


@dataclass(frozen=True)
class Safeguards:
    # By scope, then by action name.
    policies: Mapping[str, Mapping[str, ApprovalRequirement]]
    # The groups that have a policy or a lock, by scope.
    groups: Mapping[str, GroupRule]

    @cached_property
    def label_keys(self) -> frozenset[str]:
        """The only label keys that can affect a policy or a lock."""
        selectors = [scope.removeprefix("label:") for scope in self.policies if scope.startswith("label:")]
        selectors += [selector for group in self.groups.values() for wave in group.selectors for selector in wave]
        return frozenset(selector.partition("=")[0] for selector in selectors)

    def get_requirement(self, action_name: str, pairs: Iterable[LabelledPair]) -> ApprovalRequirement:
        """Return the strictest requirement for `action_name` over every volume of `pairs`."""
        volume_scopes = {scopes for pair in pairs for scopes in self._get_volume_scopes(pair)}
        return self._get_requirement(action_name, volume_scopes)

    def get_protection(self, pair: LabelledPair) -> Protection:
        volume_scopes = self._get_volume_scopes(pair)
        if volume_scopes not in self._protection_cache:
            requirements = {action_name: self._get_requirement(action_name, volume_scopes) for action_name in ACTIONS}
            group_scopes = self.groups.keys() & volume_scopes[0]
            locked_scopes = frozenset(scope for scope in group_scopes if self.groups[scope].is_locked)
            self._protection_cache[volume_scopes] = Protection(requirements, locked_scopes)
        return self._protection_cache[volume_scopes]

    def get_scopes(self, pair: LabelledPair) -> frozenset[str]:
        """Return the scopes that contain `pair`, among those of labels and groups that have a safeguard."""
        selectors = {text for label in pair.labels for text in (label.key, f"{label.key}={label.value}")}
        label_scopes = {f"label:{selector}" for selector in selectors} & self.policies.keys()
        group_scopes = (
            scope
            for scope, group in self.groups.items()
            if pair.key in group.pair_keys or any(wave <= selectors for wave in group.selectors)
        )
        return frozenset((*label_scopes, *group_scopes))

    @cached_property
    def _protection_cache(self) -> dict[Sequence[frozenset[str]], Protection]:
        return {}

    def _get_volume_scopes(self, pair: LabelledPair) -> tuple[frozenset[str], ...]:
        """Return each volume's scopes. `contradicted:SCOPE` marks a label scope whose key has another value on it."""
        pair_scopes = self.get_scopes(pair)
        volume_scopes = []
        for volume in pair.volumes:
            values = {label.key: label.value for label in pair.labels if label.resource == volume}
            contradicted = (f"contradicted:{scope}" for scope in pair_scopes if _is_contradicted(scope, values))
            volume_scopes.append(pair_scopes | {"everything", f"project:{volume.project}", *contradicted})
        return tuple(volume_scopes)

    def _get_requirement(self, action_name: str, volume_scopes: Collection[frozenset[str]]) -> ApprovalRequirement:
        own_requirement = combine_volume_requirements(
            action_name, (self._list_policies(action_name, scopes) for scopes in volume_scopes)
        )
        inherited_action = ACTIONS[action_name].inherits_policies_from
        inherited = (policy for scopes in volume_scopes for policy in self._list_policies(inherited_action, scopes))
        return get_strictest_requirement([own_requirement, *inherited])

    def _list_policies(self, action_name: str, scopes: frozenset[str]) -> list[ApprovalRequirement]:
        policies = []
        for scope in scopes:
            requirement = self.policies.get(scope, {}).get(action_name)
            # A copy labelled env=dev must not exempt the volume labelled env=prod that it was made from.
            if requirement and (requirement.approver_count or f"contradicted:{scope}" not in scopes):
                policies.append(requirement)
        return policies


def _is_contradicted(scope: str, volume_labels: Mapping[str, str]) -> bool:
    key, has_value, value = scope.removeprefix("label:").partition("=")
    return bool(has_value) and volume_labels.get(key, value) != value
