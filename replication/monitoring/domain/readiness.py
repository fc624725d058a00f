"""Failover readiness: the pre-flight checks of a promote, run on the polled state."""

from collections.abc import Collection, Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil

import msgspec

from replication.common.formatting import format_duration, format_exact_duration, format_timestamp
from replication.integrations.netapp.types import LocationStatus, PairObservation, ReplicationEndpoint
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.reconciliation import ENDPOINT_MISMATCH_MESSAGE
from replication.inventory.domain.timing import MAX_READ_AGE
from replication.plans.domain.actions import PROMOTE
from replication.plans.domain.checks.findings import CheckContext, CheckStatus, Finding
from replication.plans.domain.checks.registry import run_checks
from replication.plans.domain.plan import MAX_PLAN_PAIRS

READINESS_LIMITATIONS = (
    "Operations and snapshots since the last sweep. The wizard reads them afresh.",
    "Whether Google would accept the stop. Only a permission that is known to be missing counts here.",
    "Whether an approver can be reached.",
    "Firewalls, routes, DNS and Active Directory, and whether applications start from the copies. A drill shows that.",
)
# The maximum length of each list of findings in a report.
MAX_LISTED_FINDINGS = 25
_STOP_PERMISSION = "netapp.replications.stop"

# The keys in `ReadinessSnapshot.report_json` that differ from the field names.
_STORED_FINDING_KEYS = {"pair_key": "key", "pair_name": "name", "check_id": "check", "message": "sentence"}
_STORED_REPORT_KEYS = {
    "scope_type": "kind",
    "assessed_at": "at",
    "pair_count": "total",
    "ready_count": "ready",
    "max_loss_seconds": "loss_seconds",
    "unknown_loss_count": "unknown_loss",
    "blocking_findings": "obstacles",
    "warning_count": "warned",
    "warnings": "caveats",
    "unreplicated_volume_count": "unreplicated",
    "split_description": "split",
}


class ReadinessFinding(msgspec.Struct, frozen=True, rename=_STORED_FINDING_KEYS):
    """The result of one check for one pair."""

    pair_key: str
    pair_name: str
    check_id: str
    message: str


@dataclass(frozen=True, slots=True)
class PairReadiness:
    """The predicted result of promoting one pair. It is ready if there is no `blocking_finding`."""

    blocking_finding: ReadinessFinding | None = None
    # The messages of all its warnings, with the check id of the first.
    warning: ReadinessFinding | None = None
    # The age of the recovery point, or None if that is unknown.
    data_loss: timedelta | None = None


class ReadinessReport(msgspec.Struct, frozen=True, rename=_STORED_REPORT_KEYS):
    """The readiness of the pairs whose active volume is in one location, or of the members of one group."""

    scope_type: str  # "location" or "group"
    name: str
    assessed_at: datetime
    pair_count: int
    ready_count: int
    # The age of the oldest recovery point among the ready pairs, and how many of them have no known recovery point.
    max_loss_seconds: int | None
    unknown_loss_count: int
    blocking_findings: tuple[ReadinessFinding, ...]
    # How many of the ready pairs have a warning.
    warning_count: int
    warnings: tuple[ReadinessFinding, ...]
    group_id: int | None = None
    unreplicated_volume_count: int = 0
    # Storage pools in the location whose volumes Mirrordeck cannot list.
    ontap_pool_count: int = 0
    # A location has failed or an RPO target has changed since `assessed_at`.
    is_invalidated: bool = False
    # The locations of a group's active volumes after its promote, if there would be more than one.
    split_description: str = ""

    @property
    def blocked_count(self) -> int:
        return self.pair_count - self.ready_count

    @property
    def min_plan_count(self) -> int:
        """The number of plans that are needed to promote all the ready pairs."""
        return ceil(self.ready_count / MAX_PLAN_PAIRS)

    def is_stale(self, now: datetime) -> bool:
        return self.is_invalidated or now - self.assessed_at > MAX_READ_AGE

    @property
    def outcome(self) -> str:
        """A clause such as "3 of 4 would promote, losing at most 5 min"."""
        if not self.pair_count:
            return "there is nothing to promote"
        losses = []
        if self.max_loss_seconds is not None:
            losses.append(f"at most {format_duration(timedelta(seconds=self.max_loss_seconds))}")
        if self.unknown_loss_count:
            losses.append(f"an unknown amount on {self.unknown_loss_count:,}")
        outcome = f"{self.ready_count:,} of {self.pair_count:,} would promote"
        return f"{outcome}, losing {' and '.join(losses)}" if losses else outcome

    @property
    def message(self) -> str:
        subject = self.name if self.scope_type == "location" else f"the sources of {self.name}"
        message = f"If {subject} went down now, {self.outcome}."
        if self.split_description:
            message += f" That would split the group, with {self.split_description}."
        return message


