"""The input and the result of a check.

Check ids are stored in plans and audit entries, and the API accepts them as overrides. Never change one.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.types import PairObservation
from replication.inventory.domain.pair_state import PairState
from replication.plans.domain.actions import Action


class CheckStatus(StrEnum):
    BLOCK = "block"
    UNKNOWN = "unknown"
    WARN = "warn"
    PASS = "pass"

    @property
    def severity(self) -> int:
        return _SEVERITY_BY_STATUS[self]


_SEVERITY_BY_STATUS = {CheckStatus.PASS: 0, CheckStatus.WARN: 1, CheckStatus.UNKNOWN: 2, CheckStatus.BLOCK: 3}


@dataclass(frozen=True, slots=True)
class Risk:
    """A finding that an approver must accept, as data (rule 4)."""

    check_id: str
    status: CheckStatus
    # The latest time that the risk concerns. None if it is not limited to the past.
    latest_event_at: datetime | None = None

    def covers(self, other: Risk) -> bool:
        """Return whether accepting this risk also accepts `other`: the same check, no more severe and no later."""
        if self.check_id != other.check_id or self.status.severity < other.status.severity:
            return False
        if self.latest_event_at is None:
            return True
        return other.latest_event_at is not None and other.latest_event_at <= self.latest_event_at


@dataclass(frozen=True, slots=True)
class Finding:
    check_id: str
    status: CheckStatus
    message: str
    remedy: str = ""
    # What the approver accepts. A warning's statement is always in the plan; accepting a block's overrides the block.
    risk_statement: str = ""
    # The name of an action that suits the pair's state better.
    suggested_action: str = ""
    # Marks an UNKNOWN that does not block a plan once it is disclosed to the approver.
    is_advisory: bool = False
    # See `Risk.latest_event_at`.
    latest_event_at: datetime | None = None

    @property
    def risk(self) -> Risk | None:
        return Risk(self.check_id, self.status, self.latest_event_at) if self.risk_statement else None

    @property
    def is_overridable(self) -> bool:
        return self.status is CheckStatus.BLOCK and bool(self.risk_statement)

    def is_accepted(self, accepted_risks: Iterable[Risk]) -> bool:
        risk = self.risk
        return risk is not None and any(accepted.covers(risk) for accepted in accepted_risks)

    def is_blocking(self, action: Action) -> bool:
        return self.status is CheckStatus.BLOCK or (self.status is CheckStatus.UNKNOWN and not action.is_emergency)


@dataclass(frozen=True, slots=True)
class CheckContext:
    action: Action
    kept_volume: VolumeName
    # The state after `observation` has been applied.
    pair: PairState
    observation: PairObservation
    # The display name of another job that holds the pair, if any.
    active_job_label: str = ""
    # Empty unless overwrites are locked for this pair, or paused for every pair.
    lock_reason: str = ""
    global_pause_reason: str = ""
    # MIRRORDECK_PROJECTS. Only the checks of destructive actions read it.
    configured_projects: Collection[str] = ()
    # In a switchover: when an operator attested that clients have stopped writing.
    attested_at: datetime | None = None
    # In a switchover: the earliest snapshot time, on Google's clock, that verifies the final sync.
    final_sync_threshold: datetime | None = None
    # Before a resume: a pending request to promote the volume that the resume would overwrite.
    pending_promote_id: int | None = None

    @property
    def peer_volume(self) -> VolumeName:
        return self.pair.get_peer_volume(self.kept_volume)

    @property
    def kept_name(self) -> str:
        return self.kept_volume.short_name

    @property
    def peer_name(self) -> str:
        return self.peer_volume.short_name
