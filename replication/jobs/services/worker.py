"""The job worker. For one partition of a job, it leases the due steps, reads, commits decisions, and then sends."""

import logging
import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import timezone
from structlog.contextvars import bind_contextvars

from replication.audit.domain.events import AuditEvent
from replication.audit.transaction import audited_transaction, record_activity
from replication.audit.writer import AuditTransaction
from replication.common.task_queue import enqueue_step_partitions
from replication.inventory.domain.pair_state import PairState
from replication.inventory.selectors.resources import get_project_locations
from replication.inventory.services.pairs import save_pairs
from replication.jobs.domain.state_machine import apply_internal_error, apply_response, decide_transition
from replication.jobs.domain.step import StepContext, StepPhase, StepState, Transition
from replication.jobs.domain.step_type import Accepted, OutcomeUnknown, Response
from replication.jobs.models import Job, Step
from replication.jobs.selectors.contexts import LoadedStep, load_job_context, load_steps
from replication.jobs.selectors.jobs import get_jobs, get_steps
from replication.jobs.services.drivers import STEP_DRIVERS, AnyStepDriver, ObservedStep, log_step_errors
from replication.jobs.services.transitions import StepUpdate, abandon_steps, commit_transitions
from replication.jobs.services.worker_slots import try_acquire_slot
from replication.plans.domain.actions import PROMOTE
from replication.plans.models import FailoverRequest, load_stored_plan

logger = logging.getLogger("mirrordeck.jobs")

# Steps per lease. The batch's transactions hold the write lock, so this bounds how long other writers wait.
BATCH_SIZE = 100
# The time that a worker has to commit after its requests have timed out.
COMMIT_GRACE_PERIOD = timedelta(seconds=3)
# The minimum delay between polls of a job's operations, for each of its pairs. Otherwise polling a large job's first
# operations takes the processor from sending its last calls.
POLL_DELAY_PER_PAIR = timedelta(milliseconds=3)
_RESPONSE_BATCH_SECONDS = 0.5


@dataclass(frozen=True)
class CommittedRequest:
    """A request whose step has been committed as `SENDING`, so that it may be sent."""

    step_id: int
    context: StepContext[PairState | None]

    @property
    def step(self) -> StepState:
        return self.context.step


def get_due_partitions() -> set[tuple[int, str]]:
    """Return the job id and partition key of each partition that has a due step."""
    return set(Step.objects.filter(due_at__lte=timezone.now()).order_by().values_list("job", "partition_key"))


def enqueue_due_partitions() -> None:
    enqueue_step_partitions(get_due_partitions())


def run_due_steps(job_id: int, partition_key: str) -> None:
    """Advance a partition's steps until none is due. This is safe at any time, from any number of workers."""
    bind_contextvars(job_id=job_id)
    is_promote = FailoverRequest.objects.filter(id=job_id, action_name=PROMOTE.name).exists()
    with try_acquire_slot(is_promote=is_promote, location=partition_key.rpartition("/")[2]) as has_slot:
        while has_slot and (lease := acquire_lease(job_id, partition_key)):
            observations = fetch_step_observations(job_id, lease)
            requests = commit_decisions(job_id, lease, observations)
            _send_requests(job_id, requests)


def acquire_lease(job_id: int, partition_key: str) -> uuid.UUID | None:
    """Lease a batch of the partition's due steps. Return None if there is none, or another worker leased them."""
    now = timezone.now()
    partition = Step.objects.filter(job=job_id, partition_key=partition_key)
    phases_by_id = dict(partition.filter(due_at__lte=now).order_by("due_at").values_list("id", "phase")[:BATCH_SIZE])
    if not phases_by_id:
        return None
    is_in_batch = Q(id__in=phases_by_id, due_at__lte=now)
    if StepPhase.RUNNING in phases_by_id.values():
        is_in_batch |= Q(phase=StepPhase.RUNNING, lease=None)  # one listing returns all their operations
    lease = uuid.uuid4()
    leased_count = partition.filter(is_in_batch).update(lease=lease, due_at=_get_lease_expiry(now))
    return lease if leased_count else None


