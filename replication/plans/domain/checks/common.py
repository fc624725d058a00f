"""Checks that several actions share."""

from replication.common.formatting import format_duration, format_timestamp
from replication.plans.domain.actions import PROMOTE
from replication.plans.domain.checks.findings import CheckContext, CheckStatus, Finding


def check_action_applicable(context: CheckContext) -> Finding | None:
    """Block a hybrid pair, a removed pair, and a pair whose direction changed after the action was chosen."""
    pair = context.pair
    if pair.is_hybrid:
        return Finding(
            "native",
            CheckStatus.BLOCK,
            "One end is an ONTAP system, and Google may not see the true state of the mirror.",
            "Manage this replication from ONTAP.",
        )
    if pair.removed_at:
        remedy = "Add its projects again." if pair.is_retired else "Create it in Google Cloud."
        return Finding("exists", CheckStatus.BLOCK, pair.removal_reason, remedy)
    if context.action.get_kept_volume(pair) != context.kept_volume:
        return Finding(
            "direction",
            CheckStatus.BLOCK,
            "The direction has changed: "
            f"the mirror now runs from {pair.source.short_name} to {pair.destination.short_name}.",
            "Go back and choose the volume to keep again.",
        )
    return None


def check_complete_copy(context: CheckContext) -> Finding:
    pair = context.pair
    destination_name = pair.destination.short_name
    if pair.recovery_point:
        age = format_duration(context.observation.started_at - pair.recovery_point)
        message = f"{destination_name} holds a complete copy from {format_timestamp(pair.recovery_point)} ({age} old)."
        return Finding("copy", CheckStatus.PASS, message)
    if pair.has_copy:
        return Finding(
            "copy",
            CheckStatus.WARN,
            f"{destination_name} holds a complete copy, but Google does not say how old it is.",
            risk_statement=f"The age of the data on {destination_name} is unknown.",
        )
    if pair.is_stopped and pair.destination not in context.observation.snapshot_times:
        return Finding(
            "copy",
            CheckStatus.UNKNOWN,
            f"The snapshots of {destination_name} could not be read, "
            "so it is unknown whether it holds a complete copy.",
            "Check again, or look at the volume's snapshots in Google Cloud.",
            risk_statement=f"It is unknown whether {destination_name} holds a complete copy.",
        )
    return Finding(
        "copy",
        CheckStatus.BLOCK,
        f"{destination_name} holds no complete copy: its first transfer has not finished.",
        "Wait for the first transfer, or restore from a backup.",
    )


def check_no_active_job(context: CheckContext) -> Finding:
    if context.active_job_label:
        message = f"{context.active_job_label} is working on this pair."
        return Finding("free", CheckStatus.BLOCK, message, "Wait for it to end.")
    return Finding("free", CheckStatus.PASS, "No other job is working on this pair.")


def check_endpoints_readable(context: CheckContext) -> Finding:
    """Rule 5: both endpoints, their operations and the newest replication snapshot must have been read."""
    pair = context.pair
    observation = context.observation
    unread_volumes = [
        volume
        for volume in pair.volumes
        if not observation.get_endpoint(volume) or volume not in observation.volumes_with_listed_operations
    ]
    if not unread_volumes and pair.destination not in observation.snapshot_times:
        unread_volumes = [pair.destination]
    if not unread_volumes:
        return Finding("ends", CheckStatus.PASS, "Both ends answered, with their operations and snapshots.")

    message = f"{' and '.join(volume.short_name for volume in unread_volumes)} could not be read."
    if failures := [observation.failures[volume] for volume in unread_volumes if volume in observation.failures]:
        message += f" {failures[0].message}"
    remedy = "This action needs both ends. Check again when they answer."
    suggested_action = ""
    if unread_volumes == [pair.source] and pair.active_volume != pair.destination:
        remedy += f" If {pair.source.location} is lost, promote instead."
        suggested_action = PROMOTE.name
    return Finding("ends", CheckStatus.UNKNOWN, message, remedy, suggested_action=suggested_action)


def check_endpoints_agree(context: CheckContext) -> Finding | None:
    """Rule 7: both endpoints must report the pair's stored direction and state."""
    endpoints = context.observation.endpoints
    if len(endpoints) < 2:
        return None
    if all(endpoint.mirror_status == context.pair.mirror_status for endpoint in endpoints):
        return Finding("agree", CheckStatus.PASS, "Both ends agree on the direction and state.")
    reported_states = "; ".join(
        f"{endpoint.volume.location} says {endpoint.mirror_state} from {endpoint.source.location}"
        for endpoint in endpoints
    )
    return Finding(
        "agree",
        CheckStatus.UNKNOWN,
        f"Google's two ends do not both show the pair as Mirrordeck knows it: {reported_states}.",
        "Google can take five minutes to refresh. Check again.",
    )


def check_no_recent_operation(context: CheckContext) -> Finding:
    """Rule 7: the observation may predate the effect of an out-of-band operation."""
    pair = context.pair
    if pair.stale_reads_until and pair.may_be_stale(context.observation.started_at):
        return Finding(
            "settled",
            CheckStatus.BLOCK,
            "Something acted on this pair moments ago, and Google may not show the result yet.",
            f"Check again after {format_timestamp(pair.stale_reads_until)}.",
        )
    return Finding("settled", CheckStatus.PASS, "Nobody else has acted on this pair in the last few minutes.")
