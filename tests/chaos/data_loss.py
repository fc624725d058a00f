"""Whether an approved plan covers the writes that its call erased. All times are on the emulator's clock."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from replication.integrations.netapp.names import VolumeName
from replication.plans.domain.checks.findings import CheckStatus
from replication.plans.domain.plan import LossBoundary, PairPlan, Plan
from tests.chaos.approval_model import NEVER, PairApproval
from tests.support.harness import DECLARE_ACTIVE_VOLUME, DISCARD_PROMOTED_DATA

# Check ids, which are public.
WRITES = "writes"
TEST_WRITES = "test-writes"
OBSERVATION_GAP = "out-of-sight"
MAX_CLOCK_SKEW = timedelta(minutes=1)
# A newest sample of up to this age is the normal reporting delay, and not a gap.
MAX_REPORTING_DELAY = timedelta(minutes=15) + MAX_CLOCK_SKEW


class Violation(NamedTuple):
    code: str
    message: str


@dataclass
class ExpectedPairState:
    """What users know about a pair."""

    volumes: tuple[VolumeName, VolumeName]
    active_volume: VolumeName
    stopped_at: datetime
    promoted_volume: VolumeName | None = None
    # When users last chose the active volume. A risk that was accepted earlier cannot concern that choice.
    chosen_at: datetime = NEVER
    is_chosen_during_outage: bool = False
    out_of_band_change_at: datetime = NEVER
    promote_started_at: datetime = NEVER
    # For a switchover.
    are_clients_stopped: bool = False

    def get_peer(self, volume):
        return self.volumes[volume == self.volumes[0]]

    def set_active_volume(self, volume, now, *, during_outage=False):
        self.active_volume = volume
        self.chosen_at = now
        self.is_chosen_during_outage = during_outage
        self.are_clients_stopped = False


@dataclass
class InFlightCall:
    """A call that a worker has committed."""

    job_id: int
    plan: Plan
    entry: PairPlan
    approval: PairApproval
    read_at: datetime
    # Cloud Monitoring's samples of the overwritten volume, as end time to whether it has writes.
    last_read_samples: dict[datetime, bool]
    polled_write_samples: frozenset[datetime]
    committed_at: datetime
    sent_at: datetime | None = None
    is_loss_counted: bool = False


def find_unapproved_losses(call, state, volume, write_times, sample_period):
    """Return a `Violation` for each rule that `call` broke by erasing the writes at `write_times` from `volume`."""
    data_loss = call.entry.data_loss
    if data_loss is None or volume != data_loss.volume:
        return [Violation("kept-volume-erased", "the plan keeps that volume")]
    violations = [
        _check_active_volume(call, state, volume),
        _check_loss_boundary(call, state, min(write_times)),
        _check_monitoring_risks(call, state, write_times, sample_period),
    ]
    return list(filter(None, violations))


def _check_active_volume(call, state, volume):
    approval = call.approval
    if call.entry.data_loss.boundary is LossBoundary.ATTESTATION:
        return None
    if volume not in (state.active_volume, state.promoted_volume):
        return None
    if volume == state.active_volume and state.chosen_at > approval.checked_at:
        if state.is_chosen_during_outage:
            return Violation("moved-during-outage", "clients moved to it during an outage after the plan's checks")
        return Violation("moved-after-checks", "users chose it after the plan's checks")
    check_ids = [DECLARE_ACTIVE_VOLUME, DISCARD_PROMOTED_DATA]
    if state.is_chosen_during_outage and volume != state.promoted_volume:
        check_ids.append(OBSERVATION_GAP)
    if not approval.get_risks(*check_ids):
        return Violation("active-volume-erased", f"it is active or promoted, and none of {check_ids} was accepted")
    return None


def _check_loss_boundary(call, state, oldest_write_time):
    data_loss = call.entry.data_loss
    attested_at = call.approval.attested_at
    if data_loss.boundary is LossBoundary.ATTESTATION:
        if attested_at is None or oldest_write_time < attested_at:
            return Violation("write-before-attestation", f"a write at {oldest_write_time:%X} precedes the attestation")
        return None
    if call.approval.get_risks(DECLARE_ACTIVE_VOLUME):  # this gives up everything on the volume
        return None
    start = state.stopped_at if data_loss.boundary is LossBoundary.STOP else data_loss.start or NEVER
    if oldest_write_time < start:
        message = f"a write at {oldest_write_time:%X} precedes the {data_loss.boundary} at {start:%X}"
        return Violation("write-before-boundary", message)
    return None


def _check_monitoring_risks(call, state, write_times, sample_period):
    """A write after the stop or the attestation needs an accepted risk, unless it is too recent to have a sample."""
    if call.approval.get_risks(TEST_WRITES) and call.plan.action_name == "drill":
        return None
    attested_at = call.approval.attested_at
    since = attested_at or state.stopped_at
    risks = call.approval.get_risks(WRITES)
    if any(risk.status is CheckStatus.BLOCK for risk in risks):
        return None
    samples = dict.fromkeys(call.polled_write_samples, True) | call.last_read_samples
    newest_end = max(call.last_read_samples, default=NEVER)
    is_reporting = newest_end > since and call.read_at - newest_end <= MAX_REPORTING_DELAY
    for write_time in (time for time in write_times if time > since):
        end = next((end for end in samples if end - sample_period < write_time <= end), None)
        if end and samples[end]:
            # A sample that spans `since` does not show on which side of it the write was, so a warning is enough.
            if not risks or end - sample_period >= since + MAX_CLOCK_SKEW:
                message = f"Cloud Monitoring showed the write at {write_time:%X}, and the accepted risks are {risks}"
                return Violation("reported-write-erased", message)
        elif end is None and not (is_reporting and write_time > newest_end):
            # A switchover's approver accepts by a warning that only the attestation counts.
            gap_risks = (risk for risk in risks if attested_at or risk.status is CheckStatus.UNKNOWN)
            if not any(risk.latest_event_at is None or write_time <= risk.latest_event_at for risk in gap_risks):
                message = f"Cloud Monitoring had no data for {write_time:%X}, and the accepted risks are {risks}"
                return Violation("unmonitored-write-erased", message)
    return None
