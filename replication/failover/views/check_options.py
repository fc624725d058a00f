"""The context of the wizard's checks page: the findings, and the state of each option's control."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from replication.failover.views.plan_summary import FindingGroup, group_findings
from replication.integrations.netapp.types import BackupVault
from replication.plans.domain.plan import PairPlan, Plan, PlanOptions, get_default_vault
from replication.plans.models import Draft


@dataclass(frozen=True)
class FindingSelection:
    """Which checkboxes of the blocking findings are checked."""

    overridden_check_ids: Collection[str]
    # Pair keys and check ids.
    exclusions: Collection[str]
    # The groups whose pairs are all excluded.
    excluded_groups: Sequence[FindingGroup]


@dataclass(frozen=True)
class VaultField:
    """The choice of a vault for the volumes in one project and region that have none of their own."""

    pair_plans: Sequence[PairPlan]
    vaults: Sequence[BackupVault]
    selected_vault: BackupVault | None


def build_options_context(draft: Draft, submitted_options: PlanOptions) -> dict[str, object]:
    """Return the context. `submitted_options`, from a rejected form, take precedence over the draft's saved ones."""
    plan = draft.checked_plan
    saved_plan = draft.plan
    is_first_visit = draft.stage == Draft.Stage.CHECKS
    finding_groups = group_findings(plan)
    blocking_groups = [group for group in finding_groups if group.is_blocking]
    blocked_pair_keys = {
        pair_plan.key for group in blocking_groups if not group.is_overridable for pair_plan in group.pair_plans
    }
    is_blocked = len(blocked_pair_keys) == len(plan.pairs)
    unread_count = len(plan.unread_pair_keys)
    return {
        "plan": plan,
        "finding_groups": finding_groups,
        "is_blocked": is_blocked,
        "selection": None if is_blocked else _build_selection(plan, saved_plan, blocking_groups, submitted_options),
        # With no pair read, checking only the unread ones is the same as checking all.
        "unread_count": unread_count if unread_count < len(plan.pairs) else 0,
        "should_force_stop": is_first_visit or saved_plan.should_force_stop,
        "backup_count": sum(bool(pair_plan.vault_options) for pair_plan in plan.pairs),
        "should_back_up": is_first_visit or any(pair_plan.vault for pair_plan in saved_plan.pairs),
        "vault_fields": _build_vault_fields(plan, submitted_options.vaults or _get_chosen_vault_names(saved_plan)),
    }


def list_suggested_action_names(plan: Plan) -> list[str]:
    """Return the actions that a blocking finding suggests for every pair of `plan`."""
    names = (
        group.finding.suggested_action
        for group in group_findings(plan)
        if group.is_blocking and group.finding.suggested_action and len(group.pair_plans) == len(plan.pairs)
    )
    return list(dict.fromkeys(names))


def _build_selection(
    plan: Plan, saved_plan: Plan, blocking_groups: Sequence[FindingGroup], submitted_options: PlanOptions
) -> FindingSelection:
    exclusions = submitted_options.exclusions or plan.pairs_by_key.keys() - saved_plan.pairs_by_key.keys()
    return FindingSelection(
        overridden_check_ids=submitted_options.overrides or list(saved_plan.overridden_pairs_by_check),
        exclusions=exclusions,
        excluded_groups=[
            group
            for group in blocking_groups
            if group.finding.check_id in exclusions
            or all(pair_plan.key in exclusions for pair_plan in group.pair_plans)
        ],
    )


def _get_chosen_vault_names(plan: Plan) -> set[str]:
    return {pair_plan.vault.name for pair_plan in plan.pairs if pair_plan.vault and not pair_plan.has_assigned_vault}


def _build_vault_fields(plan: Plan, selected_names: Collection[str]) -> list[VaultField]:
    pair_plans_by_region = defaultdict(list)
    for pair_plan in plan.pairs:
        if pair_plan.vault_options and not pair_plan.has_assigned_vault:
            pair_plans_by_region[pair_plan.peer_volume.project_region].append(pair_plan)
    fields = []
    for _, pair_plans in sorted(pair_plans_by_region.items()):
        vaults = pair_plans[0].vault_options
        selected_vault = next((vault for vault in vaults if vault.name in selected_names), None)
        fields.append(VaultField(pair_plans, vaults, selected_vault or get_default_vault(pair_plans[0])))
    return fields
