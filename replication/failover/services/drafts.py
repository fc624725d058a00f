"""The wizard's four stages. Each takes the digest of the plan that its page displayed, so a stale tab is rejected."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta

from django.utils import timezone

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.audit.domain.events import AuditEvent
from replication.audit.domain.hash_chain import compute_json_digest
from replication.audit.domain.snapshots import build_pair_snapshot
from replication.audit.transaction import audited_transaction, authorize_and_audit, record_activity
from replication.audit.writer import AuditTransaction
from replication.common.errors import DomainError
from replication.common.formatting import format_timestamp
from replication.common.serialization import to_json_text, to_json_value
from replication.failover.selectors.approvals import get_approval_requirement
from replication.failover.selectors.planning import build_pair_plans, build_plan
from replication.failover.selectors.requests import find_plan_drift, list_draft_pairs
from replication.failover.services.approvals import process_submitted_request
from replication.groups.domain.splits import disclose_group_splits
from replication.groups.models import Group
from replication.groups.selectors.members import get_members_by_group
from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.observations import fetch_observations
from replication.inventory.models.pairs import Pair
from replication.inventory.selectors.pairs import get_pair_states
from replication.inventory.selectors.resources import get_project_ids_by_number, has_ambiguous_short_name
from replication.inventory.services.client import get_netapp_client
from replication.inventory.services.pairs import refresh_pair_states, save_observations
from replication.jobs.models import Job
from replication.plans.domain.actions import ACTIONS, Action, Goal, derive_action
from replication.plans.domain.approval import validate_maintenance_window
from replication.plans.domain.checks.registry import build_check_read_request
from replication.plans.domain.confirmation import require_single_direction, validate_confirmation_text
from replication.plans.domain.freshness import are_checks_fresh
from replication.plans.domain.plan import MAX_PLAN_PAIRS, MaintenanceWindow, Plan, PlanOptions
from replication.plans.domain.stages import compile_stages
from replication.plans.models import Draft, FailoverRequest

_DRAFT_RETENTION_PERIOD = timedelta(days=7)
_PROGRESS_INTERVAL_SECONDS = 0.5


class StaleChecksError(DomainError):
    """The draft's checks are too old, or a pair has changed since. They must be run again."""

    code = "checks_outdated"


def create_draft(
    *,
    user: User,
    pair_keys: Collection[str],
    suggested_action: Action | None = None,
    group: Group | None = None,
    previous_job: Job | None = None,
) -> Draft:
    """Create a draft at the intent stage, and delete those older than `_DRAFT_RETENTION_PERIOD`."""
    with authorize_and_audit(user, Role.OPERATOR, "start a request"), audited_transaction() as transaction:
        Draft.objects.filter(created_at__lt=transaction.now - _DRAFT_RETENTION_PERIOD).only("id").delete()
        if not pair_keys:
            raise DomainError("No pair is selected.", code="no_pairs")
        if len(pair_keys) > MAX_PLAN_PAIRS:
            raise DomainError(
                f"That is {len(pair_keys):,} pairs, and a plan holds {MAX_PLAN_PAIRS:,}. Take one project at a time.",
                code="too_many_pairs",
            )
        action_name = suggested_action.name if suggested_action else ""
        draft = Draft.objects.create(owner=user, action_name=action_name, group=group, previous_job=previous_job)
        draft.pairs.set(Pair.objects.filter(key__in=pair_keys).only("key"))
    return draft


def choose_draft_action(draft: Draft, *, user: User, goal: Goal, kept_volumes: Mapping[str, VolumeName]) -> None:
    """Derive the action from `goal` and `kept_volumes`, which is by pair key (rule 1), and run its checks."""
    with _edit_draft(draft, user, "choose what to do"):
        pairs = list_draft_pairs(draft)
        actions = {derive_action(goal, kept_volumes.get(pair.key, VolumeName()), pair) for pair in pairs}
        action = actions.pop() if len(actions) == 1 else None
        if action is None:
            message = "Choose one of each pair's two volumes to keep, on the same side for all of them."
            raise DomainError(message, code="invalid_kept_volume")
        draft.action_name = action.name
        draft.kept_volumes = dict(kept_volumes)
        draft.stage = Draft.Stage.INTENT
        draft.checked_plan_json = ""
        draft.plan_json = ""
    run_draft_checks(draft, user=user)


