"""Ending a drill: fresh checks, then the tester's result and confirmation."""

from collections.abc import Collection
from dataclasses import replace
from enum import StrEnum, auto

from django.conf import settings
from django.utils import timezone

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.audit.domain.events import AuditEvent
from replication.audit.transaction import authorize_and_audit, record_activity
from replication.audit.writer import AuditTransaction
from replication.common.bulk import bulk_upsert
from replication.common.errors import DomainError
from replication.common.runtime.selectors import get_last_interruption_time
from replication.common.serialization import to_json_text
from replication.common.task_queue import enqueue_step_partitions
from replication.drills.domain import (
    DrillResult,
    build_resume_plan,
    conclude_drill_step,
    describe_drill_result,
    filter_resumable_pairs,
    find_permanent_block,
    find_resume_drift,
)
from replication.drills.models import Drill, DrillResumePlan
from replication.drills.selectors import get_steps_awaiting_tester
from replication.groups.selectors.locks import get_global_pause, get_pair_locks
from replication.integrations.netapp.observations import fetch_observations
from replication.inventory.domain.timing import CHECKS_TTL
from replication.inventory.selectors.pairs import get_pair_states
from replication.inventory.selectors.resources import get_project_ids_by_number, has_ambiguous_short_name
from replication.inventory.services.client import get_netapp_client
from replication.inventory.services.pairs import refresh_pair_states, save_observations
from replication.jobs.models import Job
from replication.jobs.services.controls import lock_job
from replication.jobs.services.transitions import transition_steps
from replication.plans.domain.actions import DRILL
from replication.plans.domain.checks.findings import CheckContext
from replication.plans.domain.checks.registry import build_check_read_request
from replication.plans.domain.confirmation import validate_confirmation_text
from replication.plans.domain.plan import PairPlan, Plan
from replication.plans.selectors import get_pending_promotes


class StalenessCause(StrEnum):
    PLAN_REPLACED = auto()
    PAIR_LEFT_DRILL = auto()
    CHECKS_EXPIRED = auto()
    INTERRUPTION = auto()
    PAIR_CHANGED = auto()


class StaleResumePlanError(DomainError):
    """The confirmed resume plan is no longer valid, so the checks must run again."""

    code = "checks_outdated"

    def __init__(self, message: str, cause: StalenessCause) -> None:
        super().__init__(message)
        self.cause = cause


def run_resume_checks(job: Job, *, user: User, only_blocked: bool = False) -> DrillResumePlan:
    """Read the open pairs of the drill `job` from Google, and store and return the resulting resume plan.

    With `only_blocked`, the pairs that passed the previous checks are not read again. A drill that exceeds one minute's
    API quota can be checked in parts that way. Raise `DomainError` if no pair is open.
    """
    with authorize_and_audit(user, Role.OPERATOR, f"check the drill in job {job.pk}", request=job.request):
        open_keys = _require_open_pair_keys(job)
    previous = DrillResumePlan.objects.filter(job=job).first() if only_blocked else None
    passed_pair_plans = filter_resumable_pairs(previous.plan).pairs if previous else ()
    reused_pair_plans = [pair_plan for pair_plan in passed_pair_plans if pair_plan.key in open_keys]
    pairs = get_pair_states(open_keys - {pair_plan.key for pair_plan in reused_pair_plans}).values()
    read_requests = [(pair, build_check_read_request(DRILL, pair, is_planning=False)) for pair in pairs]
    # An unrecorded interruption must get an earlier timestamp than these checks.
    record_activity()
    observations = fetch_observations(get_netapp_client(), read_requests, get_project_ids_by_number(), timezone.now())
    with lock_job(job, user, "check the drill in") as transaction:
        pair_plans = job.request.plan.pairs_by_key
        lock_reasons = get_pair_locks()
        global_pause_reason = get_global_pause()
        pending_promote_ids = get_pending_promotes()
        contexts = [
            CheckContext(
                DRILL,
                pair_plans[key].kept_volume,
                pair,
                observations[key],
                lock_reason=lock_reasons.get(key, ""),
                global_pause_reason=global_pause_reason,
                configured_projects=settings.PROJECTS,
                pending_promote_id=pending_promote_ids.get(pair.destination),
            )
            for key, pair in save_observations(transaction, observations).items()
        ]
        plan = build_resume_plan(contexts, reused_pair_plans)
        resumable_pairs = filter_resumable_pairs(plan).pairs
        # The confirmation text names a volume only if there is a single pair, so the first one suffices.
        has_ambiguous_names = bool(resumable_pairs) and has_ambiguous_short_name(resumable_pairs[0])
        plan = replace(plan, has_ambiguous_names=has_ambiguous_names)
        resume_plan = DrillResumePlan(job=job, plan_text=to_json_text(plan))
        resume_plan.save()
        return resume_plan


