"""The gcloud commands for a manual failover, for use when Mirrordeck itself is down.

Invariant: every command addresses a destination, and none can overwrite a volume. The reader cannot know what has
changed since the runbook was generated, so a pair gets a command only if it was replicating at that time.
"""

import shlex
from dataclasses import dataclass

from replication.common.formatting import format_duration
from replication.integrations.netapp.types import MountPath
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.timing import SCHEDULE_INTERVALS

_GCLOUD_COMMAND = ("gcloud", "netapp", "volumes", "replications")


@dataclass(frozen=True)
class RunbookEntry:
    pair: PairState
    # The mount paths of the destination volume.
    mounts: tuple[MountPath, ...]

    @property
    def status_command(self) -> str:
        """Uses `list`, because Mirrordeck's roles lack `netapp.replications.get`. A volume has one replication."""
        volume = self.pair.destination
        scope = [f"--project={volume.project}", f"--location={volume.location}", f"--volume={volume.id}"]
        return _format_command(["list", "--format=value(role,mirrorState,transferStats.lagDuration,name)"], scope)

    @property
    def promote_command(self) -> str:
        """Prints the operation's name. Uses `--force`, because Google rejects a plain stop during a transfer."""
        name = self.pair.replication_names[self.pair.destination]
        return _format_command(["stop", "--force", "--async", "--format=value(name)"], [name])

    @property
    def exclusion_reason(self) -> str:
        """Why the pair has no promote command, or an empty string if it has one."""
        pair = self.pair
        if pair.is_hybrid:
            return "One end is an ONTAP system. Manage it from there."
        if pair.is_stopped:
            return _describe_stopped_pair(pair)
        if not pair.has_copy:
            return "The first transfer had not finished, so there was no complete copy."
        if pair.destination not in pair.replication_names:
            location = pair.destination.project_location
            return f"Mirrordeck has never read {location}, so it does not know the replication's name."
        return ""

    @property
    def should_recheck(self) -> bool:
        """Whether an excluded pair could be replicating again by the time that the runbook is used."""
        return not self.pair.is_hybrid and self.pair.destination in self.pair.replication_names

    @property
    def warning(self) -> str:
        """The most important reason to distrust the copy, or an empty string."""
        pair = self.pair
        if pair.is_reversal_unsynced:
            return "It had not caught up since its direction changed."
        if pair.read_error:
            return "Its last read failed, so this may be out of date."
        if states := pair.describe_abnormal_states():
            return f"At the last read: {states}"
        interval = SCHEDULE_INTERVALS.get(pair.schedule)
        age = pair.read_at - (pair.recovery_point or pair.read_at)
        if interval and age > 2 * interval:
            return f"Its copy was {format_duration(age)} old."
        if pair.transfer_error or pair.is_healthy is False:
            return "It had missed its schedule."
        return pair.get_volume_condition(pair.destination).lost_access


def _describe_stopped_pair(pair: PairState) -> str:
    statements = ["The mirror was stopped, so both volumes were writable already."]
    if pair.declared_active_volume:
        statements.append(f"{pair.declared_active_volume.short_name} was live.")
    else:
        statements.append("Nobody had declared which one is live.")
    if pair.drill_volume:
        statements.append(f"{pair.drill_volume.short_name} holds a drill's test writes.")
    return " ".join(statements)


def _format_command(arguments: list[str], target: list[str]) -> str:
    """`target` must give the project and location, so that no gcloud setting can redirect the command."""
    return f"{shlex.join([*_GCLOUD_COMMAND, *arguments])} \\\n  {shlex.join(target)}"