def assess_pair_readiness(
    pair: PairState,
    now: datetime,
    *,
    project_locations: Mapping[str, LocationStatus],
    active_job_description: str,
    missing_permissions: Collection[str],
    fresh_until: datetime,
    missed_rpo_target_seconds: int | None,
    is_overwritten: bool = False,
) -> PairReadiness:
    """Predict a promote of `pair`. An unknown check result never blocks a real promote, but is not ready (rule 9).

    `missing_permissions` are those that Mirrordeck's account is known to lack in the destination's project.
    `missed_rpo_target_seconds` is the pair's RPO target if its recovery point is older than that, and otherwise None.
    `is_overwritten` is whether the pair has an unacknowledged out-of-band overwrite.
    """
    destination = pair.destination
    if pair.active_volume == destination:
        message = f"It is promoted already, and {destination.short_name} is not mirrored."
        return _build_blocked_readiness(pair, "promoted", message)

    location = project_locations.get(destination.project_location)
    findings = _run_promote_checks(pair, location, active_job_description, now)
    worst_finding = findings[0]
    if not location and worst_finding.status is not CheckStatus.BLOCK:
        message = f"{destination.short_name} is in {destination.project}, which is not read."
        return _build_blocked_readiness(pair, "watched", message)
    if worst_finding.status in (CheckStatus.BLOCK, CheckStatus.UNKNOWN):
        return _build_blocked_readiness(pair, worst_finding.check_id, worst_finding.message)
    if now > fresh_until:
        return _build_blocked_readiness(pair, "fresh", f"It has not been read since {format_timestamp(pair.read_at)}.")
    if _STOP_PERMISSION in missing_permissions:
        message = f"Mirrordeck's account lacks {_STOP_PERMISSION} in {destination.project}."
        return _build_blocked_readiness(pair, "permission", message)
    if pair.has_abnormal_replication_state or pair.get_volume_condition(destination).abnormal_state:
        return _build_blocked_readiness(pair, "resource-state", pair.describe_abnormal_states())

    warnings = [
        _build_finding(pair, finding.check_id, finding.message) for finding in findings if finding.risk_statement
    ]
    if missed_rpo_target_seconds:
        message = f"Its copy is older than its RPO target of {format_exact_duration(missed_rpo_target_seconds)}."
        warnings.append(_build_finding(pair, "rpo-target", message))
    if is_overwritten:
        message = "One of its volumes was overwritten from outside Mirrordeck, so the copy may lack production's data."
        warnings.append(_build_finding(pair, "overwritten", message))
    return PairReadiness(
        warning=replace(warnings[0], message=" ".join(warning.message for warning in warnings)) if warnings else None,
        data_loss=now - pair.recovery_point if pair.recovery_point else None,
    )


def _run_promote_checks(
    pair: PairState, destination_location: LocationStatus | None, active_job_description: str, now: datetime
) -> Sequence[Finding]:
    """Run the checks on a simulated observation in which only the destination responds. The worst finding is first."""
    destination = pair.destination
    is_readable = (
        destination_location is not None
        and not destination_location.cause
        and pair.read_error in ("", ENDPOINT_MISMATCH_MESSAGE)
    )
    endpoints = (ReplicationEndpoint(destination, pair.source, destination, pair.mirror_state),) if is_readable else ()
    return run_checks(CheckContext(PROMOTE, destination, pair, PairObservation(now, endpoints), active_job_description))


def apply_location_outage(location: str, pair: PairState, readiness: PairReadiness) -> PairReadiness:
    """Return `readiness`, or a blocked result if an outage of `location` also includes the pair's destination."""
    if readiness.blocking_finding or not is_within_location(pair.destination.location, location):
        return readiness
    return _build_blocked_readiness(pair, "location", f"Its copy, {pair.destination.short_name}, is in {location} too.")


def is_within_location(location: str, parent_location: str) -> bool:
    """Return whether `location` is `parent_location` or one of its zones."""
    return location == parent_location or location.startswith(f"{parent_location}-")


def summarize_readiness(
    scope_type: str, name: str, pair_results: Sequence[PairReadiness], now: datetime
) -> ReadinessReport:
    """Aggregate `pair_results`. The report lists the warnings of the pairs with the largest data loss first."""
    blocking_findings = [result.blocking_finding for result in pair_results if result.blocking_finding]
    ready_results = [result for result in pair_results if not result.blocking_finding]
    ready_results.sort(key=lambda result: result.data_loss or timedelta(0), reverse=True)
    warnings = [result.warning for result in ready_results if result.warning]
    known_losses = [result.data_loss for result in ready_results if result.data_loss is not None]
    return ReadinessReport(
        scope_type=scope_type,
        name=name,
        assessed_at=now,
        pair_count=len(pair_results),
        ready_count=len(ready_results),
        max_loss_seconds=_round_up_seconds(max(known_losses)) if known_losses else None,
        unknown_loss_count=len(ready_results) - len(known_losses),
        blocking_findings=tuple(blocking_findings[:MAX_LISTED_FINDINGS]),
        warning_count=len(warnings),
        warnings=tuple(warnings[:MAX_LISTED_FINDINGS]),
    )


def _round_up_seconds(duration: timedelta) -> int:
    """Round up to the smallest unit that `format_duration` displays, so that the displayed value is an upper bound."""
    seconds = max(0, int(duration.total_seconds()))
    unit_seconds = 3600 if seconds > 86400 else 60
    return ceil(seconds / unit_seconds) * unit_seconds


def _build_finding(pair: PairState, check_id: str, message: str) -> ReadinessFinding:
    return ReadinessFinding(pair.key, pair.display_name, check_id, message)


def _build_blocked_readiness(pair: PairState, check_id: str, message: str) -> PairReadiness:
    return PairReadiness(blocking_finding=_build_finding(pair, check_id, message))