def fetch_step_observations(job_id: int, lease: uuid.UUID) -> dict[int, object]:
    """Return the observations of the leased steps, by step id. The lease is renewed while the reads run."""
    record_activity()  # so that an interruption is dated before these reads
    job = get_jobs().get(pk=job_id)
    if not _is_stored_plan_approved(job):  # it may not even list these steps, and `commit_decisions` cancels them
        return {}
    now = timezone.now()
    job_context = load_job_context(job)
    readers = [
        driver.prepare_reads({step.row.id: step.build_context(job_context) for step in steps}, now)
        for driver, steps in _group_by_driver(load_steps(get_steps(job).filter(lease=lease))).items()
    ]
    with ThreadPoolExecutor(max(len(readers), 1)) as pool:
        futures = [pool.submit(reader) for reader in readers]
        while wait(futures, timeout=settings.GOOGLE_TIMEOUT / 2).not_done:
            Step.objects.filter(job=job_id, lease=lease).update(due_at=_get_lease_expiry(timezone.now()))
    observations: dict[int, object] = {}
    for future in futures:
        try:
            observations.update(future.result())
        except Exception:
            logger.exception("Reading for the steps of job %s failed.", job_id)
    return observations


def commit_decisions(job_id: int, lease: uuid.UUID, observations: Mapping[int, object]) -> list[CommittedRequest]:
    """Commit the next transition of each step that still has `lease`, and return the requests to send."""
    with audited_transaction() as transaction:
        job = get_jobs().get(pk=job_id)
        rows = get_steps(job).filter(lease=lease)
        if not _is_stored_plan_approved(job):
            abandon_steps(transaction, job, rows, "The stored plan is not the one that was approved.")
            return []
        steps = load_steps(rows)
        observed_steps = _store_observations(transaction, job, steps, observations)
        job_context = load_job_context(job)  # only now, because an observation can lock a pair
        updates = []
        requests = []
        unchanged_delays = {}
        for step in steps:
            observed = observed_steps.get(step.row.id)
            context = (replace(step, pair=observed.pair) if observed else step).build_context(job_context)
            transition = _decide_transition(job, step.row, context, observed, transaction.now) if observed else None
            if observed is None or transition is None:
                transition = apply_internal_error(step.row.step_type, context.step, context.pair, transaction.now)
            elif transition.step.phase is StepPhase.SENDING:
                # No worker leases the step again until its request has timed out.
                transition = replace(transition, delay=job_context.request_timeout + COMMIT_GRACE_PERIOD)
                sending_context = replace(context, step=transition.step, pair=transition.pair)
                requests.append(CommittedRequest(step.row.id, sending_context))
            elif transition.delay and _is_unchanged_poll(observed, transition):
                unchanged_delays[step.row.id] = transition.delay
                continue
            updates.append(StepUpdate(step.row, context.pair, transition))
        if unchanged_delays:  # the usual result of polling, after which the partition's operations are polled together
            due_at = transaction.now + min(unchanged_delays.values())
            Step.objects.filter(id__in=unchanged_delays).update(lease=None, due_at=due_at)
        commit_transitions(transaction, job, updates)
    return requests


def send_request(request: CommittedRequest) -> Response:
    """Send `request` once. Never raises, because the other responses of its batch must still be stored."""
    step = request.step
    try:
        return STEP_DRIVERS[step.type_name].send_request(request.context)
    except Exception:
        logger.exception("Sending %s to %s failed.", step.type_name, step.target)
        return OutcomeUnknown("Mirrordeck failed while it made the call. The worker's log has the error.")


def record_responses(job_id: int, responses: Sequence[tuple[CommittedRequest, Response]]) -> None:
    """Store `responses`. This needs no lease, because a response is useful however late it is."""
    with audited_transaction() as transaction:
        job = get_jobs().get(pk=job_id)
        rows = get_steps(job).filter(id__in=[request.step_id for request, _ in responses])
        steps_by_id = {step.row.id: step for step in load_steps(rows)}
        updates = []
        for request, response in responses:
            step = steps_by_id[request.step_id]
            is_latest_attempt = step.state.deadline == request.step.deadline
            if is_latest_attempt and step.state.phase in (StepPhase.SENDING, StepPhase.UNKNOWN):
                with log_step_errors(step.row.id, step.pair):  # the step then continues as after a lost response
                    transition = apply_response(step.row.step_type, step.state, step.pair, response, transaction.now)
                    updates.append(StepUpdate(step.row, step.pair, _throttle_polling(job, transition)))
            elif isinstance(response, Accepted):
                _record_late_operation(transaction, job, step, response.operation_name)
        commit_transitions(transaction, job, updates)


