"""Descriptions of a change to a group that has a lock or a policy."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter

from replication.groups.domain.waves import WaveRule
from replication.plans.domain.policy import ApprovalRequirement


def describe_safeguards(policies: Sequence[tuple[ApprovalRequirement, str]], *, is_locked: bool) -> str:
    """Return a predicate such as "is locked", or an empty string if the group has no safeguard.

    `policies` has a requirement and an action name for each policy, sorted by requirement. Pending changes store the
    result, and compare it when they are confirmed.
    """
    clauses = ["is locked"] if is_locked else []
    for requirement, matching_policies in groupby(policies, key=itemgetter(0)):
        action_names = ", ".join(action_name for _, action_name in matching_policies)
        clauses.append(f"needs {requirement} for {action_names}")
    return " and ".join(clauses)


def describe_membership_change(
    old_waves: Sequence[WaveRule], new_waves: Sequence[WaveRule], names_by_key: Mapping[str, str]
) -> str:
    """Return the added and removed members, or an empty string if there are none. The order of waves is ignored."""
    old_members = _collect_members(old_waves)
    new_members = _collect_members(new_waves)
    clauses = []
    for verb, members in (("add", new_members - old_members), ("remove", old_members - new_members)):
        if members:
            names = sorted(names_by_key.get(member, member) for member in members)
            clauses.append(f"{verb} {', '.join(names)}")
    return "; ".join(clauses)


def describe_wave(wave: WaveRule | None, names_by_key: Mapping[str, str]) -> str:
    if wave is None:
        return "none"
    members = [f"labels {' '.join(wave.labels)}"] if wave.labels else []
    members += sorted(names_by_key.get(key, key) for key in wave.pair_keys)
    return f"{wave.name}{' (after a pause)' if wave.requires_manual_start else ''}: {', '.join(members)}"


def _collect_members(waves: Sequence[WaveRule]) -> set[str]:
    """Return the listed pair keys, and a description of each wave's label selector."""
    pair_keys = {key for wave in waves for key in wave.pair_keys}
    selectors = {f"the pairs labelled {' and '.join(sorted(wave.labels))}" for wave in waves if wave.labels}
    return pair_keys | selectors
