"""What a plan proves about one pair's Terraform task.

A plan combines three inputs, and only one of them is evidence of an apply:

- The configuration may come from a branch that is never merged, so a safe plan proves nothing about the next apply.
- Attribute values in the prior state are refreshed from Google. `replication_enabled` is false there for every stopped
  replication, and `ignore_changes` is never stored.
- The resources in the state, and the volume in each resource's id, change only with an apply or a state command.

A plan can therefore prove a re-import and no other change. An unsafe plan from any branch is enough to open a task.
"""

from collections.abc import Iterable, Sequence

from replication.integrations.netapp.names import VolumeName
from replication.terraform.domain.hcl import ResourceAddress
from replication.terraform.domain.plan_summary import REPLICATION_RESOURCE_TYPE, Effect, ResourceSummary
from replication.terraform.domain.rules import PlanFinding, PlanFindingKind

# These findings concern when the plan was made, not its configuration.
_TRANSIENT_KINDS = (PlanFindingKind.STALE_PLAN, PlanFindingKind.JOB_RUNNING)


def get_unsafe_kind(resources: Sequence[ResourceSummary], findings: Iterable[PlanFinding]) -> PlanFindingKind | None:
    """Return the kind of the first finding against the configuration of `resources`, or None."""
    for resource in resources:
        replication = resource.replication
        if not replication or resource.effect is not Effect.NONE:
            continue
        # Older providers plan no change for a stopped replication that is enabled, and resume it with the next edit.
        if replication.is_stopped and replication.is_enabled is not False:
            return PlanFindingKind.RESUME
    return next((finding.kind for finding in findings if finding.kind not in _TRANSIENT_KINDS), None)


def find_managing_resource(
    resources: Sequence[ResourceSummary],
    *,
    source: str,
    previous_volume: str,
    has_address: bool,
    shows_current_state: bool,
) -> ResourceSummary | None:
    """Return the resource that manages the replication in the state, or None if `resources` do not identify it.

    `previous_volume` is the volume that the resource was last known, or is assumed, to name. `shows_current_state`
    is whether the plan covers the whole state and is newer than the pair's last stop, resume or reverse.
    """
    candidates = [resource for resource in resources if resource.replication]
    is_only_candidate = len(candidates) == 1
    # If the state has a resource at each volume, prefer the one at the destination, which has yet to be removed.
    for resource in sorted(candidates, key=lambda resource: _targets_volume(resource, source)):
        if not resource.is_refreshed or not ResourceAddress.parse(resource.state_address, REPLICATION_RESOURCE_TYPE):
            continue
        is_unchanged = _targets_volume(resource, previous_volume)
        if resource.is_importing:
            if is_unchanged and is_only_candidate and not has_address:
                return resource
        elif is_unchanged or not _targets_volume(resource, source) or (is_only_candidate and shows_current_state):
            return resource
    return None


def _targets_volume(resource: ResourceSummary, volume: str) -> bool:
    """Compare by location and id, because a plan may give the project's number instead of its id."""
    return VolumeName(resource.volume).short_name == VolumeName(volume).short_name