def end_drill(
    job: Job,
    *,
    user: User,
    digest: str,
    confirmation_text: str,
    result: DrillResult,
    failed_pair_keys: Collection[str] = (),
    notes: str = "",
    is_attested: bool = False,
) -> None:
    """Record the results, and confirm the resume of each pair that passed the checks with `digest`.

    `result` applies to every pair except `failed_pair_keys`. A permanently blocked pair leaves the drill without a
    resume, and any other blocked pair stays in it. Raise `StaleResumePlanError` if the checks must run again, and
    `DomainError` if no pair can leave, or the notes, attestation or `confirmation_text` are missing or wrong.
    """
    with lock_job(job, user, "end the drill in") as transaction:
        plan = _get_current_resume_plan(transaction, job, digest)
        resumable_plan = filter_resumable_pairs(plan)
        ending_pair_plans = {
            pair_plan.key: pair_plan
            for pair_plan in plan.pairs
            if pair_plan.key in resumable_plan.pairs_by_key or find_permanent_block(pair_plan)
        }
        if not ending_pair_plans:
            raise DomainError(
                "No pair can be resumed yet, so the drill stays open. See the checks.", code="no_resumable_pairs"
            )
        results = {key: DrillResult.FAILED if key in failed_pair_keys else result for key in ending_pair_plans}
        if not notes and set(results.values()) != {DrillResult.PASSED}:
            raise DomainError(
                "Say in the notes what did not work or was not tested, for the report.", code="notes_required"
            )
        if resumable_plan.pairs:
            if not is_attested:
                raise DomainError(
                    "Make sure that no application has moved to a test copy, then tick the line that says so.",
                    code="risk_not_accepted",
                )
            validate_confirmation_text(resumable_plan, confirmation_text)

        _record_results(transaction, job, user, results, notes)
        for pair_plan in resumable_plan.pairs:
            _record_confirmation(transaction, job, user, pair_plan, confirmation_text, digest)
        steps = list(get_steps_awaiting_tester(job).filter(job_pair__pair__in=ending_pair_plans))
        transition_steps(
            transaction,
            job,
            steps,
            lambda step, pair, now: conclude_drill_step(
                step, pair, ending_pair_plans[pair.key], results[pair.key], now
            ),
            actor=user.username,
        )
        DrillResumePlan.objects.filter(job=job).delete()
        enqueue_step_partitions({(job.pk, step.partition_key) for step in steps})


def _require_open_pair_keys(job: Job) -> set[str]:
    keys = set(get_steps_awaiting_tester(job).values_list("job_pair__pair", flat=True))
    if not keys:
        raise DomainError("No pair in this job is waiting for its drill to end.", code="drill_not_open")
    return keys


def _get_current_resume_plan(transaction: AuditTransaction, job: Job, digest: str) -> Plan:
    """Return the plan with `digest` if it is still valid. The confirmation binds to what the tester saw (rule 4)."""
    open_keys = _require_open_pair_keys(job)
    resume_plan = DrillResumePlan.objects.filter(job=job).first()
    if resume_plan is None or resume_plan.digest != digest:
        raise StaleResumePlanError(
            "Someone has checked or ended the drill since that page was shown.", StalenessCause.PLAN_REPLACED
        )
    plan = resume_plan.plan
    if not open_keys.issuperset(plan.pairs_by_key):
        raise StaleResumePlanError(
            "A pair has left the drill since that page was shown.", StalenessCause.PAIR_LEFT_DRILL
        )
    check_times = [pair_plan.checked_at for pair_plan in plan.pairs]
    if transaction.now - min(check_times) > CHECKS_TTL:
        raise StaleResumePlanError("The checks were more than 15 minutes old.", StalenessCause.CHECKS_EXPIRED)
    interrupted_at = get_last_interruption_time()
    if interrupted_at and not all(interrupted_at < checked_at <= transaction.now for checked_at in check_times):
        raise StaleResumePlanError(
            "Mirrordeck was not running for a time after those checks.", StalenessCause.INTERRUPTION
        )
    pairs = refresh_pair_states(transaction, plan.pairs_by_key)
    pending_promote_ids = get_pending_promotes()
    for pair_plan in filter_resumable_pairs(plan).pairs:
        changes = find_resume_drift(pair_plan, pairs[pair_plan.key], pending_promote_ids.get(pair_plan.destination))
        if changes:
            message = f"{pair_plan.kept_volume.short_name} changed after its checks. {' '.join(changes)}"
            raise StaleResumePlanError(message, StalenessCause.PAIR_CHANGED)
    return plan


def _record_results(
    transaction: AuditTransaction, job: Job, user: User, results: dict[str, DrillResult], notes: str
) -> None:
    drills = list(job.drills.filter(pair__in=results))
    for drill in drills:
        result = results[drill.pair_id]
        drill.result = result
        drill.tester = user.username
        drill.notes = notes
        drill.result_recorded_at = transaction.now
        drill.test_duration = transaction.now - drill.stop_sent_at - drill.time_to_writable
        transaction.record_event(
            AuditEvent.DRILL_RESULT_RECORDED,
            describe_drill_result(job.request.plan.pairs_by_key[drill.pair_id], result),
            actor=user.username,
            request=job.request,
            pair_key=drill.pair_id,
            reason=notes,
            details={"verdict": result},
        )
    bulk_upsert(Drill, drills)


def _record_confirmation(
    transaction: AuditTransaction, job: Job, user: User, pair_plan: PairPlan, confirmation_text: str, digest: str
) -> None:
    transaction.record_event(
        AuditEvent.DRILL_CONFIRMED,
        f"Confirmed, on fresh checks, that the test writes on {pair_plan.peer_volume.short_name} are to be erased.",
        actor=user.username,
        request=job.request,
        pair_key=pair_plan.key,
        details={
            "typed": confirmation_text,
            "digest": digest,
            "checks": [finding.message for finding in pair_plan.findings],
            "risks": [risk.check_id for risk in pair_plan.accepted_risks],
            "lines": [finding.risk_statement for finding in pair_plan.findings if finding.risk_statement],
        },
    )
