"""The status of a pair's Terraform task: whether its configuration is out of date, and what closes the task."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from replication.audit.domain.hash_chain import compute_json_digest
from replication.terraform.domain.plan_summary import ClosedBy
from replication.terraform.domain.required_change import RequiredChange


@dataclass(frozen=True, slots=True)
class MirrorTransition:
    """A stop, resume or reverse, by a job or out of band."""

    occurred_at: datetime
    is_reverse: bool


@dataclass(frozen=True, slots=True)
class TerraformTaskStatus:
    pair_key: str
    required_change: RequiredChange
    source: str
    # A plan, an operator or the provider's label has shown that Terraform manages the pair.
    is_managed: bool
    is_open: bool
    # The address of the replication resource, or "" if it is unknown.
    address: str
    # The volume that the resource names, or is assumed to name.
    target_volume: str
    has_failed_back: bool
    last_transition: MirrorTransition | None
    unsafe_plan_kind: str
    unsafe_plan_at: datetime | None

    @property
    def closed_by(self) -> ClosedBy:
        """A re-import is no evidence about a later stop, during which the configuration may have changed again."""
        was_reversed_last = self.last_transition is None or self.last_transition.is_reverse
        if self.required_change is RequiredChange.REIMPORT and was_reversed_last:
            return ClosedBy.STATE
        return ClosedBy.OPERATOR

    @property
    def requires_instructions(self) -> bool:
        """False only if Terraform is known to be up to date with a running mirror."""
        return self.is_open or not self.is_managed or self.required_change is not RequiredChange.PREVENT_STOP


def compute_task_fingerprint(statuses: Iterable[TerraformTaskStatus]) -> str:
    """Return a digest of the open tasks, so that an operator closes only the tasks that the page displayed."""
    return compute_json_digest(
        [
            [status.pair_key, status.required_change, status.source, status.unsafe_plan_kind]
            for status in statuses
            if status.is_open
        ]
    )


def infer_original_source(source: str, destination: str, source_before_promote: str | None, reverse_count: int) -> str:
    """Return the pair's source when it was first observed.

    Only a promote records `source_before_promote`, so it is a fallback: a reverse can take effect although its step
    failed, and is then missing from `reverse_count`.
    """
    if reverse_count == 0:
        return source_before_promote or source
    return destination if reverse_count % 2 else source
