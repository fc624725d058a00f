"""Checks before a drill, before its resume, and before any other action on a volume that has test writes."""

from replication.common.formatting import format_timestamp
from replication.integrations.netapp.timing import MAX_SAMPLE_AGE, SAMPLE_INTERVAL
from replication.inventory.domain.write_activity import describe_gap, find_last_gap, get_required_coverage
from replication.plans.domain.checks.findings import CheckContext, CheckStatus, Finding

# A pair that fails this check is permanently out of its drill.
DRILL_STATE_CHECK_ID = "as-drilled"
TEST_WRITES_CHECK_ID = "test-writes"
TEST_CLIENTS_ONLY_STATEMENT = "No application has moved to the test copy: only test clients have written to it."


def warn_unprotected_during_drill(context: CheckContext) -> Finding:
    recovery_point = format_timestamp(context.pair.recovery_point) if context.pair.recovery_point else "unknown"
    return Finding(
        "drill",
        CheckStatus.WARN,
        f"{context.kept_name} stays live, and has no fresh replica while the drill is open. "
        f"Its recovery point is {recovery_point}.",
        "Sync first, and keep the drill short. A promote still works meanwhile, but its copy holds the test writes.",
        risk_statement=(
            "Production has no fresh replica until the drill ends: "
            f"if {context.kept_volume.location} is lost meanwhile, "
            "so is everything written there since the recovery point, which is the last transfer before the drill."
        ),
    )


def check_drill_destination_synced(context: CheckContext) -> Finding | None:
    """Block until a transfer completes. Before that, the destination may hold real writes from the previous stop."""
    if not context.pair.is_catching_up:
        return None
    return Finding(
        "caught-up",
        CheckStatus.BLOCK,
        f"No transfer has reached {context.peer_name} since the mirror last stopped, so a drill would prove nothing.",
        "Wait for the transfer to finish.",
    )


def warn_test_clients_only(context: CheckContext) -> Finding:
    return Finding(
        "testers-only",
        CheckStatus.WARN,
        f"{context.peer_name} becomes writable, with a real copy of production's data.",
        "Mount it from test clients only, and keep them from sending mail, payments or the like.",
    )


def check_drill_state_unchanged(context: CheckContext) -> Finding:
    """Rule 2: the source must still be active. While a drill holds the pair, only its own stop can have set that."""
    if not context.pair.is_stopped:
        message = "The mirror has been resumed outside the drill."
        return Finding(DRILL_STATE_CHECK_ID, CheckStatus.BLOCK, message, "Nothing is sent.")
    if context.pair.active_volume == context.kept_volume:
        message = f"{context.kept_name} has been the live side ever since the drill's stop."
        return Finding(DRILL_STATE_CHECK_ID, CheckStatus.PASS, message)
    return Finding(
        DRILL_STATE_CHECK_ID,
        CheckStatus.BLOCK,
        f"{context.kept_name} is no longer known to be the live side, "
        f"so {context.peer_name} may hold more than test writes.",
        "Someone acted on the pair, or it was out of Mirrordeck's sight. Find out which volume the applications use, "
        "and keep that one in a new request.",
    )


def check_test_copy_not_in_use(context: CheckContext) -> Finding | None:
    """Block if the test copy has current writes and the source has none, which suggests that applications moved.

    Test writes beside an idle source match too. The tester then stops writing and waits for the next sample.
    """
    samples = context.observation.write_samples.get(context.peer_volume)
    source_idle_since = context.pair.source_written_at or context.pair.stopped_at
    if not (samples and source_idle_since):
        return None
    newest_sample = samples[-1]
    if (
        not newest_sample.has_writes
        or context.observation.started_at - newest_sample.end > MAX_SAMPLE_AGE
        or newest_sample.start - source_idle_since < SAMPLE_INTERVAL
    ):
        return None
    return Finding(
        "in-use",
        CheckStatus.BLOCK,
        f"{context.peer_name} took writes as late as the newest sample, "
        f"which ends at {format_timestamp(newest_sample.end)}, and Cloud Monitoring has shown none to "
        f"{context.kept_name} since {format_timestamp(source_idle_since)}. Applications may have moved.",
        f"If they have, promote {context.peer_name}. "
        "If these are test writes, unmount the test clients and check again in ten minutes.",
    )


def warn_test_writes_erased(context: CheckContext) -> Finding:
    """Report the writes that the resume erases. Only the tester can tell test writes from an application's."""
    observation = context.observation
    test_copy = context.peer_volume
    since = context.pair.earliest_stop_time or observation.started_at
    samples = [sample for sample in observation.write_samples.get(test_copy, ()) if sample.end > since]
    remedy = (
        "A drill makes no safety backup. If any of it is more than a test, promote the volume, or cancel the drill and "
        "request a resume, which offers one."
    )
    if write_samples := [sample for sample in samples if sample.has_writes]:
        start = format_timestamp(max(since, write_samples[0].start))
        end = format_timestamp(write_samples[-1].end)
        message = f"{context.peer_name} took writes between {start} and {end}."
    elif gap := find_last_gap(samples, since, observation.started_at, get_required_coverage(context.pair, test_copy)):
        message = describe_gap(gap, test_copy, observation)
    else:
        covered_until = format_timestamp(samples[-1].end)
        message = f"Cloud Monitoring shows no write to {context.peer_name} up to {covered_until}, and runs behind."
        remedy = ""
    return Finding(TEST_WRITES_CHECK_ID, CheckStatus.WARN, message, remedy, risk_statement=TEST_CLIENTS_ONLY_STATEMENT)


def check_kept_volume_test_writes(context: CheckContext) -> Finding | None:
    """Rule 8: test writes on the kept volume are a risk to accept, and never block."""
    if context.pair.drill_volume != context.kept_volume:
        return None
    return Finding(
        TEST_WRITES_CHECK_ID,
        CheckStatus.WARN,
        f"{context.kept_name} was opened for a drill, and has not been mirrored over since.",
        "Ask the testers what they changed. The volume's newest replication snapshot has the data without it.",
        risk_statement=f"{context.kept_name} holds a drill's test writes, which become part of the live data.",
    )
