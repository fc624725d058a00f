"""Checks before a stop. Rule 8: those that a promote runs never block, and report risks for the approver instead."""

from replication.common.formatting import format_duration, format_timestamp
from replication.integrations.netapp.types import MIRRORED_STATES
from replication.inventory.domain.timing import SCHEDULE_INTERVALS
from replication.plans.domain.actions import suggest_next_action
from replication.plans.domain.checks.findings import CheckContext, CheckStatus, Finding

TAKEOVER_CHECK_ID = "takeover"


def check_mirror_running(context: CheckContext) -> Finding:
    pair = context.pair
    if pair.mirror_state in MIRRORED_STATES:
        return Finding("mirrored", CheckStatus.PASS, "The mirror is running.")
    if pair.is_stopped:
        next_action = suggest_next_action(pair)
        return Finding(
            "mirrored",
            CheckStatus.BLOCK,
            "The mirror is already stopped.",
            "To restart it, choose the volume to keep.",
            suggested_action=next_action.name if next_action else "",
        )
    return Finding(
        "mirrored",
        CheckStatus.BLOCK,
        f"The mirror is {pair.mirror_state}, and this needs a complete one.",
        "Wait for the transfer to finish.",
    )


def check_destination_readable(context: CheckContext) -> Finding:
    location = context.kept_volume.location
    if context.observation.get_endpoint(context.kept_volume):
        message = f"{location} answered. Nothing is needed from {context.peer_volume.location}."
        return Finding("destination", CheckStatus.PASS, message)
    return Finding(
        "destination",
        CheckStatus.UNKNOWN,
        f"{context.kept_name} could not be read, "
        f"so these checks use the read from {format_timestamp(context.pair.read_at)}.",
        f"The promote is sent to {location} and retried, but cannot work until that volume can be read.",
        risk_statement=f"{context.kept_name} could not be read when this plan was made.",
    )


def check_resource_states(context: CheckContext) -> Finding | None:
    message = context.pair.describe_abnormal_states()
    if not message:
        return None
    destination_name = context.pair.destination.short_name
    return Finding(
        "resource-state",
        CheckStatus.WARN,
        message,
        f"Google may refuse the stop, or {destination_name} may be unusable after it. Check its state.",
        risk_statement=message if context.action.is_emergency else "",
    )


def check_client_access(context: CheckContext) -> Finding | None:
    """Use the stored volume listings, so that a promote makes no call to the source (rule 8)."""
    message = context.pair.get_volume_condition(context.pair.destination).lost_access
    if not message:
        return None
    return Finding(
        "client-access",
        CheckStatus.WARN,
        message,
        "Correct the volume's settings in Google Cloud, or the clients' configuration, before they mount it.",
        risk_statement=message if context.action.is_emergency else "",
    )


def check_mirror_health(context: CheckContext) -> Finding | None:
    pair = context.pair
    if pair.is_stopped:
        return None
    interval = SCHEDULE_INTERVALS.get(pair.schedule)
    is_late = interval and pair.recovery_point and context.observation.started_at - pair.recovery_point > 2 * interval
    if is_late or pair.transfer_error or pair.is_healthy is False or pair.mirror_state == "ABORTED":
        return Finding(
            "health",
            CheckStatus.WARN,
            f"The mirror has missed its schedule. {pair.transfer_error}".strip(),
            "Make sure that the recovery point is recent enough.",
            risk_statement="The mirror is unhealthy, so the copy is older than its schedule promises.",
        )
    if interval and pair.recovery_point and not pair.has_abnormal_replication_state:
        return Finding("health", CheckStatus.PASS, "The mirror is on schedule.")
    return None


def check_already_stopped(context: CheckContext) -> Finding | None:
    pair = context.pair
    if not pair.is_stopped:
        return None
    kept_name = context.kept_name
    duration = ""
    if pair.stopped_at:
        duration = f" for at least {format_duration(context.observation.started_at - pair.stopped_at)}"
    if pair.active_volume == context.kept_volume:
        risk_statement = f"{kept_name} is already the live side."
    elif pair.active_volume:
        risk_statement = (
            f"The mirror has been paused{duration}. The live side moves from {context.peer_name} to {kept_name}."
        )
    else:
        risk_statement = f"The mirror has been stopped{duration} with no live side. This declares {kept_name} live."
    # The stop may have been detected late, so `duration` can understate the age of the copy.
    recovery_point = format_timestamp(pair.recovery_point) if pair.recovery_point else "its last transfer"
    return Finding(
        "already-stopped",
        CheckStatus.WARN,
        f"The mirror reads as stopped{duration}, and {kept_name} has received nothing since {recovery_point}.",
        "A stop is sent all the same, because that read may be stale.",
        risk_statement=risk_statement,
    )


def check_synced_since_reverse(context: CheckContext) -> Finding | None:
    if not context.pair.is_reversal_unsynced:
        return None
    return Finding(
        "caught-up",
        CheckStatus.WARN,
        f"{context.kept_name} has not received a complete transfer since the mirror was reversed.",
        f"If {context.peer_name} still works, wait for that transfer.",
        risk_statement=(
            f"{context.kept_name} has not caught up since the reverse: "
            f"it lacks what {context.peer_name} took while live."
        ),
    )


def check_concurrent_operation(context: CheckContext) -> Finding | None:
    if not (context.pair.may_be_stale(context.observation.started_at) or context.pair.has_in_flight_call):
        return None
    return Finding(
        "activity",
        CheckStatus.WARN,
        "Another operation on this pair is running, or may not show yet.",
        "The stop is retried until the pair is certainly stopped. Do not move writers before the job is done.",
        risk_statement="Someone else's operation, or an earlier overwriting call, may still land.",
    )


def check_job_takeover(context: CheckContext) -> Finding | None:
    if not context.active_job_label:
        return None
    return Finding(
        TAKEOVER_CHECK_ID,
        CheckStatus.WARN,
        f"{context.active_job_label} is working on this pair.",
        "A promote does not wait for it.",
        risk_statement=f"{context.active_job_label} loses this pair, and its unsent calls are cancelled.",
    )


def warn_source_stays_writable(context: CheckContext) -> Finding:
    return Finding(
        "source-writable",
        CheckStatus.WARN,
        f"{context.peer_name} stays writable, and what is written there no longer reaches {context.kept_name}.",
        "Stop or move its clients, including those that come back after an outage.",
    )


def warn_terraform_apply(context: CheckContext) -> Finding:
    return Finding(
        "terraform",
        CheckStatus.WARN,
        "If Terraform manages this replication, a plain terraform apply resumes the mirror and erases "
        f"what was written to {context.pair.destination.short_name}. Its plan says “0 to destroy”.",
        "Before anyone applies, add replication_enabled to the replication's ignore_changes.",
    )
