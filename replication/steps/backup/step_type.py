"""The safety backup of a volume that is about to be overwritten. It is done when the backup's state is READY."""

from dataclasses import replace
from datetime import datetime, timedelta

from replication.accounts.domain.roles import Role
from replication.integrations.netapp.calls import ApiMethod, MutationRequest
from replication.integrations.netapp.denials import PERMISSION_DENIED_CATEGORIES
from replication.integrations.netapp.timing import MAX_CLOCK_SKEW
from replication.integrations.netapp.types import ApiFailure, ErrorCategory, ReadRequest
from replication.inventory.domain.pair_state import PairState
from replication.jobs.domain.prompts import TIMEOUT_OPTIONS, build_try_again_option
from replication.jobs.domain.step import StepPhase, StepState, Transition
from replication.jobs.domain.step_type import (
    Accepted,
    Delivery,
    Milestone,
    OperatorInput,
    PromptOption,
    Rejected,
    Response,
)
from replication.steps.netapp.context import NetAppObservation, PairContext
from replication.steps.netapp.step_type import NetAppStepType
from replication.steps.netapp.transitions import finish_step, prompt_operator, retry_step, schedule_poll

BACKUP_FAILED_PROMPT = "backup-failed"
BACKUP_OVERDUE_PROMPT = "backup-overdue"

MAX_LOST_CALL_RETRIES = 3
# Google runs only a few backups at once, so those of a large job are retried for up to a day.
MAX_BUSY_RETRIES = 2880

_RETRYABLE_ERRORS = (ErrorCategory.QUOTA, ErrorCategory.BUSY, ErrorCategory.NOT_SENT)
_WAITING_MESSAGE = "Waiting for the safety backup to be ready."


def _skip_backup(operator_input: OperatorInput[PairState]) -> Transition:
    message = f"Going on without a safety backup: “{operator_input.comment}”"
    return finish_step(operator_input.step, operator_input.pair, StepPhase.DONE, message)


# This removes a part of the approved plan, so it needs an approver.
_SKIP_OPTION = PromptOption(
    "go-without-backup",
    "Overwrite without a backup",
    _skip_backup,
    role=Role.APPROVER,
    requires_comment=True,
    comment_hint="required to go without the backup",
    is_dangerous=True,
)


class BackupStepType(NetAppStepType):
    name = ApiMethod.BACKUP.value
    label = "Safety backup"
    # The backup's name is its idempotency key.
    delivery = Delivery.IDEMPOTENT
    completion_timeout = timedelta(hours=1)
    timeout_prompt = BACKUP_OVERDUE_PROMPT
    prompts = {
        BACKUP_FAILED_PROMPT: (build_try_again_option("Try the backup again"), _SKIP_OPTION),
        BACKUP_OVERDUE_PROMPT: (*TIMEOUT_OPTIONS, _SKIP_OPTION),
    }

    def get_target(self, step: StepState, pair: PairState, context: PairContext, now: datetime) -> str:
        """Return the same name for every attempt, so that Google refuses a duplicate."""
        vault = context.pair_plan.vault
        assert vault
        return step.target or f"{vault.name}/backups/mirrordeck-{now:%Y%m%d-%H%M%S}-{pair.key[:8]}"

    def build_mutation_request(self, step: StepState, context: PairContext) -> MutationRequest:
        request = super().build_mutation_request(step, context)
        return replace(request, backup_source=context.pair_plan.overwritten_volume)

    def apply_response(self, step: StepState, pair: PairState, response: Response, now: datetime) -> Transition:
        if isinstance(response, Rejected):
            if response.code not in _RETRYABLE_ERRORS:
                return _report_failure(step, pair, response.message)
            reason = f"Google is not taking the backup yet: {response.message}"
            return retry_step(step, pair, reason, max_retries=MAX_BUSY_RETRIES)
        operation_name = response.operation_name if isinstance(response, Accepted) else ""
        step = replace(step, phase=StepPhase.CONFIRMING, operation_name=operation_name, responded_at=now)
        return schedule_poll(step, pair, now, _WAITING_MESSAGE)

    def build_progress_read_request(
        self, step: StepState, pair: PairState, context: PairContext, now: datetime
    ) -> ReadRequest:
        return ReadRequest(backup_name=step.target)

    def decide_after_send(
        self, step: StepState, pair: PairState, context: PairContext, observation: NetAppObservation, now: datetime
    ) -> Transition:
        responded_at = step.responded_at or now
        step = replace(step, phase=StepPhase.CONFIRMING, responded_at=responded_at)
        match observation.reads.backup_state:
            case "READY":
                message = f"{context.pair_plan.peer_volume.short_name} is backed up as {step.target}."
                return finish_step(step, pair, StepPhase.DONE, message)
            case "ERROR" | "DELETING" as state:
                return _report_failure(step, pair, f"Its state is {state}.")
            case ApiFailure(cause=ErrorCategory.NOT_FOUND):
                if not step.operation_name and step.retry_count < MAX_LOST_CALL_RETRIES:
                    reason = "The call for a backup did not arrive."
                    return retry_step(step, pair, reason, max_retries=MAX_LOST_CALL_RETRIES)
                if now - responded_at > MAX_CLOCK_SKEW:
                    return _report_failure(step, pair, "Google has no such backup.")
            case ApiFailure() as failure if failure.cause in PERMISSION_DENIED_CATEGORIES:
                return _report_failure(step, pair, failure.message)
        return schedule_poll(step, pair, now, _WAITING_MESSAGE, pair_count=context.project_pair_count)

    def describe_abandonment(self, *, has_sent_request: bool) -> str:
        return "and nothing is overwritten"

    def get_milestones(self, step: StepState) -> list[Milestone]:
        """There is none for the operation, because only the backup's own state is polled."""
        return [
            Milestone("Read again", bool(step.deadline)),
            Milestone("Call accepted", bool(step.operation_name or step.responded_at)),
            Milestone("Backup ready", step.phase is StepPhase.DONE),
        ]


def _report_failure(step: StepState, pair: PairState, reason: str) -> Transition:
    message = f"The safety backup failed. {reason} Its volume has not been overwritten."
    return prompt_operator(step, pair, BACKUP_FAILED_PROMPT, message)
