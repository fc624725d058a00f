"""The state of a pair, as stored under `before` and `after` in the details of an audit entry."""

from datetime import datetime
from typing import Protocol

from replication.audit.domain.hash_chain import format_audit_timestamp


class AuditedPair(Protocol):
    """The fields that a pair's current state and its plan have in common."""

    @property
    def source(self) -> str: ...
    @property
    def destination(self) -> str: ...
    @property
    def mirror_state(self) -> str: ...
    @property
    def active_volume(self) -> str | None: ...
    @property
    def recovery_point(self) -> datetime | None: ...


def build_pair_snapshot(pair: AuditedPair) -> dict[str, str | None]:
    return {
        "source": pair.source or None,
        "destination": pair.destination or None,
        "mirror_state": pair.mirror_state,
        "live_side": pair.active_volume,
        "recovery_point": format_audit_timestamp(pair.recovery_point) if pair.recovery_point else None,
    }
