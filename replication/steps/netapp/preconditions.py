"""What keeps a waiting NetApp step from sending its call.

Each function returns the transition that replaces the call, or None if it has no objection.
"""

from dataclasses import replace
from datetime import datetime

from replication.integrations.netapp.calls import ApiMethod
from replication.integrations.netapp.types import STOPPED, PairObservation
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.timing import CHECKS_TTL, MAX_READ_AGE
from replication.jobs.domain.confirmation import find_required_confirmation, get_planned_check_time
from replication.jobs.domain.state_machine import GLOBAL_PAUSE_POLL_DELAY
from replication.jobs.domain.step import Prompt, StepPhase, StepState, Transition
from replication.plans.domain.checks.findings import CheckContext, CheckStatus, Finding
from replication.plans.domain.checks.registry import run_checks
from replication.plans.domain.drift import find_pair_drift
from replication.plans.domain.plan import PairPlan
from replication.steps.netapp.context import PairContext
from replication.steps.netapp.transitions import finish_step, prompt_operator, retry_read

# A read that began more than this many request timeouts ago is too old to send a call on.
_MAX_READ_AGE_IN_TIMEOUTS = 2


def check_hold_conditions(step: StepState, pair: PairState, context: PairContext, now: datetime) -> Transition | None:
    """Check the conditions that need no read: a drill's confirmation, and the global pause."""
    if _is_drill_resume(step, context) and (reason := _find_missing_drill_confirmation(step, pair, context, now)):
        message = f"{reason} The mirror is resumed once a person ends the drill."
        return prompt_operator(step, pair, Prompt.TESTING, message)
    pause_reason = context.job.global_pause_reason
    if pause_reason and context.action.is_destructive and not step.may_have_applied:
        return Transition(replace(step, status_message=pause_reason), pair, GLOBAL_PAUSE_POLL_DELAY)
    return None


def check_send_preconditions(
    step: StepState, pair: PairState, context: PairContext, observation: PairObservation, now: datetime
) -> Transition | None:
    """Rule 5: check the last read against what was approved."""
    job = context.job
    action = context.action
    findings: tuple[Finding, ...] = ()
    # A promote that has sent a call continues until the pair is stopped.
    if not (action.is_emergency and step.first_sent_at):
        if drift := find_pair_drift(action, _get_expected_pair_plan(step, pair, context), pair):
            message = " ".join(["The pair is not as approved.", *drift, step.describe_send_status()])
            return finish_step(step, pair, StepPhase.FAILED, message)
        findings = run_checks(_build_check_context(pair, context, observation), before_call=ApiMethod(step.type_name))
        if blocking_findings := job.plan.get_blocking_findings(context.pair_plan.key, findings, step.confirmed_risks):
            return _apply_blocking_finding(step, pair, context, observation, blocking_findings[0])
    if not action.is_emergency and now - observation.started_at > _MAX_READ_AGE_IN_TIMEOUTS * job.request_timeout:
        return retry_read(step, pair, observation, "The last read took too long to rely on.")
    if _is_overwrite(step) and (confirmation := find_required_confirmation(step, job, context.pair_plan, now)):
        volume = context.pair_plan.peer_volume.short_name
        message = f"{confirmation.cause}, so a person must confirm fresh checks before {volume} is erased."
        details = tuple(f"{finding.status.capitalize()}: {finding.message}" for finding in findings)
        checked_step = replace(step, prompt_details=details, checked_at=observation.started_at)
        return prompt_operator(checked_step, pair, confirmation.prompt, message)
    return None


def _is_overwrite(step: StepState) -> bool:
    return ApiMethod(step.type_name).is_overwrite


def _is_drill_resume(step: StepState, context: PairContext) -> bool:
    return context.action.opens_test_copy and _is_overwrite(step)


def _find_missing_drill_confirmation(step: StepState, pair: PairState, context: PairContext, now: datetime) -> str:
    """Return why no tester's confirmation covers a drill's resume, or an empty string if one does."""
    pair_plan = context.pair_plan
    if step.confirmed_until is None:
        return f"{pair_plan.peer_volume.short_name} is open for testing."
    if now >= step.confirmed_until:
        return "The confirmation ran out before the resume could be sent."
    # A gap is detected only after `MAX_READ_AGE`, so the tester did not see one that began just before confirming.
    confirmed_at = step.confirmed_until - CHECKS_TTL
    if pair.has_observation_gap_since(confirmed_at - MAX_READ_AGE):
        return f"{pair_plan.kept_volume.short_name} went out of sight before the resume could be sent."
    if context.job.is_interrupted_since(step.checked_at or get_planned_check_time(context.job, pair_plan)):
        return "Mirrordeck was not running for a time, before the resume could be sent."
    if context.pending_promote_id:
        return f"Request {context.pending_promote_id} asks to promote {pair_plan.peer_volume.short_name}."
    return ""


def _get_expected_pair_plan(step: StepState, pair: PairState, context: PairContext) -> PairPlan:
    """Return the pair's plan, adjusted for the stop that precedes the overwrite of a switchover or a drill.

    Only that stop can have left the pair with an active volume.
    """
    pair_plan = context.pair_plan
    if context.action.requires_stopped_mirror or not _is_overwrite(step):
        return pair_plan
    active_volume = pair_plan.kept_volume if step.first_sent_at else pair_plan.source
    return replace(pair_plan, mirror_state=STOPPED, active_volume=active_volume, generation=pair.generation)


def _build_check_context(pair: PairState, context: PairContext, observation: PairObservation) -> CheckContext:
    return CheckContext(
        context.action,
        context.pair_plan.kept_volume,
        pair,
        observation,
        lock_reason=context.job.lock_reasons_by_pair.get(pair.key, ""),
        configured_projects=context.job.configured_projects,
        attested_at=context.job.attested_at,
        final_sync_threshold=context.final_sync_threshold,
        pending_promote_id=context.pending_promote_id,
    )


def _apply_blocking_finding(
    step: StepState, pair: PairState, context: PairContext, observation: PairObservation, finding: Finding
) -> Transition:
    if finding.status is CheckStatus.UNKNOWN:
        return retry_read(step, pair, observation, finding.message)
    if finding.status is CheckStatus.BLOCK:
        return finish_step(step, pair, StepPhase.FAILED, f"{finding.message} {step.describe_send_status()}")
    if _is_drill_resume(step, context):
        return prompt_operator(step, pair, Prompt.TESTING, f"{finding.message} The tester has not accepted that risk.")
    reason = f"{finding.message} The approver has not accepted that risk, so it needs a new request."
    return finish_step(step, pair, StepPhase.FAILED, f"{reason} {step.describe_send_status()}")
