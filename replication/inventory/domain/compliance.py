"""RPO compliance: how much of a period was within the RPO target, beyond it, or not observed."""

from datetime import datetime

import msgspec

from replication.inventory.domain.lag_history import LagColumns, LagTotals, from_unix_time, get_measurement_end
from replication.inventory.domain.objectives import is_target_unattainable


class ComplianceDurations(msgspec.Struct, frozen=True):
    """Time measured against each pair's current RPO target, summed over pairs.

    Stored as JSON, with the keys given by `name`.
    """

    compliant_seconds: int = msgspec.field(default=0, name="within")
    noncompliant_seconds: int = msgspec.field(default=0, name="beyond")
    unobserved_seconds: int = msgspec.field(default=0, name="unobserved")
    # The earliest start of measurement among the pairs.
    measured_since: datetime | None = msgspec.field(default=None, name="since")
    min_target_seconds: int | None = msgspec.field(default=None, name="min_target")
    max_target_seconds: int | None = msgspec.field(default=None, name="max_target")
    # Time in the period that was measured against earlier targets. The first three fields exclude it.
    earlier_compliant_seconds: int = msgspec.field(default=0, name="earlier_within")
    earlier_observed_seconds: int = msgspec.field(default=0, name="earlier_observed")
    # The number of pairs whose schedule cannot meet their target.
    unattainable_count: int = 0

    def __add__(self, other: ComplianceDurations) -> ComplianceDurations:
        return ComplianceDurations(
            compliant_seconds=self.compliant_seconds + other.compliant_seconds,
            noncompliant_seconds=self.noncompliant_seconds + other.noncompliant_seconds,
            unobserved_seconds=self.unobserved_seconds + other.unobserved_seconds,
            measured_since=min(filter(None, [self.measured_since, other.measured_since]), default=None),
            min_target_seconds=min(filter(None, [self.min_target_seconds, other.min_target_seconds]), default=None),
            max_target_seconds=max(filter(None, [self.max_target_seconds, other.max_target_seconds]), default=None),
            earlier_compliant_seconds=self.earlier_compliant_seconds + other.earlier_compliant_seconds,
            earlier_observed_seconds=self.earlier_observed_seconds + other.earlier_observed_seconds,
            unattainable_count=self.unattainable_count + other.unattainable_count,
        )

    @property
    def observed_seconds(self) -> int:
        return self.compliant_seconds + self.noncompliant_seconds

    @property
    def total_seconds(self) -> int:
        return self.observed_seconds + self.unobserved_seconds


def build_compliance(
    columns: LagColumns, totals: LagTotals, start: int, now: datetime, earlier_totals: LagTotals | None = None
) -> ComplianceDurations:
    """Return one pair's compliance.

    `totals` covers the Unix time `start` to `now`, under the current target. `earlier_totals` covers the part of the
    period before the target last changed.
    """
    earlier_totals = earlier_totals or LagTotals()
    period_seconds = get_measurement_end(columns.open_interval, now) - start
    return ComplianceDurations(
        compliant_seconds=totals.compliant_seconds,
        noncompliant_seconds=totals.noncompliant_seconds,
        unobserved_seconds=max(0, period_seconds - totals.observed_seconds),
        measured_since=from_unix_time(start),
        min_target_seconds=columns.effective_target_seconds,
        max_target_seconds=columns.effective_target_seconds,
        earlier_compliant_seconds=earlier_totals.compliant_seconds,
        earlier_observed_seconds=earlier_totals.observed_seconds,
        unattainable_count=int(is_target_unattainable(columns.schedule, columns.rpo_target_seconds)),
    )
