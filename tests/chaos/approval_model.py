"""What users approved, recorded from their actions and not from the product's database.

A maintenance window is on the host's clock. Every other time is on the emulator's, which never jumps.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import Enum, auto

from replication.plans.domain.checks.findings import Risk
from replication.plans.domain.plan import MaintenanceWindow

APPROVAL_TTL = timedelta(hours=1)
CHECKS_TTL = timedelta(minutes=15)
NEVER = datetime(2000, 1, 1, tzinfo=UTC)


class StartTrigger(Enum):
    SUBMISSION = auto()
    APPROVAL = auto()
    COMMIT = auto()
    BREAK_GLASS = auto()


@dataclass
class PairApproval:
    """What users accepted for one pair of a plan."""

    risks: tuple[Risk, ...]
    # When the checks that `risks` come from were run.
    checked_at: datetime
    attested_at: datetime | None = None
    confirmed_at: datetime = NEVER
    cancelled_at: datetime = NEVER
    # The last read on which a worker decided, which is what a prompt shows.
    last_read_at: datetime = NEVER

    def get_risks(self, *check_ids):
        return [risk for risk in self.risks if risk.check_id in check_ids]


@dataclass
class ApprovalModel:
    """One request. An approval is recorded before it is attempted, since a process can die just after its commit."""

    pairs: dict[str, PairApproval]
    hold: bool = False
    window: MaintenanceWindow | None = None
    approval_times: dict[str, datetime] = field(default_factory=dict)
    approval_attempt_count: int = 0
    started_at: datetime | None = None
    expires_at: datetime | None = None

    def record_start(self, required_count, now):
        self.started_at = now
        self.expires_at = min(self._get_valid_approval_times(now)[:required_count], default=now) + APPROVAL_TTL

    def find_unmet_condition(self, trigger, required_count, now, host_now):
        """Return what a job that starts at `now` lacks, or None."""
        if len(self._get_valid_approval_times(now)) < required_count:
            return f"{required_count} valid approvals"
        if self.hold and trigger is not StartTrigger.COMMIT:
            return "its requester's commit"
        if self.window and not self.window.start <= host_now < self.window.end:
            return "an open maintenance window"
        return None

    def is_expired(self, now, host_now):
        return host_now >= self.window.end if self.window else now >= self.expires_at

    def _get_valid_approval_times(self, now):
        """Return the times newest first. With a maintenance window, an approval lasts until the window ends."""
        times = (time for time in self.approval_times.values() if self.window or now - time < APPROVAL_TTL)
        return sorted(times, reverse=True)


@dataclass
class SafeguardModel:
    """The policy and the lock that apply to pairs labelled `env=prod`, until an admin confirms a label's removal."""

    default_approver_count: int
    protected_keys: set[str]
    is_locked: bool

    def get_required_approver_count(self, keys):
        return self.default_approver_count + (not self.protected_keys.isdisjoint(keys))

    def is_pair_locked(self, key):
        return self.is_locked and key in self.protected_keys
