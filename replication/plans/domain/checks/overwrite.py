"""Checks before a volume is overwritten."""

from datetime import datetime, timedelta

from replication.common.formatting import format_duration, format_timestamp
from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.timing import MAX_CLOCK_SKEW
from replication.integrations.netapp.types import PairObservation
from replication.plans.domain.actions import PROMOTE, SWITCHOVER, Goal, derive_action
from replication.plans.domain.checks.findings import CheckContext, CheckStatus, Finding

DECLARE_ACTIVE_VOLUME_CHECK_ID = "declare-live-side"
DISCARD_PROMOTED_DATA_CHECK_ID = "give-up-promoted-data"
OBSERVATION_GAP_CHECK_ID = "out-of-sight"
FORMER_SOURCE_CHECK_ID = "former-source"


def check_mirror_stopped(context: CheckContext) -> Finding:
    if context.pair.is_stopped:
        return Finding("stopped", CheckStatus.PASS, "The mirror is stopped.")
    if context.kept_volume == context.pair.source:
        message = f"{context.kept_name} is already being mirrored."
        return Finding("stopped", CheckStatus.BLOCK, message, "Nothing to do.")
    suggested_action = SWITCHOVER if context.observation.get_endpoint(context.peer_volume) else PROMOTE
    return Finding(
        "stopped",
        CheckStatus.BLOCK,
        f"The mirror is running, so {context.peer_name} is live and {context.kept_name} is only its read-only copy.",
        f"To move to {context.kept_name}, switch over; or promote it, if {context.peer_volume.location} is lost.",
        suggested_action=suggested_action.name,
    )


def check_active_volume_kept(context: CheckContext) -> Finding | None:
    """Rule 2: no plan overwrites the active volume."""
    active_volume = context.pair.active_volume
    if active_volume == context.kept_volume:
        return Finding("live-side", CheckStatus.PASS, f"{context.kept_name}, the volume to keep, is the live side.")
    if active_volume is None:
        return Finding(
            DECLARE_ACTIVE_VOLUME_CHECK_ID,
            CheckStatus.BLOCK,
            "Mirrordeck does not know which volume is live: both are writable, and it did not make this stop "
            "or has not watched the pair without a break since.",
            "Find out which volume the applications write to before you declare it.",
            risk_statement=(
                f"Declare {context.kept_name} the live side. Nothing on {context.peer_name} needs to survive."
            ),
        )
    if not context.pair.is_stopped or active_volume == context.pair.promoted_volume:
        return None  # `check_mirror_stopped` or `check_promoted_data_kept` blocks, with a more specific message
    return Finding(
        "live-side",
        CheckStatus.BLOCK,
        f"{active_volume.short_name} is the live side, and this would overwrite it.",
        f"Keep {active_volume.short_name} instead. "
        f"If the applications have really moved, promote {context.kept_name} first.",
        suggested_action=_suggest_keeping_peer(context),
    )


def check_promoted_data_kept(context: CheckContext) -> Finding | None:
    """Rule 2: overwriting a promoted volume needs an override, even after the active volume has become unknown."""
    if context.peer_volume != context.pair.promoted_volume or not context.pair.is_stopped:
        return None
    return Finding(
        DISCARD_PROMOTED_DATA_CHECK_ID,
        CheckStatus.BLOCK,
        f"{context.peer_name} was promoted, and this would erase everything written to it since.",
        f"Keep {context.peer_name} instead, unless you are sure that those writes can go.",
        risk_statement=(
            f"Give up the promoted data: everything written to {context.peer_name} since its promote is erased."
        ),
        suggested_action=_suggest_keeping_peer(context),
    )


def check_no_pending_promote(context: CheckContext) -> Finding | None:
    """Block a resume while a promote is pending: the destination is writable, so its requester may be using it."""
    if context.pending_promote_id is None:
        return None
    return Finding(
        "promote-waits",
        CheckStatus.BLOCK,
        f"Request {context.pending_promote_id} asks to promote {context.peer_name}, so applications may be using it.",
        "Find out whether they are. The mirror can be resumed once that request is withdrawn or rejected.",
    )


def check_former_source(context: CheckContext) -> Finding | None:
    """Warn that after an incomplete reverse the destination still holds writes from before the stop."""
    pair = context.pair
    if not (pair.is_reversal_unsynced and pair.is_stopped):
        return None
    recovery_point = format_timestamp(pair.recovery_point) if pair.recovery_point else "the last transfer"
    return Finding(
        FORMER_SOURCE_CHECK_ID,
        CheckStatus.WARN,
        f"{context.peer_name} was the source, and no transfer has completed since the roles were swapped.",
        "Copy off whatever it took before the stop that matters.",
        risk_statement=(
            f"What was written to {context.peer_name} after {recovery_point} is erased too, even from before the stop."
        ),
    )


