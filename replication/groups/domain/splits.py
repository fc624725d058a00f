"""Detecting a plan that leaves the active volumes of a group in several locations: a risk, never a block (rule 8)."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from replication.common.formatting import format_count
from replication.integrations.netapp.names import VolumeName
from replication.inventory.domain.pair_state import PairState
from replication.plans.domain.checks.findings import CheckStatus, Finding
from replication.plans.domain.plan import PairPlan, Plan

GROUP_SPLIT_CHECK_ID = "group-split"


def describe_group_split(members: Iterable[PairState], kept_volumes: Mapping[str, VolumeName]) -> str:
    """Return where the active volumes of `members` are once `kept_volumes` (by pair key) are active.

    Return an empty string if that is one region, or one zone for a group that replicates within a single region.
    """
    pairs = [pair for pair in members if not pair.removed_at and not pair.is_hybrid]
    is_zonal = len({_get_region(volume) for pair in pairs for volume in pair.volumes}) == 1
    active_volumes = filter(None, (kept_volumes.get(pair.key, pair.active_volume) for pair in pairs))
    counts = Counter(volume.location if is_zonal else _get_region(volume) for volume in active_volumes)
    if len(counts) < 2:
        return ""
    (main_location, main_count), *other_counts = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    parts = [f"{format_count(main_count, 'active volume')} in {main_location}"]
    parts += (f"{volume_count:,} in {location}" for location, volume_count in other_counts)
    return f"{', '.join(parts[:-1])} and {parts[-1]}"


def disclose_group_splits(plan: Plan, members_by_group: Mapping[str, Collection[PairState]]) -> Plan:
    """Return `plan` with an accepted risk on each pair of a group that it splits, replacing any earlier one."""
    kept_volumes = {pair_plan.key: pair_plan.kept_volume for pair_plan in plan.pairs}
    statements_by_key = defaultdict(list)
    for name, members in sorted(members_by_group.items()):
        if split := describe_group_split(members, kept_volumes):
            for pair in members:
                statements_by_key[pair.key].append(f"Split the group {name}, with {split}.")
    return replace(
        plan, pairs=tuple(_set_risk(pair_plan, " ".join(statements_by_key[pair_plan.key])) for pair_plan in plan.pairs)
    )


def _set_risk(pair_plan: PairPlan, statement: str) -> PairPlan:
    findings = [finding for finding in pair_plan.findings if finding.check_id != GROUP_SPLIT_CHECK_ID]
    risks = [risk for risk in pair_plan.accepted_risks if risk.check_id != GROUP_SPLIT_CHECK_ID]
    if statement:
        finding = Finding(
            GROUP_SPLIT_CHECK_ID,
            CheckStatus.WARN,
            "This leaves a group's active volumes in different locations.",
            f"{statement} Do that only if its applications work across them.",
            risk_statement=statement,
        )
        findings = sorted([finding, *findings], key=lambda item: list(CheckStatus).index(item.status))
        if finding.risk:
            risks.append(finding.risk)
    return replace(pair_plan, findings=tuple(findings), accepted_risks=tuple(risks))


def _get_region(volume: VolumeName) -> str:
    return volume.project_region.rpartition("/")[2] if volume else volume.location
