"""Measuring a drill, in the transactions that finish its steps."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from replication.audit.domain.events import AuditEvent
from replication.audit.writer import AuditTransaction
from replication.common.bulk import bulk_upsert
from replication.drills.domain import describe_measurements
from replication.drills.models import Drill
from replication.integrations.netapp.calls import ApiMethod
from replication.inventory.domain.pair_state import PairState
from replication.jobs.domain.step import StepPhase
from replication.jobs.models import Job, Step


def record_drill_measurements(
    transaction: AuditTransaction, job: Job, finished_steps: Sequence[tuple[Step, PairState]]
) -> None:
    """Create a `Drill` for each successful stop in `finished_steps`, and end it when its resume finishes."""
    now = transaction.now
    Drill.objects.bulk_create(
        _build_drill(job, pair, step.first_sent_at or now, now)
        for step, pair in finished_steps
        if step.type_name == ApiMethod.STOP and step.phase == StepPhase.DONE
    )
    resume_steps = {pair.key: step for step, pair in finished_steps if step.type_name == ApiMethod.RESUME}
    ended_drills = list(job.drills.filter(pair__in=resume_steps))
    for drill in ended_drills:
        drill.ended_at = now
        if resume_steps[drill.pair_id].phase == StepPhase.DONE:
            drill.unprotected_duration = now - drill.stop_sent_at
        _audit_measurements(transaction, job, drill)
    bulk_upsert(Drill, ended_drills)


def _build_drill(job: Job, pair: PairState, stop_sent_at: datetime, now: datetime) -> Drill:
    return Drill(
        job=job,
        pair_id=pair.key,
        stop_sent_at=stop_sent_at,
        achieved_rpo=max(stop_sent_at - pair.recovery_point, timedelta(0)) if pair.recovery_point else None,
        time_to_writable=now - stop_sent_at,
    )


def _audit_measurements(transaction: AuditTransaction, job: Job, drill: Drill) -> None:
    summary = describe_measurements(
        achieved_rpo=drill.achieved_rpo,
        time_to_writable=drill.time_to_writable,
        test_duration=drill.test_duration,
        unprotected_duration=drill.unprotected_duration,
    )
    # Reports read these keys from stored entries, so they must not change.
    details = {
        "data_age_seconds": _round_to_seconds(drill.achieved_rpo),
        "writable_after_seconds": _round_to_seconds(drill.time_to_writable),
        "tested_for_seconds": _round_to_seconds(drill.test_duration),
        "unprotected_for_seconds": _round_to_seconds(drill.unprotected_duration),
    }
    transaction.record_event(
        AuditEvent.DRILL_MEASURED, summary, request=job.request, pair_key=drill.pair_id, details=details
    )


def _round_to_seconds(duration: timedelta | None) -> int | None:
    return None if duration is None else round(duration.total_seconds())
