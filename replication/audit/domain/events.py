"""The event types and reserved actor names of the audit log.

The hash chain covers every value in this module, so a value must never change.
"""

from enum import StrEnum

# A username cannot contain parentheses, so no user can have one of these names.
SYSTEM_ACTOR = "(Mirrordeck)"
OUT_OF_BAND_ACTOR = "(outside)"
COMMAND_LINE_ACTOR = "(command line)"


class AuditEvent(StrEnum):
    """The type of an audit entry. The prefix of its value determines its kind: see `EVENT_PREFIXES_BY_KIND`."""

    REQUEST_SUBMITTED = "request.submitted"
    REQUEST_REVIEWED = "request.reviewed"
    REQUEST_WAITING = "request.waiting"
    REQUEST_TICKET_ADDED = "request.ticket_added"
    REQUEST_HELD = "request.held"
    REQUEST_COMMITTED = "request.committed"
    # One for each closed status of a request.
    REQUEST_APPROVED = "request.approved"
    REQUEST_REJECTED = "request.rejected"
    REQUEST_WITHDRAWN = "request.withdrawn"
    REQUEST_VOIDED = "request.void"
    BREAK_GLASS_USED = "breakglass.used"
    BREAK_GLASS_REVIEWED = "breakglass.reviewed"

    # One for each phase of a step.
    STEP_WAITING = "step.waiting"
    STEP_SENDING = "step.sending"
    STEP_OUTCOME_UNKNOWN = "step.unknown"
    STEP_RUNNING = "step.running"
    STEP_CONFIRMING = "step.confirming"
    STEP_AWAITING_INPUT = "step.asking"
    STEP_DONE = "step.done"
    STEP_FAILED = "step.failed"
    STEP_CANCELLED = "step.cancelled"
    STEP_SKIPPED = "step.skipped"
    STEP_OVERDUE = "step.overdue"
    # A response or an effect arrived after its step had stopped waiting for it.
    STEP_LATE_RESULT = "step.late"
    JOB_ATTESTED = "job.attested"
    JOB_CONTINUED = "job.continued"
    JOB_PROMPT_ANSWERED = "job.answered"
    JOB_CANCELLED = "job.cancelled"
    JOB_RETRIED = "job.retried"
    DRILL_RESULT_RECORDED = "drill.verdict"
    DRILL_CONFIRMED = "drill.confirmed"
    DRILL_MEASURED = "drill.measured"
    DRILL_REMINDER_SENT = "drill.reminded"

    OUT_OF_BAND_CREATION = "outside.created"
    OUT_OF_BAND_DELETION = "outside.deleted"
    OUT_OF_BAND_OPERATION = "outside.operation"
    OUT_OF_BAND_OVERWRITE = "outside.overwrite"
    OUT_OF_BAND_STATE_CHANGE = "outside.state"
    OUT_OF_BAND_TRANSFER = "outside.transfer"
    PAIR_ACTIVE_VOLUME_CLEARED = "pair.undeclared"
    PAIR_RETIRED = "pair.retired"

    OPERATION_REFUSED = "refused"

    USER_ADDED = "user.added"
    USER_ROLES_CHANGED = "user.roles"
    USER_EMAIL_CHANGED = "user.email"
    USER_PASSWORD_CHANGED = "user.password"
    USER_AUTHENTICATOR_CHANGED = "user.authenticator"
    USER_CREDENTIALS_RESET = "user.reset"
    USER_DEACTIVATED = "user.deactivated"
    USER_REACTIVATED = "user.reactivated"
    USER_SIGNED_IN = "user.signed_in"
    USER_REAUTHENTICATED = "user.reauthenticated"
    TOKEN_CREATED = "token.created"
    TOKEN_REVOKED = "token.revoked"

    PERIOD_SIGNED_OFF = "audit.reviewed"
    LOG_EXPORTED = "audit.exported"
    LOG_BROKEN = "log.broken"
    SIGNING_KEY_ROTATED = "log.rekeyed"
    BACKUP_STARTED = "database.backup"
    BACKUP_COMPLETED = "database.backed_up"
    DATABASE_RESTORED = "database.restored"
    SYSTEM_INTERRUPTED = "system.interrupted"

    CHANNEL_ADDED = "channel.added"
    CHANNEL_CHANGED = "channel.changed"
    CHANNEL_REMOVED = "channel.removed"
    CHANNEL_TESTED = "channel.tested"
    GROUP_SAVED = "group.saved"
    GROUP_DELETED = "group.deleted"
    LABEL_CHANGE_PENDING = "labels.pending"
    LABEL_CHANGE_CONFIRMED = "labels.confirmed"
    LABEL_CHANGE_CLEARED = "labels.cleared"
    LOCK_SET = "lock.set"
    LOCK_REMOVED = "lock.removed"
    OBJECTIVE_SET = "objective.set"
    PERMISSIONS_CHANGED = "permissions.changed"
    POLICY_SET = "policy.set"
    POLICY_REMOVED = "policy.removed"
    PROBLEM_ACKNOWLEDGED = "problem.acknowledged"
    PROBLEM_UNACKNOWLEDGED = "problem.released"
    CHANGE_PROPOSED = "proposal.made"
    CHANGE_CONFIRMED = "proposal.confirmed"
    CHANGE_DECLINED = "proposal.declined"
    CHANGE_APPLIED_BY_SOLE_ADMIN = "proposal.alone"
    TERRAFORM_RESOURCES_RECORDED = "terraform.learned"
    TERRAFORM_RESOURCE_REMOVED = "terraform.forgotten"
    TERRAFORM_TASK_CLOSED = "terraform.closed"
    TERRAFORM_TASK_REOPENED = "terraform.reopened"


# Each of these starts a new epoch: the entry is not an ordinary continuation of the previous one.
GAP_EVENTS = (AuditEvent.DATABASE_RESTORED, AuditEvent.LOG_BROKEN, AuditEvent.SIGNING_KEY_ROTATED)

EVENT_KINDS = ("requests", "jobs", "outside", "refusals", "settings", "users", "log")
# An event with any other prefix has the kind "settings".
EVENT_PREFIXES_BY_KIND = {
    "requests": ("request", "breakglass"),
    "jobs": ("step", "job", "drill"),
    "outside": ("outside", "pair"),
    "refusals": ("refused",),
    "users": ("user", "token"),
    "log": ("audit", "log", "database", "system"),
}
# The event suffixes that the `outcome` filter accepts.
EVENT_OUTCOMES = ("approved", "rejected", "withdrawn", "void", "done", "failed", "cancelled", "unknown", "refused")
