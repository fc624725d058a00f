"""Observed changes to a pair that no running job caused, with their audit summaries."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from replication.audit.domain.events import AuditEvent
from replication.integrations.netapp.types import ReplicationEndpoint
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.timing import MAX_READ_AGE


@dataclass(frozen=True, slots=True)
class PairChange:
    """The event, summary and operation of one audit entry."""

    event: AuditEvent
    message: str
    operation_name: str = ""

    @property
    def is_out_of_band(self) -> bool:
        return self.event.startswith("outside.")


type ReconciliationResult = tuple[PairState, list[PairChange]]


def build_unexpected_state_change(pair: PairState, endpoint: ReplicationEndpoint, read_at: datetime) -> PairChange:
    """Attribute a changed mirror status to an ended job's abandoned call, or else to an out-of-band change."""
    call = pair.abandoned_call
    has_recent_operation = pair.running_operation_names or pair.may_be_stale(read_at - MAX_READ_AGE)
    if call and call.explains_endpoint(endpoint) and has_recent_operation:
        source = endpoint.source.short_name
        message = f"The {call.method} call of an ended job has taken effect: the mirror runs from {source}."
        return PairChange(AuditEvent.STEP_LATE_RESULT, message)
    return PairChange(AuditEvent.OUT_OF_BAND_STATE_CHANGE, " ".join(_describe_state_differences(pair, endpoint)))


def _describe_state_differences(pair: PairState, endpoint: ReplicationEndpoint) -> Iterator[str]:
    if endpoint.source != pair.source:
        yield f"The mirror was reversed outside Mirrordeck: it now runs from {endpoint.source.short_name}."
    elif not endpoint.is_stopped:
        yield f"The mirror was resumed outside Mirrordeck, which overwrites {endpoint.destination.short_name}."
    if endpoint.is_stopped and not pair.is_stopped:
        yield "The mirror was stopped outside Mirrordeck."
    if endpoint.is_stopped:
        yield "The live side is undeclared."
