"""The problem types, each with its severity, message and remedy."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum

from replication.common.formatting import format_count
from replication.integrations.netapp.denials import DENIALS_BY_CATEGORY
from replication.integrations.netapp.types import ErrorCategory

MAX_ACKNOWLEDGEMENT_DURATION = timedelta(days=30)
MAX_LISTED_NAMES = 5
_PLURAL_FORMS = re.compile(r"\{(?P<singular>[^{}|]+)\|(?P<plural>[^{}]+)\}")


class Severity(StrEnum):
    NOTICE = "notice"
    WARNING = "warning"
    CRITICAL = "critical"

    @property
    def rank(self) -> int:
        """A number that increases with the severity. `AlertState` stores it."""
        return list(Severity).index(self)


@dataclass(frozen=True, slots=True)
class ProblemType:
    # The public identifier, in metrics, exports and the `problem` filter.
    cause: str
    severity: Severity
    title: str
    # `{pairs}` is a count with its noun, `{names}` lists the subjects, and `{a|b}` is a singular and a plural form.
    message_template: str
    remedy: str

    def format_message(self, pair_count: int, subject_names: Sequence[str] = ()) -> str:
        grammatical_number = "singular" if pair_count == 1 else "plural"
        template = _PLURAL_FORMS.sub(lambda forms: forms[grammatical_number], self.message_template)
        names = ", ".join(subject_names[:MAX_LISTED_NAMES])
        if len(subject_names) > MAX_LISTED_NAMES:
            names += f" and {len(subject_names) - MAX_LISTED_NAMES} more"
        return template.format(pairs=format_count(pair_count, "pair"), names=names)


VOLUME_OVERWRITTEN = ProblemType(
    "overwritten_outside",
    Severity.CRITICAL,
    "Volume overwritten",
    "A resume or a reverse outside Mirrordeck overwrote {names}, erasing any writes there since the last transfer.",
    "Stop whatever did it, often a terraform apply. The pair's page says what can be restored, and how to switch "
    "back. Then acknowledge this, which ends it.",
)
DIVERGING = ProblemType(
    "diverging",
    Severity.CRITICAL,
    "Diverging",
    "{pairs} {is|are} stopped and taking writes on both sides. Whichever side is overwritten loses its own.",
    "Stop the clients on one side, and copy off what they wrote.",
)
REPLICATION_FAILED = ProblemType(
    "replication_failed",
    Severity.CRITICAL,
    "Replication failed",
    "Google reports the replication of {pairs} in state ERROR or DELETING, so transfers cannot be relied on.",
    "The pair's page has the state and Google's message. Repair the replication in Google Cloud, or create it again.",
)
VOLUME_UNAVAILABLE = ProblemType(
    "volume_unavailable",
    Severity.CRITICAL,
    "Volume unavailable",
    "{pairs} {has|have} a volume in state ERROR, DISABLED or DELETING, which clients may be unable to use.",
    "The pair's page names the volume, with Google's message. If it is DISABLED, check its encryption key first.",
)
HYBRID_STOPPED = ProblemType(
    "hybrid_stopped",
    Severity.WARNING,
    "Hybrid replication stopped",
    "{pairs} from ONTAP {is|are} stopped, so new writes exist on one volume only.",
    "Mirrordeck cannot act on a hybrid replication. Resume it in Google Cloud, which overwrites the destination, or "
    "delete it if the migration is complete.",
)
REPLICATION_LATE = ProblemType(
    "late",
    Severity.WARNING,
    "Late",
    "{pairs} {is|are} more than two intervals behind the schedule, so a failover now loses more than planned.",
    "Look for a transfer error, or for more change than one interval can carry. Then sync.",
)
RPO_TARGET_MISSED = ProblemType(
    "objective_missed",
    Severity.WARNING,
    "Objective missed",
    "{pairs} {has a copy|have copies} older than the recovery point objective that was set.",
    "Sync now, or reprotect the pair if it is stopped. If it keeps happening, give the replication a shorter schedule.",
)
TRANSFER_ERROR = ProblemType(
    "transfer_error",
    Severity.WARNING,
    "Transfer error",
    "Google says that the last transfer of {pairs} failed or was missed.",
    "The pair's page has Google's message. Check the room in the destination's pool, then sync.",
)
HEALTH_UNKNOWN = ProblemType(
    "unknown",
    Severity.WARNING,
    "Not known",
    "{pairs} {is|are} not known to be protected: an end is not read, its state is unusual, or the last read is old.",
    "Check that the poller runs, and that MIRRORDECK_PROJECTS names the projects of both ends. A pair with neither "
    "there leaves the views after a day.",
)
ACTIVE_VOLUME_UNKNOWN = ProblemType(
    "undeclared",
    Severity.WARNING,
    "Live side undeclared",
    "{pairs} {has|have} no declared live side: both volumes are writable, and either may hold the data that matters.",
    "Find out which volume the applications use, then choose the volume to keep.",
)
REPLICATION_STOPPED = ProblemType(
    "stopped",
    Severity.WARNING,
    "Unprotected",
    "{pairs} {is|are} stopped, so new writes exist on one volume only.",
    "Mirror the live side again. The pair's page offers the step.",
)
# The wording of `REPLICATION_STOPPED` for pairs that an open drill has stopped.
DRILL_OPEN = ProblemType(
    REPLICATION_STOPPED.cause,
    REPLICATION_STOPPED.severity,
    "Unprotected during a drill",
    "{pairs} {is|are} in an open drill: {names}.",
    "End the drill on its job's page, which resumes the replication.",
)
REPLICATION_PREPARING = ProblemType(
    "preparing",
    Severity.WARNING,
    "Not yet protected",
    "{pairs} {has|have} not finished a transfer since {it was|they were} created, resumed or reversed.",
    "A first transfer can take hours. If it does not end, look for Google's error on the pair's page.",
)
REPLICATIONS_UNREAD = ProblemType(
    "unread",
    Severity.WARNING,
    "Replications not read",
    "Some volumes in {names} have a replication that has never been read, so their pairs are on no page.",
    "A new replication, or a large project, can take a few sweeps. If it lasts, run mirrordeck doctor.",
)
TERRAFORM_OUTDATED = ProblemType(
    "terraform",
    Severity.WARNING,
    "Terraform is behind",
    "Terraform has not caught up with {pairs} since {it was|they were} stopped, resumed or reversed.",
    "Make the change that each pair's page gives before the next terraform apply, which could erase a promoted volume.",
)
PAIR_REMOVED = ProblemType(
    "vanished",
    Severity.WARNING,
    "Vanished",
    "The replication of {pairs} no longer exists, or is in no project that Mirrordeck still watches.",
    "The pair's page says which. If nobody meant that, create it again in Google Cloud, or put its project back in "
    "MIRRORDECK_PROJECTS.",
)
ONTAP_MODE_POOLS = ProblemType(
    "ontap_mode",
    Severity.NOTICE,
    "ONTAP-mode pools not monitored",
    "Mirrordeck cannot see or fail over the volumes and replications of storage pools in ONTAP mode: {names}.",
    "Monitor them and fail them over with ONTAP's own tools.",
)
DRILL_OVERDUE = ProblemType(
    "drill_overdue",
    Severity.NOTICE,
    "Drill overdue",
    "{pairs} {is|are} overdue for a drill, so nobody has lately shown that the copy works.",
    "Run a drill, or set a longer interval for the pair or its group.",
)

LOCATION_UNREACHABLE = ProblemType(
    ErrorCategory.UNREACHABLE.value,
    Severity.CRITICAL,
    "Location unreachable",
    "{names} does not answer. {pairs} {has|have} an end there.",
    "Unreachable from here does not prove that it is down for your clients. If it is, fail over out of it.",
)
_LISTING_FAILED = ProblemType(
    "unlisted",
    Severity.CRITICAL,
    "Cannot be read",
    "The volumes in {names} cannot be listed.",
    "Mirrordeck tries again at each sweep. If it lasts, run mirrordeck doctor.",
)
_READ_FAILURE_TYPES = {
    ErrorCategory.CREDENTIALS: ProblemType(
        ErrorCategory.CREDENTIALS.value,
        Severity.CRITICAL,
        "Credentials failing",
        "Mirrordeck cannot sign in to Google, so it can neither read nor fail over {names}. This is not an outage.",
        "Renew the credentials of the host that Mirrordeck runs on.",
    ),
    ErrorCategory.DENIED: ProblemType(
        ErrorCategory.DENIED.value,
        Severity.CRITICAL,
        "Project denied",
        "Google denies Mirrordeck access to {names}.",
        "Check the project's id, and give Mirrordeck's account its role there.",
    ),
    ErrorCategory.API_DISABLED: ProblemType(
        ErrorCategory.API_DISABLED.value,
        Severity.CRITICAL,
        "API disabled",
        "The NetApp Volumes API is disabled in {names}.",
        "Enable the API, or take the project out of MIRRORDECK_PROJECTS.",
    ),
    **{
        category: ProblemType(category.value, Severity.CRITICAL, denial.title, denial.message_template, denial.remedy)
        for category, denial in DENIALS_BY_CATEGORY.items()
    },
    ErrorCategory.QUOTA: ProblemType(
        ErrorCategory.QUOTA.value,
        Severity.WARNING,
        "Quota used up",
        "The API's request quota is used up in {names}.",
        "Mirrordeck's polling takes at most half of it. Find the other client, or ask Google for more.",
    ),
}


def get_read_failure_type(category: ErrorCategory, *, is_location: bool) -> ProblemType:
    """Return the problem type for a failed listing of a location, or of a project if `is_location` is false."""
    if is_location and category is ErrorCategory.UNREACHABLE:
        return LOCATION_UNREACHABLE
    return _READ_FAILURE_TYPES.get(category, _LISTING_FAILED)


def get_outage_location(problem_key: str) -> str:
    """Return the location in the key of an outage, or "" for any other problem."""
    cause, _, location = problem_key.partition(":")
    return location if cause == LOCATION_UNREACHABLE.cause else ""