def _get_lease_expiry(now: datetime) -> datetime:
    return now + timedelta(seconds=2 * settings.GOOGLE_TIMEOUT) + COMMIT_GRACE_PERIOD


def _group_by_driver(steps: Iterable[LoadedStep]) -> dict[AnyStepDriver, list[LoadedStep]]:
    steps_by_driver = defaultdict(list)
    for step in steps:
        steps_by_driver[STEP_DRIVERS[step.state.type_name]].append(step)
    return steps_by_driver


def _is_stored_plan_approved(job: Job) -> bool:
    digest = job.request.digest
    return job.request.approved_digest == digest and load_stored_plan(job.pk, digest).has_expected_digest


def _store_observations(
    transaction: AuditTransaction, job: Job, steps: Iterable[LoadedStep], observations: Mapping[int, object]
) -> dict[int, ObservedStep[PairState | None, object]]:
    """Return the steps whose observation was read and applied, by step id."""
    observed_steps: dict[int, ObservedStep[PairState | None, object]] = {}
    for driver, driver_steps in _group_by_driver(step for step in steps if step.row.id in observations).items():
        batch = {step.row.id: ObservedStep(step.state, step.pair, observations[step.row.id]) for step in driver_steps}
        observed_steps.update(driver.store_observations(transaction, job, batch))
    return observed_steps


def _decide_transition(
    job: Job,
    row: Step,
    context: StepContext[PairState | None],
    observed: ObservedStep[PairState | None, object],
    now: datetime,
) -> Transition[PairState | None] | None:
    """Return the step's next transition, or None if deciding raised an exception."""
    with log_step_errors(row.id, context.pair):
        return _throttle_polling(job, decide_transition(row.step_type, context, observed.observation, now))
    return None


def _is_unchanged_poll(
    observed: ObservedStep[PairState | None, object], transition: Transition[PairState | None]
) -> bool:
    if observed.step.phase is not StepPhase.RUNNING or observed.is_pair_refreshed:
        return False
    return transition.step == observed.step and transition.pair == observed.pair


def _throttle_polling(job: Job, transition: Transition[PairState | None]) -> Transition[PairState | None]:
    if transition.step.phase is StepPhase.RUNNING and transition.delay:
        return replace(transition, delay=max(transition.delay, POLL_DELAY_PER_PAIR * len(job.request.plan.pairs)))
    return transition


def _send_requests(job_id: int, requests: list[CommittedRequest]) -> None:
    """Send `requests` concurrently. Responses are stored as they arrive, so that a hanging request delays no other."""
    for request in requests:
        logger.info("Sending %s to %s.", request.step.type_name, request.step.target)
    with ThreadPoolExecutor(BATCH_SIZE) as pool:
        pending_requests = {pool.submit(send_request, request): request for request in requests}
        while pending_requests:
            if completed := wait(pending_requests, timeout=_RESPONSE_BATCH_SECONDS).done:
                record_responses(job_id, [(pending_requests.pop(future), future.result()) for future in completed])


def _record_late_operation(transaction: AuditTransaction, job: Job, step: LoadedStep, operation_name: str) -> None:
    pair = step.pair
    if pair and operation_name in pair.known_operation_names:
        return
    transaction.record_event(
        AuditEvent.STEP_LATE_RESULT,
        f"Google accepted the {step.state.type_name} call after its job had stopped waiting for the reply.",
        request=job.request,
        pair_key=step.row.pair_key or "",
        operation=operation_name,
    )
    updated_pair = step.row.step_type.record_late_operation(pair, operation_name)
    if updated_pair != pair:
        save_pairs([updated_pair], get_project_locations(), transaction.now)
