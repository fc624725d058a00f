"""Recording an interruption of the installation. It is registered to run before each audited transaction."""

import logging
from datetime import datetime

from django.utils import timezone

from replication.audit.domain.events import AuditEvent
from replication.audit.writer import AuditTransaction
from replication.common.formatting import format_count, format_timestamp
from replication.common.runtime.activity import get_current_activity, get_interruption_cause, update_activity
from replication.common.runtime.domain import InterruptionCause, get_max_setback
from replication.common.runtime.models import Continuity
from replication.integrations.netapp.calls import ApiMethod
from replication.jobs.domain.step import StepPhase
from replication.jobs.models import Step
from replication.system.services.clock_shift import shift_stored_times

_SUMMARY_TEMPLATES = {
    InterruptionCause.FIRST_START: "Mirrordeck started for the first time after an upgrade.",
    InterruptionCause.RESTART: "Mirrordeck started with no other process running. It was last active at {time}.",
    InterruptionCause.ACTIVITY_GAP: "Mirrordeck recorded no activity after {time}.",
    InterruptionCause.CLOCK_SETBACK: "The host's clock was set back from {time}.",
}


def record_interruption(transaction: AuditTransaction) -> bool:
    """Record an interruption and return True if there has been one. Otherwise record activity and return False."""
    continuity = Continuity.objects.get()
    current = get_current_activity(timezone.now())
    cause = get_interruption_cause(continuity, current)
    if cause is None:
        update_activity(continuity, current)
        return False
    Continuity.objects.update(
        active_at=current.recorded_at,
        run_id=current.run_id,
        boot_id=current.boot_id,
        interrupted_at=current.recorded_at,
    )
    if cause is InterruptionCause.CLOCK_SETBACK and continuity.activity:
        setback = get_max_setback(continuity.activity, current)
        logging.getLogger(__name__).warning("The host's clock was set back. Shifting stored times by %s.", setback)
        shift_stored_times(setback, current.recorded_at)
    _audit_interruption(transaction, cause, continuity.active_at)
    return True


def _audit_interruption(transaction: AuditTransaction, cause: InterruptionCause, active_at: datetime | None) -> None:
    overwriting_calls = [call for call in ApiMethod if call.is_overwrite]
    unsent_count = Step.objects.filter(
        type_name__in=overwriting_calls, phase__in=[StepPhase.WAITING, StepPhase.AWAITING_INPUT]
    ).count()
    if not unsent_count:
        return
    summary = _SUMMARY_TEMPLATES[cause].format(time=format_timestamp(active_at) if active_at else "")
    transaction.record_event(
        AuditEvent.SYSTEM_INTERRUPTED,
        f"{summary} Fresh checks must be confirmed for {format_count(unsent_count, 'unsent overwrite')}.",
        details={"cause": cause, "unsent_overwrites": unsent_count},
    )
