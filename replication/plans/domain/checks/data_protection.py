"""Checks of the volume that will be overwritten: its recent writes and its backups."""

from replication.common.formatting import format_count, format_timestamp
from replication.integrations.netapp.timing import SAMPLE_INTERVAL
from replication.integrations.netapp.types import BackupVault, PairObservation
from replication.inventory.domain.write_activity import describe_gap, find_last_gap, get_required_coverage
from replication.plans.domain.checks.findings import CheckContext, CheckStatus, Finding

WRITES_CHECK_ID = "writes"
BACKUP_CHECK_ID = "backup"


def check_recent_writes(context: CheckContext) -> Finding | None:
    """Look for writes since the stop or the attestation.

    Cloud Monitoring can show that writes happened, but never that they have stopped.
    """
    pair = context.pair
    observation = context.observation
    since = context.attested_at or pair.diverging_since
    if since is None or not (context.attested_at or pair.is_stopped):
        return None
    peer_name = context.peer_name
    event = "writers were to have stopped" if context.attested_at else "the mirror stopped"
    samples = observation.write_samples.get(context.peer_volume, ())

    write_times = [
        time for sample in samples if sample.has_writes and sample.start >= since for time in (sample.start, sample.end)
    ]
    # A write that polling has recorded still counts when Cloud Monitoring no longer returns it.
    recorded_at = pair.get_last_write_time(context.peer_volume)
    if recorded_at and recorded_at > since:
        write_times += [max(since, recorded_at - SAMPLE_INTERVAL), recorded_at]
    if write_times:
        return Finding(
            WRITES_CHECK_ID,
            CheckStatus.BLOCK,
            f"{peer_name} took writes after {event}, between "
            f"{format_timestamp(min(write_times))} and {format_timestamp(max(write_times))}. They exist nowhere else.",
            "Find and stop the client, and copy off what matters.",
            risk_statement=f"Erase what was written to {peer_name} after {event}, including any writes still to come.",
        )

    remedy = "Google cannot list clients, so make sure yourself that nothing writes to it."
    if gap := find_last_gap(samples, since, observation.started_at, get_required_coverage(pair, context.peer_volume)):
        if gap.end:
            risk_statement = (
                f"It is unknown whether {peer_name} took writes while Cloud Monitoring has no data. Any are erased."
            )
        else:
            risk_statement = f"It is unknown whether anything still writes to {peer_name}."
        return Finding(
            WRITES_CHECK_ID,
            # A switchover never waits for a sample. Its approver accepts that risk in `warn_write_check_deferred`.
            CheckStatus.WARN if context.attested_at else CheckStatus.UNKNOWN,
            describe_gap(gap, context.peer_volume, observation),
            remedy,
            risk_statement=risk_statement,
            is_advisory=True,
            latest_event_at=gap.get_risk_time(observation.started_at),
        )

    covered_until = format_timestamp(samples[-1].end)
    if any(sample.has_writes and sample.start < since < sample.end for sample in samples):
        return Finding(
            WRITES_CHECK_ID,
            CheckStatus.WARN,
            f"{peer_name} took writes in the sample during which {event}, and none from then to {covered_until}.",
            remedy,
            risk_statement=f"{peer_name} may have taken writes in the first minutes after {event}. Any are erased.",
            latest_event_at=since,
        )
    message = f"Cloud Monitoring shows no write to {peer_name} from when {event} to {covered_until}."
    return Finding(WRITES_CHECK_ID, CheckStatus.PASS, message, remedy)


def warn_write_check_deferred(context: CheckContext) -> Finding:
    return Finding(
        WRITES_CHECK_ID,
        CheckStatus.WARN,
        f"Cloud Monitoring is asked about writes to {context.peer_name} before the stop and again before the reverse.",
        risk_statement=(
            "Cloud Monitoring runs minutes behind, "
            f"so only the attestation shows that writes to {context.peer_name} have stopped."
        ),
    )


def get_vault_options(observation: PairObservation) -> tuple[BackupVault, ...]:
    """Return the vaults that can take a backup of the volume: its own, or the region's if it has none."""
    if observation.assigned_vault is None:
        return ()
    regional_vaults = observation.vaults or ()
    if not observation.assigned_vault:
        return regional_vaults
    for vault in regional_vaults:
        if vault.name == observation.assigned_vault:
            return (vault,)
    return (BackupVault(observation.assigned_vault, retention_days=None),)


def describe_retention(vault: BackupVault) -> str:
    """Return a warning if a backup in `vault` may be impossible to delete, or an empty string."""
    if vault.retention_days is None:
        return f"The retention policy of {vault.id} could not be read, and may make the backup undeletable."
    if vault.retention_days:
        retention_period = format_count(vault.retention_days, "day")
        return f"A backup in {vault.id} cannot be deleted for {retention_period}, and is billed."
    return ""


def check_safety_backup(context: CheckContext) -> Finding:
    """Report whether the peer can be backed up. Either volume of a stopped pair can hold the only copy of a write."""
    observation = context.observation
    peer_name = context.peer_name
    vaults = get_vault_options(observation)
    if vaults and observation.assigned_vault:
        retention_warning = describe_retention(vaults[0])
        message = f"{peer_name} can be backed up first to its vault, {vaults[0].id}. {retention_warning}".strip()
        return Finding(BACKUP_CHECK_ID, CheckStatus.WARN if retention_warning else CheckStatus.PASS, message)
    if vaults:
        message = f"{peer_name} has no vault, and can be backed up first to one in its region."
        return Finding(BACKUP_CHECK_ID, CheckStatus.PASS, message)
    if observation.assigned_vault is None or observation.vaults is None:
        return Finding(
            BACKUP_CHECK_ID,
            CheckStatus.UNKNOWN,
            f"The backup vault of {peer_name} could not be read.",
            "Check again to be offered a safety backup.",
            risk_statement=f"{peer_name} is not backed up first, because its vault could not be read.",
            is_advisory=True,
        )
    return Finding(
        BACKUP_CHECK_ID,
        CheckStatus.WARN,
        f"There will be no safety backup of {peer_name}: its region has no backup vault that is ready.",
        "Create a vault there and check again. A snapshot is no safety copy, since the resync may delete it.",
    )


def check_backup_policy(context: CheckContext) -> Finding:
    peer_name = context.peer_name
    if context.observation.has_backup_policy is None:
        return Finding(
            "backup-policy",
            CheckStatus.UNKNOWN,
            f"The backup settings of {peer_name} could not be read.",
            "Google says to remove a backup policy before a reverse.",
            risk_statement=f"It is unknown whether {peer_name} has a backup policy, which may make the reverse fail.",
            is_advisory=True,
        )
    if not context.observation.has_backup_policy:
        return Finding("backup-policy", CheckStatus.PASS, f"{peer_name} has no backup policy that has to move.")
    return Finding(
        "backup-policy",
        CheckStatus.BLOCK,
        f"{peer_name} has a backup policy, and Google says to remove it before a reverse.",
        f"Remove it and check again. Afterwards, set one on {context.kept_name}.",
        risk_statement=(
            f"Reverse with the backup policy still on {peer_name}. The reverse may fail, and "
            f"{context.kept_name} has no scheduled backups until it is given a policy."
        ),
    )
