"""Creating a request's job, in the transaction of the approval, commit or break-glass that allows it."""

from datetime import datetime

from replication.audit.writer import AuditTransaction
from replication.common.errors import DomainError
from replication.failover.selectors.requests import DriftByPair, find_current_plan_drift
from replication.failover.services.request_events import close_request
from replication.inventory.domain.reconciliation import get_effective_state
from replication.inventory.selectors.pairs import get_pair_states
from replication.jobs.models import Job
from replication.jobs.selectors.jobs import describe_active_job, get_active_job_pairs, get_promoting_job_ids
from replication.jobs.services.creation import create_job
from replication.jobs.services.transitions import abandon_job_pairs
from replication.plans.domain.drift import is_already_promoted
from replication.plans.models import FailoverRequest


def void_request_if_drifted(transaction: AuditTransaction, request: FailoverRequest) -> DriftByPair | None:
    """Return the drift of the request's pairs. If every pair has drifted, void the request and return None."""
    plan = request.plan
    drift_by_pair = find_current_plan_drift(plan, transaction.now)
    if len(drift_by_pair) < len(plan.pairs):
        return drift_by_pair
    close_request(transaction, request, FailoverRequest.Status.VOID, " ".join(drift_by_pair[plan.pairs[0].key]))
    return None


def start_job(
    transaction: AuditTransaction,
    request: FailoverRequest,
    drift_by_pair: DriftByPair,
    *,
    expires_at: datetime,
    actor: str,
    reason: str,
) -> Job:
    """Close `request` as approved for `reason`, and create its job without the pairs in `drift_by_pair`.

    If another job holds a pair, an emergency action takes it over, and any other action raises `DomainError`.
    """
    plan = request.plan
    pair_keys = plan.pairs_by_key.keys() - drift_by_pair.keys()
    active_job_pairs = get_active_job_pairs(pair_keys)
    if active_job_pairs and not plan.action.is_emergency:
        pair_key, job_pair = next(iter(active_job_pairs.items()))
        kept_name = plan.pairs_by_key[pair_key].kept_volume.short_name
        raise DomainError(f"{describe_active_job(job_pair)} is working on {kept_name}. Wait for it.", code="pair_busy")

    request.approved_digest = request.digest
    request.save(update_fields=["approved_digest"])
    close_request(transaction, request, FailoverRequest.Status.APPROVED, reason, actor=actor)
    abandon_job_pairs(transaction, active_job_pairs.values(), f"Job {request.id} took the pair over to promote it.")
    promoted_keys = {
        key
        for key, pair in get_pair_states(drift_by_pair).items()
        if is_already_promoted(plan.action, plan.pairs_by_key[key], get_effective_state(pair, transaction.now))
    }
    job = create_job(transaction, request, drift_by_pair, promoted_keys, expires_at)
    # A sync causes no drift and by default needs no approval, so it must not void other requests.
    if plan.action.changes_mirror:
        _void_competing_requests(transaction, request, pair_keys)
    return job


def _void_competing_requests(transaction: AuditTransaction, request: FailoverRequest, pair_keys: set[str]) -> None:
    """Void each pending request that has only pairs in `pair_keys`, so that concurrent requests result in one job.

    Rule 8: a pending promote is voided only by a running promote.
    """
    competing_requests = list(FailoverRequest.objects.pending().filter(pairs__requests=request).distinct())
    if not competing_requests:
        return
    promoting_keys = set(get_promoting_job_ids(pair_keys))
    for competing_request in competing_requests:
        taken_keys = promoting_keys if competing_request.plan.action.is_emergency else pair_keys
        if competing_request.plan.pairs_by_key.keys() <= taken_keys:
            reason = f"Request {request.id} for the same pair was approved first."
            close_request(transaction, competing_request, FailoverRequest.Status.VOID, reason)