def run_draft_checks(draft: Draft, *, user: User, only_unread: bool = False) -> None:
    """Read the pairs from Google and store a new plan, with no overrides.

    `only_unread` keeps the results of the pairs that were read before. A plan that exceeds a minute's quota can then
    be checked in parts.
    """
    checked_intent = (draft.action_name, draft.kept_volumes)
    with authorize_and_audit(user, Role.OPERATOR, "run the checks"):
        if not draft.kept_volumes:
            raise DomainError("Choose what to do first.", code="action_required")
    action = ACTIONS[draft.action_name]
    previous_plan = draft.checked_plan if only_unread and draft.checked_plan_json else None
    pairs = get_pair_states(previous_plan.unread_pair_keys).values() if previous_plan else list_draft_pairs(draft)
    read_requests = [(pair, build_check_read_request(action, pair, is_planning=True)) for pair in pairs]
    record_activity()  # so that an interruption is dated before these checks
    observations = fetch_observations(
        get_netapp_client(),
        read_requests,
        get_project_ids_by_number(),
        timezone.now(),
        _build_progress_callback(draft, len(read_requests)),
    )
    members_by_group = get_members_by_group(draft.kept_volumes) if action.moves_active_volume else {}

    with _edit_draft(draft, user, "run the checks") as transaction:
        if checked_intent != (draft.action_name, draft.kept_volumes):
            raise DomainError("This draft was changed in another tab. Look at it again.", code="draft_changed")
        pair_plans = build_pair_plans(draft, save_observations(transaction, observations), observations)
        if previous_plan:
            pair_plans = previous_plan.pairs_by_key | pair_plans
        plan = build_plan(draft, pair_plans)
        if members_by_group:
            plan = disclose_group_splits(plan, members_by_group)
        draft.stage = Draft.Stage.CHECKS
        draft.checked_plan_json = to_json_text(plan)
        draft.plan_json = draft.checked_plan_json
        draft.total_pair_count = 0


def _build_progress_callback(draft: Draft, total_count: int) -> Callable[[int], None]:
    """Return a throttled callback that stores the progress in the database, where another process can serve it."""
    next_save_time = time.monotonic() + _PROGRESS_INTERVAL_SECONDS

    def save_progress(read_count: int) -> None:
        nonlocal next_save_time
        if time.monotonic() > next_save_time:
            Draft.objects.filter(id=draft.id).update(read_pair_count=read_count, total_pair_count=total_count)
            next_save_time = time.monotonic() + _PROGRESS_INTERVAL_SECONDS

    return save_progress


def apply_plan_options(draft: Draft, options: PlanOptions) -> Plan:
    """Return the checked plan with `options` applied. Excluding pairs changes which groups the plan splits."""
    plan = draft.checked_plan.apply_options(options)
    if plan.excluded_pairs and plan.action.moves_active_volume:
        return disclose_group_splits(plan, get_members_by_group(plan.pairs_by_key))
    return plan


def accept_checks(draft: Draft, *, user: User, digest: str, options: PlanOptions) -> None:
    """Apply `options` and advance to the review. Raise `DomainError` if the resulting plan is empty or blocked."""
    with _edit_draft(draft, user, "pass the checks"):
        _require_displayed_plan(draft, Draft.Stage.CHECKS, digest)
        plan = apply_plan_options(draft, options)
        if not plan.pairs:
            raise DomainError("That leaves out every pair.", code="no_pairs")
        _require_unblocked(plan)
        draft.stage = Draft.Stage.REVIEW
        plan = replace(plan, has_ambiguous_names=has_ambiguous_short_name(plan.pairs[0]))
        draft.plan_json = to_json_text(compile_stages(plan))


def accept_review(draft: Draft, *, user: User, digest: str) -> None:
    with _edit_draft(draft, user, "pass the review"):
        _require_displayed_plan(draft, Draft.Stage.REVIEW, digest)
        draft.stage = Draft.Stage.CONFIRM


