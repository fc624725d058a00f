"""Builds the plan of one pair from its checks."""

from collections.abc import Iterable
from dataclasses import replace

from replication.integrations.netapp.calls import ApiMethod
from replication.plans.domain.actions import Action
from replication.plans.domain.checks.data_protection import BACKUP_CHECK_ID, get_vault_options
from replication.plans.domain.checks.findings import CheckContext, Finding, Risk
from replication.plans.domain.checks.overwrite import FORMER_SOURCE_CHECK_ID
from replication.plans.domain.checks.registry import run_checks
from replication.plans.domain.plan import DataLoss, LossBoundary, PairPlan


def get_disclosed_risks(action: Action, findings: Iterable[Finding]) -> tuple[Risk, ...]:
    """Return the risks that approving a plan accepts without an override."""
    risks = (finding.risk for finding in findings if finding.is_advisory or not finding.is_blocking(action))
    return tuple(filter(None, risks))


def get_data_loss(action: Action, pair_plan: PairPlan) -> DataLoss | None:
    """Return the writes that `action` erases, or None if it overwrites nothing."""
    volume = pair_plan.overwritten_volume
    if volume is None:
        return None
    if action.requires_attestation:
        return DataLoss(volume, LossBoundary.ATTESTATION, None)
    is_former_source = any(finding.check_id == FORMER_SOURCE_CHECK_ID for finding in pair_plan.findings)
    boundary = LossBoundary.RECOVERY_POINT if volume == pair_plan.source or is_former_source else LossBoundary.STOP
    return DataLoss(volume, boundary, pair_plan.recovery_point)


def build_pair_plan(context: CheckContext, before_call: ApiMethod | None = None) -> PairPlan:
    """Run the checks and return the pair's plan. `before_call` is the job's next call, or None while planning."""
    action = context.action
    pair = context.pair
    findings = run_checks(context, before_call)
    offers_backup = any(finding.check_id == BACKUP_CHECK_ID for finding in findings)
    pair_plan = PairPlan(
        source=pair.source,
        destination=pair.destination,
        kept_volume=context.kept_volume,
        overwritten_volume=context.peer_volume if action.is_destructive else None,
        calls=action.calls,
        mirror_state=pair.mirror_state,
        active_volume=pair.active_volume,
        generation=pair.generation,
        recovery_point=pair.recovery_point,
        checked_at=context.observation.started_at,
        findings=findings,
        accepted_risks=get_disclosed_risks(action, findings),
        vault_options=get_vault_options(context.observation) if offers_backup else (),
        has_assigned_vault=bool(context.observation.assigned_vault),
    )
    return replace(pair_plan, data_loss=get_data_loss(action, pair_plan)) if action.is_destructive else pair_plan
