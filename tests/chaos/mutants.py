"""Patches that each break one safety rule or revert one fix. `runner.MUTANTS` says how a history must catch each.

A function is patched in the module that calls it, since modules import functions by name.
"""

from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from unittest import mock

from django.db import connection

from replication.failover.selectors import planning
from replication.failover.services import approvals, job_start
from replication.groups.services import label_tracking
from replication.integrations.netapp.client import NetAppClient
from replication.integrations.netapp.timing import MAX_CLOCK_SKEW
from replication.integrations.netapp.types import ApiFailure, ClockMeasurement
from replication.inventory.domain import reconciliation
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.write_activity import find_last_gap
from replication.jobs.domain import timeouts
from replication.jobs.domain.step import JobContext
from replication.plans.domain.checks import data_protection, overwrite
from replication.plans.domain.checks.findings import Finding
from replication.plans.domain.checks.overwrite import (
    check_active_volume_kept,
    check_promoted_data_kept,
    find_final_sync_snapshot,
)
from replication.plans.domain.checks.registry import _CHECKS_BY_ACTION
from replication.plans.domain.plan import Plan
from replication.steps.netapp import preconditions
from replication.steps.netapp.context import PairContext
from replication.steps.replication.overwrite import OverwriteStepType
from replication.steps.replication.step_type import MirrorStepType
from replication.steps.replication.stop import StopStepType
from replication.steps.sync import step_type as sync_step_type


def skip_active_volume_checks():
    """Rule 2."""
    skipped_checks = (check_active_volume_kept, check_promoted_data_kept)
    remaining_checks = {
        action: tuple(check for check in checks if check not in skipped_checks)
        for action, checks in _CHECKS_BY_ACTION.items()
    }
    return mock.patch.dict(_CHECKS_BY_ACTION, remaining_checks)


def commit_without_approvals():
    """Rule 4."""
    return mock.patch.object(approvals, "require_ready_to_start", return_value=None)


def ignore_last_read():
    """Rule 5."""
    return mock.patch.multiple(preconditions, find_pair_drift=lambda *_: [], run_checks=lambda *_, before_call: ())


def resend_after_lost_response():
    """Rule 6."""
    send = NetAppClient.send_mutation

    def send_twice(*arguments):
        reply = send(*arguments)
        return send(*arguments) if isinstance(reply, ApiFailure) and not reply.is_definite_rejection else reply

    return mock.patch.object(NetAppClient, "send_mutation", send_twice)


def finish_without_reading_state():
    """Rule 7."""
    verify_result = MirrorStepType.verify_result

    def verify_any_state(step_type, *arguments):
        with mock.patch.object(step_type, "is_effect_visible", return_value=True):
            return verify_result(step_type, *arguments)

    return mock.patch.object(MirrorStepType, "verify_result", verify_any_state)


def send_promote_through_source():
    """Rule 8."""
    get_target = StopStepType.get_target

    def get_source_target(step_type, step, pair, context, now):
        if context.action.promotes_kept_volume:
            return pair.replication_names.get(context.pair_plan.source)
        return get_target(step_type, step, pair, context, now)

    return mock.patch.object(StopStepType, "get_target", get_source_target)


@contextmanager
def allow_concurrent_jobs():
    """Rule 10."""
    connection.cursor().execute("DROP INDEX one_job_per_pair")
    with (
        mock.patch.object(planning, "get_active_job_pairs", return_value={}),
        mock.patch.object(job_start, "get_active_job_pairs", return_value={}),
    ):
        yield


def remove_overwrite_timeouts():
    """Rule 12."""
    return mock.patch.object(OverwriteStepType, "completion_timeout", timedelta(days=365))


@contextmanager
def disable_drift_detection():
    """An approval survives any change of its pair."""
    with (
        mock.patch("replication.plans.domain.drift._find_direction_or_data_drift", return_value=()),
        mock.patch("replication.plans.domain.drift._find_state_drift", return_value=()),
    ):
        yield


def ignore_out_of_band_operations():
    """Only a change of the mirror's state counts as drift."""
    return mock.patch.object(reconciliation, "apply_operations", lambda pair, observation: (pair, []))


@contextmanager
def accept_unknown_after_any_finding():
    """As in 0.1.0: once a plan has any finding of a check, a later unknown result of that check is accepted."""
    is_accepted = Finding.is_accepted

    def is_accepted_by_check_id(finding, risks):
        return is_accepted(finding, risks) or (
            finding.is_advisory and any(risk.check_id == finding.check_id for risk in risks)
        )

    with (
        mock.patch.object(Finding, "is_accepted", is_accepted_by_check_id),
        mock.patch.object(PairState, "get_last_write_time", return_value=None),
    ):
        yield


def ignore_new_warnings():
    """As in 0.1.0: a warning that first appears at the last read does not stop the call."""
    get_findings = Plan.get_blocking_findings

    def get_findings_without_warnings(plan, *arguments):
        return [finding for finding in get_findings(plan, *arguments) if finding.is_blocking(plan.action)]

    return mock.patch.object(Plan, "get_blocking_findings", get_findings_without_warnings)


def ignore_interruptions():
    """As in 0.1.0: an unsent overwrite continues after a restart."""
    return mock.patch.object(JobContext, "is_interrupted_since", return_value=False)


def ignore_monitoring_gaps():
    """As in 0.1.0: only the lack of a recent sample is unknown."""

    def find_trailing_gap(*arguments):
        gap = find_last_gap(*arguments)
        return gap if gap and gap.end is None else None

    return mock.patch.object(data_protection, "find_last_gap", find_trailing_gap)


def apply_unconfirmed_labels():
    """As in 0.1.0: a label change loosens policies and locks at once."""
    return mock.patch.object(label_tracking, "_update_holds", return_value=None)


@contextmanager
def prove_switchover_by_host_clock():
    """As in 0.1.0: skew is not measured, and a snapshot's time is compared with the attestation on the host's clock."""

    def find_snapshot_without_clock(observation, volume, threshold):
        return find_final_sync_snapshot(replace(observation, clock=None), volume, threshold)

    threshold = property(lambda context: context.job.attested_at and context.job.attested_at + MAX_CLOCK_SKEW)
    with (
        mock.patch.object(ClockMeasurement, "is_skewed", False),
        mock.patch.object(PairContext, "final_sync_threshold", threshold),
        mock.patch.object(overwrite, "find_final_sync_snapshot", find_snapshot_without_clock),
        mock.patch.object(sync_step_type, "find_final_sync_snapshot", find_snapshot_without_clock),
    ):
        yield


def remove_step_timeouts():
    """As in 0.1.0: a step follows its operation for ever."""
    return mock.patch.object(timeouts, "has_timed_out", return_value=False)
