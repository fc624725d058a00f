"""Previewing and submitting a plan through the API. Each call runs the wizard's services, so the same rules apply."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.audit.domain.hash_chain import compute_json_digest
from replication.audit.transaction import authorize_and_audit
from replication.common.errors import DomainError
from replication.common.serialization import to_json_value
from replication.failover.services.approvals import withdraw_request
from replication.failover.services.drafts import (
    accept_checks,
    accept_review,
    apply_plan_options,
    choose_draft_action,
    create_draft,
    submit_draft,
)
from replication.groups.models import Group
from replication.groups.selectors.members import get_group_members
from replication.integrations.netapp.names import VolumeName
from replication.inventory.models.pairs import Pair
from replication.inventory.selectors.resources import get_project_ids_by_number
from replication.inventory.selectors.volumes import get_unpaired_volumes
from replication.plans.domain.actions import ACTIONS
from replication.plans.domain.confirmation import get_confirmation_text, require_single_direction
from replication.plans.domain.plan import MaintenanceWindow, Plan, PlanOptions
from replication.plans.domain.volume_selectors import PairVolumes, VolumeSelector, resolve_kept_volumes
from replication.plans.models import Draft, FailoverRequest


@dataclass(frozen=True)
class PlanParameters:
    action_name: str
    selectors: Sequence[VolumeSelector]
    group_name: str
    options: PlanOptions


@dataclass(frozen=True)
class Submission:
    plan_parameters: PlanParameters
    reason: str
    ticket: str
    requires_manual_start: bool
    window: MaintenanceWindow | None


class PlanBlockedError(DomainError):
    """`plan` has blocking findings."""

    def __init__(self, cause: DomainError, plan: Plan) -> None:
        super().__init__(str(cause), code=cause.code)
        self.plan = plan


class IdempotencyConflictError(DomainError):
    """The idempotency key belongs to a request that was submitted with a different body."""

    code = "key_reused"


def preview_plan(parameters: PlanParameters, *, user: User) -> Plan:
    """Run the checks and return the plan, which may be blocked."""
    plan = apply_plan_options(_create_checked_draft(parameters, user), parameters.options)
    require_single_direction(plan)
    return plan


def submit_with_token(
    submission: Submission, *, user: User, token_name: str, idempotency_key: str
) -> tuple[FailoverRequest, bool]:
    """Return the request for `idempotency_key`, and whether this call created it.

    Concurrent calls each check their own draft, and `submit_draft` accepts the first. A rejected call leaves the key
    unused. Raise `PlanBlockedError`, `IdempotencyConflictError` or another `DomainError`.
    """
    digest = compute_idempotency_digest(submission)
    requests_with_key = FailoverRequest.objects.filter(requester=user, idempotency_key=idempotency_key)
    request = requests_with_key.first()
    is_created = False
    if request is None:
        try:
            draft = _create_reviewed_draft(submission.plan_parameters, user)
            request = submit_draft(
                draft,
                user=user,
                digest=draft.digest,
                reason=submission.reason,
                ticket=submission.ticket,
                # The caller has named every volume, which is more specific than the confirmation text.
                confirmation_text=get_confirmation_text(draft.plan),
                requires_manual_start=submission.requires_manual_start,
                window=submission.window,
                token_name=token_name,
                idempotency_key=idempotency_key,
                idempotency_digest=digest,
            )
            is_created = request.draft_id == draft.id
        except DomainError:
            # The job of a concurrent call with the same key may be what blocked this one.
            request = requests_with_key.first()
            if request is None:
                raise
    if request.idempotency_digest != digest:
        with authorize_and_audit(user, Role.OPERATOR, "file a request"):
            message = f"That key filed request {request.id}, which asks for something else. Use a new key."
            raise IdempotencyConflictError(message)
    return request, is_created


def compute_idempotency_digest(submission: Submission) -> str:
    """Hash `submission` as release 0.1.0 did.

    Digests are stored, so every key below is fixed, and a newer option is included only when it is used.
    """
    parameters = submission.plan_parameters
    options = parameters.options
    window = submission.window
    options_document = {
        "overrides": options.overrides,
        "leave_out": (),
        "force": options.should_force_stop,
        "backup": options.should_back_up,
    }
    if options.vaults:
        options_document["vaults"] = options.vaults
    document = {
        "wish": {
            "action_name": parameters.action_name,
            "pairs": [
                {"keep": selector.kept_name, "overwrite": selector.overwritten_name}
                for selector in parameters.selectors
            ],
            "group": parameters.group_name,
            "choices": options_document,
        },
        "reason": submission.reason,
        "ticket": submission.ticket,
        "hold": submission.requires_manual_start,
        "window": {"start": window.start, "end": window.end} if window else None,
    }
    return compute_json_digest(to_json_value(document))


def withdraw_with_token(request: FailoverRequest, *, user: User) -> None:
    """Withdraw `request` for a token of `user`. Raise `DomainError` if it was not submitted through the API."""
    with authorize_and_audit(user, Role.OPERATOR, f"withdraw request {request.id}"):
        if not request.token_name:
            message = "A person filed this request, so a token cannot withdraw it. Use its page."
            raise DomainError(message, code="not_filed_by_token")
    withdraw_request(request, user=user)


def _create_checked_draft(parameters: PlanParameters, user: User) -> Draft:
    action = ACTIONS[parameters.action_name]
    operation_name = f"plan a {action.name} through the API"
    with authorize_and_audit(user, Role.OPERATOR, operation_name):
        rows = Pair.objects.filter(removed_at=None).values_list("key", "source", "destination")
        pairs = (PairVolumes(key, VolumeName(source), VolumeName(destination)) for key, source, destination in rows)
        kept_volumes = resolve_kept_volumes(
            action, parameters.selectors, pairs, get_unpaired_volumes(), get_project_ids_by_number()
        )
        group = _get_containing_group(parameters.group_name, kept_volumes) if parameters.group_name else None
    draft = create_draft(user=user, pair_keys=kept_volumes, group=group)
    choose_draft_action(draft, user=user, goal=action.goal, kept_volumes=kept_volumes)
    with authorize_and_audit(user, Role.OPERATOR, operation_name):
        if draft.action_name != action.name:
            message = "A mirror's direction changed just now. Look at the pair before you ask again."
            raise DomainError(message, code="direction_changed")
    return draft


def _create_reviewed_draft(parameters: PlanParameters, user: User) -> Draft:
    draft = _create_checked_draft(parameters, user)
    try:
        accept_checks(draft, user=user, digest=draft.digest, options=parameters.options)
    except DomainError as error:
        plan = draft.checked_plan.apply_options(parameters.options)
        if plan.is_blocked:
            raise PlanBlockedError(error, plan) from error
        raise
    accept_review(draft, user=user, digest=draft.digest)
    return draft


def _get_containing_group(group_name: str, kept_volumes: Mapping[str, VolumeName]) -> Group:
    """Return the named group. Raise `DomainError` unless it exists and has every pair of `kept_volumes`."""
    group = Group.objects.filter(name__iexact=group_name).first()
    if group is None:
        raise DomainError(f"There is no group named {group_name}.", code="not_found")
    if nonmember_keys := kept_volumes.keys() - get_group_members(group).keys():
        kept_name = kept_volumes[min(nonmember_keys)].short_name
        raise DomainError(f"The pair of {kept_name} is not in the group {group.name}.", code="not_in_group")
    return group