def submit_draft(
    draft: Draft,
    *,
    user: User,
    digest: str,
    reason: str,
    ticket: str,
    confirmation_text: str,
    requires_manual_start: bool = False,
    window: MaintenanceWindow | None = None,
    token_name: str = "",
    idempotency_key: str = "",
    idempotency_digest: str = "",
) -> FailoverRequest:
    """Create the draft's request, or return the existing one for the draft or for `idempotency_key`.

    A request that needs no approver starts its job here. A `window` implies a manual start: no job starts on a timer.
    Raise `StaleChecksError` if the checks must be run again, and `DomainError` for any other invalid input.
    """
    with (
        authorize_and_audit(user, Role.OPERATOR, "submit a request", pair_key=_get_single_pair_key(draft)),
        audited_transaction() as transaction,
    ):
        _reload_own_draft(draft, user)
        existing_request = FailoverRequest.objects.filter(draft=draft).first()
        if not existing_request and idempotency_key:
            existing_request = FailoverRequest.objects.filter(requester=user, idempotency_key=idempotency_key).first()
        if existing_request:
            return existing_request

        _require_displayed_plan(draft, Draft.Stage.CONFIRM, digest)
        plan = draft.plan
        _require_unblocked(plan)
        validate_confirmation_text(plan, confirmation_text)
        if window:
            validate_maintenance_window(window, transaction.now)
        if not ticket and get_approval_requirement(plan).requires_ticket:
            message = "The policy for these pairs requires a ticket. Give its number or address."
            raise DomainError(message, code="ticket_required")
        _require_current_checks(transaction, plan)

        plan_json = to_json_value(replace(plan, window=window))
        request = FailoverRequest.objects.create(
            draft=draft,
            requester=user,
            requester_name=user.username,
            created_at=transaction.now,
            action_name=plan.action_name,
            title=plan.title,
            plan_json=plan_json,
            digest=compute_json_digest(plan_json),
            reason=reason,
            ticket=ticket,
            token_name=token_name,
            idempotency_key=idempotency_key,
            idempotency_digest=idempotency_digest,
            requires_manual_start=requires_manual_start or window is not None,
        )
        request.pairs.set(Pair.objects.filter(key__in=plan.pairs_by_key).only("key"))
        _record_submission(transaction, request, draft)
        process_submitted_request(transaction, request)
        return request


def _require_current_checks(transaction: AuditTransaction, plan: Plan) -> None:
    if not all(are_checks_fresh(pair_plan.checked_at, transaction.now) for pair_plan in plan.pairs):
        raise StaleChecksError("The checks were more than 15 minutes old.")
    if drift_by_pair := find_plan_drift(plan, refresh_pair_states(transaction, plan.pairs_by_key)):
        pair_key, messages = next(iter(drift_by_pair.items()))
        kept_name = plan.pairs_by_key[pair_key].kept_volume.short_name
        raise StaleChecksError(" ".join([f"{kept_name} changed after its checks.", *messages]))


def _record_submission(transaction: AuditTransaction, request: FailoverRequest, draft: Draft) -> None:
    plan = draft.plan
    for pair_plan in plan.pairs:
        transaction.record_event(
            AuditEvent.REQUEST_SUBMITTED,
            f"Request {request.id} is submitted: {request.title}.",
            actor=request.requester_name,
            request=request,
            pair_key=pair_plan.key,
            details={
                "before": build_pair_snapshot(pair_plan),
                "kept": pair_plan.kept_volume,
                "overwritten": pair_plan.overwritten_volume,
                "lines": list(plan.get_risk_statements(pair_plan).values()),
                "risks": [risk.check_id for risk in pair_plan.accepted_risks],
                "ticket": request.ticket,
                "digest": request.digest,
                "token": request.token_name,
                "drafted": format_timestamp(draft.created_at),
                "checked": format_timestamp(pair_plan.checked_at),
            },
        )


@contextmanager
def _edit_draft(draft: Draft, user: User, operation_name: str) -> Iterator[AuditTransaction]:
    """Open a transaction and reload `draft`, which must be the user's and unsubmitted. Save it on exit."""
    with (
        authorize_and_audit(user, Role.OPERATOR, operation_name, pair_key=_get_single_pair_key(draft)),
        audited_transaction() as transaction,
    ):
        _reload_own_draft(draft, user)
        if FailoverRequest.objects.filter(draft=draft).exists():
            raise DomainError("This draft has been submitted, and its plan cannot change.", code="draft_submitted")
        yield transaction
        draft.save()


def _reload_own_draft(draft: Draft, user: User) -> None:
    draft.refresh_from_db()
    if draft.owner_id != user.pk:
        raise DomainError("This draft is someone else's. Start your own from the pair's page.", code="not_owner")


def _get_single_pair_key(draft: Draft) -> str:
    pair_keys = list(draft.pairs.values_list("key", flat=True)[:2])
    return pair_keys[0] if len(pair_keys) == 1 else ""


def _require_displayed_plan(draft: Draft, stage: Draft.Stage, digest: str) -> None:
    if draft.stage < stage:
        raise DomainError("An earlier step is not complete. No step can be skipped.", code="stage_incomplete")
    if digest != draft.digest:
        message = "The plan is not the one that page showed: it changed, perhaps in another tab. Read it again."
        raise DomainError(message, code="plan_changed")


def _require_unblocked(plan: Plan) -> None:
    for pair_plan in plan.pairs:
        if findings := plan.get_blocking_findings(pair_plan.key):
            raise DomainError(f"{findings[0].message} {findings[0].remedy}", code="plan_blocked")
    require_single_direction(plan)