def check_observation_gap(context: CheckContext) -> Finding | None:
    """Warn of an outage too short to clear the active volume. Both volumes were writable, so clients may have moved."""
    pair = context.pair
    gap_started_at = pair.observation_gap_started_at
    if not (gap_started_at and pair.stopped_at and pair.has_observation_gap_since(pair.stopped_at - MAX_CLOCK_SKEW)):
        return None
    if pair.active_volume == context.peer_volume:
        return None
    subject = context.kept_name if pair.active_volume else "A volume of this pair"
    return Finding(
        OBSERVATION_GAP_CHECK_ID,
        CheckStatus.WARN,
        f"{subject} was unreachable or unwatched for minutes from {format_timestamp(gap_started_at)}, "
        f"while {context.peer_name} was writable.",
        f"If applications moved to {context.peer_name} meanwhile, promote it instead.",
        risk_statement=f"No application has moved to {context.peer_name}, although production may have been down.",
        latest_event_at=gap_started_at,
    )


def check_clock_skew(context: CheckContext) -> Finding | None:
    """Block on skew, because the checks of recent operations and writes compare Google's times with local ones."""
    clock = context.observation.clock
    if clock is None or not clock.is_skewed:
        return None
    direction = "ahead of" if clock.offset > timedelta(0) else "behind"
    return Finding(
        "clock-skew",
        CheckStatus.BLOCK,
        f"Google's clock is {format_duration(abs(clock.offset))} {direction} Mirrordeck's; "
        f"the limit is {format_duration(MAX_CLOCK_SKEW)}.",
        "Correct the clock of Mirrordeck's host, and check again. A promote does not need that.",
    )


def check_distinct_locations(context: CheckContext) -> Finding | None:
    """Rule 3: the confirmation text cannot distinguish two volumes in one location."""
    location = context.kept_volume.location
    if location != context.peer_volume.location:
        return None
    return Finding(
        "locations",
        CheckStatus.BLOCK,
        f"Both volumes are in {location}, so a confirmation cannot name the place that is overwritten.",
        "Use Google Cloud directly for this pair.",
    )


def check_configured_projects(context: CheckContext) -> Finding | None:
    """Block unless both projects are configured: polling misses out-of-band changes in any other project."""
    projects = {volume.project for volume in context.pair.volumes}
    missing_projects = sorted(projects.difference(context.configured_projects))
    if not missing_projects:
        return None
    return Finding(
        "configured-projects",
        CheckStatus.BLOCK,
        f"MIRRORDECK_PROJECTS does not include {' or '.join(missing_projects)}, "
        "and an overwrite needs the projects of both volumes.",
        "Add both project ids to MIRRORDECK_PROJECTS, restart every Mirrordeck process, and check again. "
        "A promote does not need that.",
    )


def check_pair_unlocked(context: CheckContext) -> Finding | None:
    if not context.lock_reason:
        return None
    remedy = "An admin can remove the lock. A promote does not need that."
    return Finding("lock", CheckStatus.BLOCK, context.lock_reason, remedy)


def check_no_global_pause(context: CheckContext) -> Finding | None:
    if not context.global_pause_reason:
        return None
    remedy = "The job sends nothing until an admin lifts the pause."
    return Finding("paused", CheckStatus.WARN, context.global_pause_reason, remedy)


def find_final_sync_snapshot(
    observation: PairObservation, volume: VolumeName, threshold: datetime | None
) -> datetime | None:
    """Return the time of the newest snapshot of `volume` if it is between `threshold` and Google's current time.

    All three times are on Google's clock.
    """
    snapshot_time = observation.snapshot_times.get(volume)
    if snapshot_time is None or threshold is None or snapshot_time < threshold:
        return None
    if observation.clock and snapshot_time > observation.clock.google_time + MAX_CLOCK_SKEW:
        return None
    return snapshot_time


def check_final_sync(context: CheckContext) -> Finding:
    """Verify the final sync by its snapshot time: a transfer that ends after the attestation may predate it."""
    observation = context.observation
    if snapshot_time := find_final_sync_snapshot(observation, context.kept_volume, context.final_sync_threshold):
        message = f"{context.kept_name} holds everything up to {format_timestamp(snapshot_time)}."
        return Finding("proof", CheckStatus.PASS, message)
    status = CheckStatus.BLOCK if context.kept_volume in observation.snapshot_times else CheckStatus.UNKNOWN
    return Finding("proof", status, f"No snapshot on {context.kept_name} proves a transfer after writers stopped.")


def warn_active_volume_moves(context: CheckContext) -> Finding:
    return Finding(
        "switch",
        CheckStatus.WARN,
        "This needs downtime: inside the job, a person stops the writers and says so.",
        "A first sync shows how long it will last, before anything has to stop.",
        risk_statement=(
            f"The live side moves from {context.peer_name} to {context.kept_name}, once a snapshot proves that it has "
            "everything written before the writers stopped."
        ),
    )


def _suggest_keeping_peer(context: CheckContext) -> str:
    action = derive_action(Goal.REPROTECT, context.peer_volume, context.pair)
    return action.name if action else ""
