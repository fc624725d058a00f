"""The mutating calls that Mirrordeck sends, and how to recognize their operations and effects."""

from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from enum import StrEnum

import msgspec

from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.timing import MAX_CLOCK_SKEW
from replication.integrations.netapp.types import Operation, ReplicationEndpoint


class ApiMethod(StrEnum):
    STOP = "stop"
    RESUME = "resume"
    REVERSE = "reverseDirection"
    SYNC = "sync"
    BACKUP = "createBackup"

    @property
    def is_overwrite(self) -> bool:
        return self in (ApiMethod.RESUME, ApiMethod.REVERSE)

    @property
    def changes_mirror_status(self) -> bool:
        return self.is_overwrite or self is ApiMethod.STOP


# Google does not document operation verbs, so a verb is used only to exclude an operation.
_VERBS_BY_METHOD = {
    ApiMethod.STOP: "stop",
    ApiMethod.RESUME: "resume",
    ApiMethod.REVERSE: "reverse",
    ApiMethod.SYNC: "sync",
}


@dataclass(frozen=True, slots=True)
class MutationRequest:
    """The arguments of one attempt at a mutating call."""

    method: ApiMethod
    # The full name of the replication, or of the backup to create.
    target: str
    # Rule 6: the call carries this deadline, and is not sent after it.
    deadline: datetime
    _: KW_ONLY
    # For a stop: abort a running transfer.
    is_forced: bool = False
    # For a backup: the volume to back up.
    backup_source: VolumeName | None = None


class InFlightCall(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A call by Mirrordeck whose effect has not been observed yet. Stored as JSON, under the `name` of each field."""

    method: ApiMethod = msgspec.field(name="call")
    # The destination at the time of sending: every call addresses the destination's endpoint.
    target_volume: VolumeName = msgspec.field(name="through")
    sent_at: datetime = msgspec.field(name="at")
    deadline: datetime
    # True if, for every attempt, either its operation is known or it is known to have started none.
    has_response: bool = msgspec.field(default=False, name="answered")
    is_promote: bool = msgspec.field(default=False, name="promoting")

    def may_have_started(self, operation: Operation) -> bool:
        """Return whether `operation` could belong to an attempt of this call that got no response."""
        return (
            not self.has_response
            and operation.volume == self.target_volume
            and self.sent_at - MAX_CLOCK_SKEW <= operation.created_at <= self.deadline + MAX_CLOCK_SKEW
            and not self._has_verb_of_other_method(operation)
        )

    def explains_endpoint(self, endpoint: ReplicationEndpoint) -> bool:
        """Return whether `endpoint` reports the direction and state that this call produces."""
        if self.method is ApiMethod.REVERSE:
            return endpoint.source == self.target_volume
        return (
            self.method.changes_mirror_status
            and endpoint.destination == self.target_volume
            and endpoint.is_stopped == (self.method is ApiMethod.STOP)
        )

    def _has_verb_of_other_method(self, operation: Operation) -> bool:
        return any(
            verb in operation.verb.lower() for method, verb in _VERBS_BY_METHOD.items() if method is not self.method
        )
