"""The outcome of a request, computed only from its audit entries, so that a report states only what the log proves."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Protocol

import msgspec

from replication.audit.domain.attribution import AttributedEntry, get_entry_comment
from replication.audit.domain.events import AuditEvent
from replication.integrations.netapp.calls import ApiMethod
from replication.jobs.domain.step import StepPhase
from replication.plans.domain.plan import PairPlan, Plan

_FINAL_PHASES_BY_EVENT = {f"step.{phase}": phase for phase in StepPhase if phase.is_terminal}


class ReportEntry(AttributedEntry, Protocol):
    @property
    def seq(self) -> int: ...
    @property
    def at(self) -> datetime: ...
    @property
    def pair_key(self) -> str: ...
    @property
    def operation(self) -> str: ...


@dataclass(frozen=True, slots=True)
class _PairSnapshot:
    recovery_point: datetime | None = None


@dataclass(frozen=True, slots=True)
class _EntryDetails:
    """The part of `AuditEntry.details` that reports use. The field names are the stored keys."""

    call: str = ""
    after: _PairSnapshot = _PairSnapshot()
    verdict: str = ""
    tested_for_seconds: int | None = None
    unprotected_for_seconds: int | None = None


@dataclass
class PairResult:
    """The outcome for one pair, accumulated from its entries in order."""

    pair_plan: PairPlan
    # The final phase of its latest step, or None while any step remains.
    outcome: StepPhase | None = None
    status_message: str = ""
    completed_step_count: int = 0
    # The API method of each Google operation, by operation name.
    methods_by_operation: dict[str, str] = field(default_factory=dict)
    stop_sent_at: datetime | None = None
    writable_at: datetime | None = None
    recovery_point: datetime | None = None
    # The remaining fields are set only for a drill.
    drill_result: str = ""
    tester: str = ""
    tester_notes: str = ""
    test_duration: timedelta | None = None
    unprotected_duration: timedelta | None = None

    @property
    def achieved_rpo(self) -> timedelta | None:
        """The age of the recovery point when the stop was first sent."""
        return _get_elapsed_time(self.recovery_point, self.stop_sent_at)

    @property
    def time_to_writable(self) -> timedelta | None:
        return _get_elapsed_time(self.stop_sent_at, self.writable_at)

    def apply_entry(self, entry: ReportEntry, details: _EntryDetails, request_reason: str) -> None:
        if entry.operation:
            self.methods_by_operation.setdefault(entry.operation, details.call)
        if entry.event == AuditEvent.DRILL_RESULT_RECORDED:
            self.drill_result = details.verdict
            self.tester = entry.actor
            self.tester_notes = get_entry_comment(entry, request_reason)
        elif entry.event == AuditEvent.DRILL_MEASURED:
            self.test_duration = _convert_seconds(details.tested_for_seconds)
            self.unprotected_duration = _convert_seconds(details.unprotected_for_seconds)
        elif entry.event.startswith("step.") and entry.event != AuditEvent.STEP_LATE_RESULT:
            self._apply_step_entry(entry, details)

    def _apply_step_entry(self, entry: ReportEntry, details: _EntryDetails) -> None:
        final_phase = _FINAL_PHASES_BY_EVENT.get(entry.event)
        self.outcome = final_phase
        self.status_message = entry.summary
        if final_phase is StepPhase.DONE:
            self.completed_step_count += 1
            if details.call and self.completed_step_count < len(self.pair_plan.calls):
                self.outcome = None
        if details.call != ApiMethod.STOP:
            return
        if entry.event == AuditEvent.STEP_SENDING:
            self.stop_sent_at = self.stop_sent_at or entry.at
        if final_phase is StepPhase.DONE:
            self.writable_at = entry.at
            self.recovery_point = details.after.recovery_point


@dataclass
class TimelineEntry:
    """One entry, or the first of the equivalent entries of several pairs."""

    entry: ReportEntry
    method: str
    last_at: datetime
    pair_keys: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class RequestReport:
    # Unsuccessful pairs come first, and within each part those with a failed drill.
    results: Sequence[PairResult]
    timeline: Sequence[TimelineEntry]

    @property
    def first_entry(self) -> ReportEntry | None:
        return self.timeline[0].entry if self.timeline else None

    @property
    def succeeded_count(self) -> int:
        return sum(result.outcome is StepPhase.DONE for result in self.results)

    @property
    def operation_count(self) -> int:
        return sum(len(result.methods_by_operation) for result in self.results)

    @property
    def worst_rpo_result(self) -> PairResult | None:
        measured_results = [result for result in self.results if result.achieved_rpo is not None]
        return max(measured_results, key=lambda result: result.achieved_rpo or timedelta(0), default=None)

    @property
    def writable_results(self) -> list[PairResult]:
        return [result for result in self.results if result.writable_at]

    @property
    def writable_at(self) -> datetime | None:
        """The latest time at which any volume became writable."""
        return max((result.writable_at for result in self.results if result.writable_at), default=None)

    @property
    def time_to_writable(self) -> timedelta | None:
        first_sent_at = min((result.stop_sent_at for result in self.results if result.stop_sent_at), default=None)
        return _get_elapsed_time(first_sent_at, self.writable_at)

    @property
    def time_from_request_to_writable(self) -> timedelta | None:
        return _get_elapsed_time(self.first_entry.at if self.first_entry else None, self.writable_at)


def build_request_report(plan: Plan, entries: Iterable[ReportEntry]) -> RequestReport:
    """`entries` must be all entries of the request that has `plan`, oldest first."""
    results = {key: PairResult(pair_plan) for key, pair_plan in plan.pairs_by_key.items()}
    timeline: dict[object, TimelineEntry] = {}
    request_reason = ""
    for entry in entries:
        if entry.event == AuditEvent.REQUEST_SUBMITTED:
            request_reason = entry.reason
        details = msgspec.convert(entry.details, _EntryDetails)
        if entry.pair_key in results:
            results[entry.pair_key].apply_entry(entry, details, request_reason)
        grouping_key: object = entry.seq
        if entry.pair_key and len(results) > 1:
            grouping_key = (entry.event, entry.actor, entry.reason, details.call, details.verdict)
        timeline_entry = timeline.setdefault(grouping_key, TimelineEntry(entry, details.call, entry.at))
        timeline_entry.last_at = entry.at
        timeline_entry.pair_keys.add(entry.pair_key)
    sorted_results = sorted(
        results.values(), key=lambda result: (result.outcome is StepPhase.DONE, result.drill_result != "failed")
    )
    return RequestReport(sorted_results, list(timeline.values()))


def _get_elapsed_time(start: datetime | None, end: datetime | None) -> timedelta | None:
    return max(end - start, timedelta(0)) if start and end else None


def _convert_seconds(seconds: int | None) -> timedelta | None:
    return None if seconds is None else timedelta(seconds=seconds)
