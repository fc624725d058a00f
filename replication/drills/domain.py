"""The end of a drill: a second plan, built from fresh checks, that the tester confirms.

Invariant: a drill's resume is sent only within minutes of that confirmation, and only to a pair whose source has been
the active volume ever since the drill's own stop (rule 2).
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from enum import StrEnum

from replication.common.formatting import format_count, format_duration
from replication.integrations.netapp.calls import ApiMethod
from replication.inventory.domain.pair_state import PairState
from replication.jobs.domain.prompts import confirm_step
from replication.jobs.domain.step import StepPhase, StepState, Transition
from replication.plans.domain.actions import RESUME
from replication.plans.domain.checks.drill import DRILL_STATE_CHECK_ID, TEST_CLIENTS_ONLY_STATEMENT
from replication.plans.domain.checks.findings import CheckContext, CheckStatus, Finding
from replication.plans.domain.checks.overwrite import OBSERVATION_GAP_CHECK_ID
from replication.plans.domain.drift import find_pair_drift
from replication.plans.domain.plan import PairPlan, Plan
from replication.plans.domain.plan_builder import build_pair_plan
from replication.steps.netapp.transitions import finish_step

_OUTAGE_ATTESTATION = (
    "No application has moved to the test copy, although production was out of sight during the drill."
)
_FIRST_REMINDER_DELAY = timedelta(hours=1)
_REMINDER_INTERVAL = timedelta(hours=4)
# A pair that one of these checks blocks can never be resumed by the drill.
_PERMANENT_BLOCK_CHECK_IDS = (DRILL_STATE_CHECK_ID, "exists", "direction")


class DrillResult(StrEnum):
    """The tester's result for the destination volume of one pair."""

    PASSED = "passed"
    FAILED = "failed"
    UNTESTED = "untested"


_RESULT_PREDICATES = {
    DrillResult.PASSED: "worked",
    DrillResult.FAILED: "did not work",
    DrillResult.UNTESTED: "was not tested",
}


def build_resume_plan(contexts: Iterable[CheckContext], reused_pair_plans: Iterable[PairPlan]) -> Plan:
    """Return the remainder of a drill as a resume plan. `reused_pair_plans` come from earlier checks."""
    pair_plans = [
        replace(build_pair_plan(context, before_call=ApiMethod.RESUME), calls=RESUME.calls) for context in contexts
    ]
    pair_plans += reused_pair_plans
    return Plan(RESUME.name, tuple(sorted(pair_plans, key=lambda pair_plan: pair_plan.kept_volume)))


def filter_resumable_pairs(plan: Plan) -> Plan:
    """Return `plan` without the pairs that a check blocks."""
    pair_plans = tuple(pair_plan for pair_plan in plan.pairs if not plan.get_blocking_findings(pair_plan.key))
    return replace(plan, pairs=pair_plans)


def find_permanent_block(pair_plan: PairPlan) -> Finding | None:
    """Return the finding that removes the pair from the drill without a resume. Any other block keeps it there."""
    for finding in pair_plan.findings:
        if finding.status is CheckStatus.BLOCK and finding.check_id in _PERMANENT_BLOCK_CHECK_IDS:
            return finding
    return None


def get_drill_attestation(resumable_plan: Plan) -> str:
    """Return the statement that the tester must accept before any resume."""
    check_ids = {risk.check_id for pair_plan in resumable_plan.pairs for risk in pair_plan.accepted_risks}
    return _OUTAGE_ATTESTATION if OBSERVATION_GAP_CHECK_ID in check_ids else TEST_CLIENTS_ONLY_STATEMENT


def find_resume_drift(pair_plan: PairPlan, pair: PairState, pending_promote_id: int | None) -> list[str]:
    """Return a message for each change to a resumable pair since its checks (rule 4)."""
    changes = find_pair_drift(RESUME, pair_plan, pair)
    if pair.has_observation_gap_since(pair_plan.checked_at):
        changes.append("It has been out of sight since.")
    if pending_promote_id:
        changes.append(f"Request {pending_promote_id} asks to promote {pair_plan.peer_volume.short_name}.")
    return changes


def conclude_drill_step(
    step: StepState, pair: PairState, pair_plan: PairPlan, result: DrillResult, now: datetime
) -> Transition:
    """Apply `result` to `pair`. Fail its resume `step` if the pair is blocked permanently, and otherwise confirm it."""
    if result == DrillResult.PASSED:
        pair = replace(pair, last_drill_passed_at=now)
    elif result == DrillResult.FAILED:
        pair = replace(pair, last_drill_passed_at=None)
    if finding := find_permanent_block(pair_plan):
        return finish_step(step, pair, StepPhase.FAILED, f"{finding.message} No resume call was sent.")
    step = replace(step, checked_at=pair_plan.checked_at, confirmed_risks=pair_plan.accepted_risks)
    return confirm_step(step, pair, "The end of the drill is confirmed.", now)


def is_reminder_due(opened_at: datetime, reminded_at: datetime | None, now: datetime) -> bool:
    if reminded_at is None:
        return now >= opened_at + _FIRST_REMINDER_DELAY
    return now >= reminded_at + _REMINDER_INTERVAL


def describe_drill_result(pair_plan: PairPlan, result: DrillResult) -> str:
    return f"The copy on {pair_plan.peer_volume.short_name} {_RESULT_PREDICATES[result]}."


def describe_open_drill(unprotected_duration: timedelta, pair_count: int) -> str:
    return (
        f"Production has had no fresh replica for {format_duration(unprotected_duration)}, "
        f"on {format_count(pair_count, 'pair')}."
    )


def describe_measurements(
    *,
    achieved_rpo: timedelta | None,
    time_to_writable: timedelta,
    test_duration: timedelta | None,
    unprotected_duration: timedelta | None,
) -> str:
    statements = []
    if achieved_rpo is not None:
        statements.append(f"The data was {format_duration(achieved_rpo)} old at the stop.")
    statements.append(f"The copy was writable after {format_duration(time_to_writable)}.")
    if test_duration is not None:
        statements.append(f"Testing took {format_duration(test_duration)}.")
    if unprotected_duration is None:
        statements.append("The drill ended without resuming the mirror.")
    else:
        statements.append(f"The mirror ran again after {format_duration(unprotected_duration)}.")
    return " ".join(statements)
