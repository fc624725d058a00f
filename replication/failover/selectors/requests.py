"""The drift of plans from the current state of their pairs, and the expiry of pending requests."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from replication.common.bulk import read_dataclasses
from replication.failover.selectors.approvals import get_approval_status
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.reconciliation import get_effective_state
from replication.inventory.selectors.pairs import get_pair_states
from replication.jobs.selectors.jobs import get_promoting_job_ids
from replication.plans.domain.approval import REQUEST_TTL, PendingRequirement, get_expiry_reason
from replication.plans.domain.drift import find_pair_drift, should_yield_to_running_promote
from replication.plans.domain.plan import Plan
from replication.plans.models import Draft, FailoverRequest

# The messages that describe each drifted pair, by pair key. A pair with no drift has no key.
type DriftByPair = dict[str, list[str]]


@dataclass(frozen=True, slots=True)
class PendingRequest:
    request: FailoverRequest
    next_requirement: PendingRequirement
    # Empty while the request can still be approved or committed.
    expiry_reason: str


def find_plan_drift(plan: Plan, pairs: Mapping[str, PairState]) -> DriftByPair:
    promoting_job_ids = get_promoting_job_ids(pairs)
    drift_by_pair = {}
    for pair_plan in plan.pairs:
        if pair_plan.key in promoting_job_ids and should_yield_to_running_promote(plan.action, pair_plan):
            drift_by_pair[pair_plan.key] = [f"Job {promoting_job_ids[pair_plan.key]} is already promoting this pair."]
        elif messages := find_pair_drift(plan.action, pair_plan, pairs[pair_plan.key]):
            drift_by_pair[pair_plan.key] = messages
    return drift_by_pair


def find_current_plan_drift(plan: Plan, now: datetime) -> DriftByPair:
    pairs = get_pair_states(plan.pairs_by_key)
    return find_plan_drift(plan, {key: get_effective_state(pair, now) for key, pair in pairs.items()})


def list_draft_pairs(draft: Draft) -> list[PairState]:
    return sorted(read_dataclasses(PairState, draft.pairs.all()), key=lambda pair: pair.source)


def describe_pending_requests(requests: Iterable[FailoverRequest], now: datetime) -> list[PendingRequest]:
    """Return what each of `requests` waits for at `now`, and whether it has expired."""
    descriptions = []
    for request in requests:
        status = get_approval_status(request, now)
        expiry_reason = get_expiry_reason(request.plan, request.created_at, status, now)
        descriptions.append(PendingRequest(request, status.next_requirement, expiry_reason))
    return descriptions


def get_expired_request_ids(requests: Iterable[FailoverRequest], now: datetime) -> set[int]:
    """Return the ids of the expired ones among the pending `requests`. Only those that can expire cost any queries."""
    candidates = (
        request for request in requests if request.requires_manual_start or request.created_at <= now - REQUEST_TTL
    )
    return {pending.request.id for pending in describe_pending_requests(candidates, now) if pending.expiry_reason}
