"""The messages between `mirrordeck tfcheck` and the server. Their JSON keys are public.

A `PlanSummary` is the part of a plan that concerns replication. No other part leaves the machine that made the plan.
"""

from collections import defaultdict
from copy import replace
from datetime import datetime
from enum import StrEnum
from itertools import batched, chain
from typing import Literal

import msgspec

REPLICATION_RESOURCE_TYPE = "google_netapp_volume_replication"
VOLUME_RESOURCE_TYPE = "google_netapp_volume"
# The arguments that a re-import preserves. `delete_destination_volume` is excluded, because after a reverse it would
# delete the original source.
ResourceOption = Literal[
    "force_stopping", "wait_for_mirror", "deletion_policy", "timeouts.create", "timeouts.update", "timeouts.delete"
]
# A provider reference in the root module, such as `google-beta.storage`.
PROVIDER_PATTERN = r"^([A-Za-z][A-Za-z0-9-]*(\.[A-Za-z_][A-Za-z0-9_-]*)?)?$"


# What an apply does to a resource. The class name is in the OpenAPI document.
class Effect(StrEnum):
    NONE = "none"
    UPDATE = "update"
    REPLACE = "replace"
    DESTROY = "destroy"
    FORGET = "forget"  # removed from the state, and left unchanged in Google Cloud
    UNKNOWN = "unknown"


class ReplicationSummary(msgspec.Struct, frozen=True):
    """A replication as the plan read it. None means that the plan does not give the value."""

    source: str
    destination: str
    is_stopped: bool | None = msgspec.field(name="stopped")
    # The value of `replication_enabled` after the apply.
    is_enabled: bool | None = msgspec.field(name="enabled")
    deletes_destination: bool = False
    # These two are also None if the configuration marks them as sensitive.
    description: str | None = None
    labels: dict[str, str] | None = None
    # "" for the default provider.
    provider: str | None = None
    # Only the options that differ from their defaults.
    options: dict[ResourceOption, bool | str] = {}
    # One endpoint is an ONTAP system, and its name is "".
    is_hybrid: bool = False


class ResourceSummary(msgspec.Struct, frozen=True):
    """The planned change to an existing replication or volume."""

    address: str
    # The volume itself, or the volume that the replication resource names.
    volume: str
    effect: Effect
    # None for a volume.
    replication: ReplicationSummary | None = msgspec.field(default=None, name="mirror")
    # For a volume: whether it is in a pair, which synced settings would change, and whether that is safe for both.
    is_replicated: bool = msgspec.field(default=False, name="replicated")
    changed_settings: tuple[str, ...] = msgspec.field(default=(), name="settings")
    is_harmless: bool = msgspec.field(default=False, name="harmless")
    # It is not in the state until this plan is applied.
    is_importing: bool = msgspec.field(default=False, name="importing")
    # Its address in the state, if a `moved` block in this plan changes it.
    previous_address: str = ""
    # The depth of the outermost downloaded module in its address, from 1. It is 0 if there is none, None if unknown.
    remote_module_depth: int | None = None

    @property
    def state_address(self) -> str:
        return self.previous_address or self.address

    @property
    def is_refreshed(self) -> bool:
        """Terraform does not refresh a resource that it is about to forget, so its attributes may be outdated."""
        return self.effect is not Effect.FORGET

    @property
    def has_changes(self) -> bool:
        return self.effect not in (Effect.NONE, Effect.FORGET)


class PlanSummary(msgspec.Struct, frozen=True):
    resources: tuple[ResourceSummary, ...]
    created_at: datetime | None = msgspec.field(default=None, name="made_at")
    # False for a plan that was made with -target.
    is_complete: bool = msgspec.field(default=True, name="whole")

    def is_older_than(self, timestamp: datetime | None) -> bool:
        """Return whether the plan is known to predate `timestamp`. A plan's time has whole seconds."""
        if self.created_at is None or timestamp is None:
            return False
        return self.created_at < timestamp.replace(microsecond=0)

    def split_into_batches(self, max_pair_count: int) -> list[PlanSummary]:
        """Return at least one batch. All the resources of a pair are in the same batch."""
        pair_ids_by_volume: dict[str, str] = {}
        for resource in self.resources:
            if replication := resource.replication:
                volumes = (replication.source, replication.destination)
                pair_ids_by_volume |= dict.fromkeys(volumes, max(volumes))
        resources_by_pair = defaultdict(list)
        for resource in self.resources:
            resources_by_pair[pair_ids_by_volume.get(resource.volume, resource.volume)].append(resource)
        batches = batched(resources_by_pair.values(), max_pair_count, strict=False)
        return [replace(self, resources=tuple(chain.from_iterable(batch))) for batch in batches] or [self]


class PairFacts(msgspec.Struct, frozen=True):
    """The server's state of the pair that contains `volume`."""

    volume: str
    source: str
    destination: str
    is_stopped: bool = msgspec.field(name="stopped")
    active_volume: str | None = msgspec.field(name="live_side")
    # "" if no job holds the pair.
    active_job_description: str = msgspec.field(name="held_by")
    # When a job last stopped, resumed or reversed the replication.
    last_transition_at: datetime | None = msgspec.field(name="moved_at")


class ClosedBy(StrEnum):
    """What can close a Terraform task."""

    OPERATOR = "operator"
    STATE = "state"  # a Terraform state that shows the applied re-import, or an operator


class OpenTask(msgspec.Struct, frozen=True):
    pair_key: str = msgspec.field(name="pair")
    address: str
    closed_by: ClosedBy


class PlanCheckResponse(msgspec.Struct, frozen=True):
    pair_facts: tuple[PairFacts, ...] = msgspec.field(name="known")
    closed_task_count: int = msgspec.field(name="closed_tasks")
    open_tasks: tuple[OpenTask, ...] = ()
