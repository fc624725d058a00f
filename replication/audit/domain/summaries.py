"""The stored summaries and notification texts of the events that concern the audit log itself."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from replication.audit.domain.periods import Period
from replication.audit.domain.signatures import UNSIGNED, Checkpoint
from replication.common.formatting import format_timestamp

_GAP_EFFECTS = (
    "Open requests and jobs are cancelled, API tokens are revoked, "
    "and the live side of every stopped pair is undeclared."
)


class GapDescription(NamedTuple):
    # The title of the notification, and the reason that each cancelled request and job records.
    reason: str
    summary: str


class NotificationText(NamedTuple):
    title: str
    body: str


def describe_detected_restore(latest_seq: int, lost_checkpoint: Checkpoint | None) -> GapDescription:
    """`lost_checkpoint` is the newest checkpoint whose entry the restored database lacks."""
    reason = "The database was restored from a backup."
    if lost_checkpoint is None:
        loss = f"It ends at entry {latest_seq}, and no checkpoint survives to say how many later entries are lost."
    else:
        loss = (
            f"It ends at entry {latest_seq}; entries up to {lost_checkpoint.head.seq}, "
            f"written until {format_timestamp(lost_checkpoint.created_at)}, are lost."
        )
        if lost_checkpoint.signature == UNSIGNED:
            loss += " They were unsigned, since that log had been found broken."
    return GapDescription(reason, f"{reason} {loss} {_GAP_EFFECTS}")


def describe_declared_restore(actor: str) -> GapDescription:
    reason = f"{actor} declared that the database was restored."
    return GapDescription(reason, f"{reason} How many entries were lost is unknown. {_GAP_EFFECTS}")


def describe_broken_log(*, has_signing_key: bool) -> GapDescription:
    reason = "The audit log is not the one that was signed."
    cause = "Someone has changed the database" if has_signing_key else "The signing key is missing"
    return GapDescription(reason, f"{reason} {cause}, and nothing more is signed. {_GAP_EFFECTS}")


def build_gap_notification(gap: GapDescription, roles_by_username: Mapping[str, Sequence[str]]) -> NotificationText:
    """List the privileged users, because a restore also restores roles that had been removed."""
    users = ", ".join(f"{username} ({', '.join(roles)})" for username, roles in roles_by_username.items())
    body = f"{gap.summary}\n\nCheck that these people should still have their roles: {users}."
    return NotificationText(gap.reason, body)


def build_checkpoint_notification(checkpoint: Checkpoint) -> NotificationText:
    if checkpoint.signature == UNSIGNED:
        return NotificationText(
            "The audit log is broken, and is not being signed", "Run `mirrordeck verify` to see where."
        )
    return NotificationText(
        f"The audit log had {checkpoint.head.seq:,} entries at {format_timestamp(checkpoint.created_at)}",
        f"Keep this line. `mirrordeck verify --head` checks the log against it.\n\n{checkpoint}",
    )


def describe_key_rotation(*, was_signed: bool) -> str:
    coverage = "The old key had signed" if was_signed else "The log was broken, and no signature vouches for"
    return f"The signing key was replaced. {coverage} the entries before this one."


def build_key_rotation_notification(summary: str, reason: str) -> NotificationText:
    return NotificationText("The audit log has a new signing key", f"{summary} {reason}")


def describe_sign_off(period: Period, first_seq: int, last_seq: int) -> str:
    entries = f"entries {first_seq} to {last_seq}" if last_seq else "no entries"
    return f"Reviewed {period}: {entries}."


def describe_export(file_format: str, *, is_filtered: bool) -> str:
    return f"Exported {'part' if is_filtered else 'all'} of the audit log as {file_format}."
