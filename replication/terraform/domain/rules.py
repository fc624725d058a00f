"""The rules that find unsafe changes in a plan. A value that the plan omits is assumed to be the unsafe one."""

from collections.abc import Iterable, Iterator
from enum import StrEnum

import msgspec

from replication.common.formatting import format_timestamp
from replication.integrations.netapp.names import VolumeName
from replication.terraform.domain.plan_summary import (
    Effect,
    PairFacts,
    PlanSummary,
    ReplicationSummary,
    ResourceSummary,
)

_IGNORE_REPLICATION_ENABLED = "lifecycle { ignore_changes = [replication_enabled] }"
_REMOVED_BLOCK = "a `removed` block with `destroy = false`"
_UNDO_REPLACEMENT = "Undo the edit that forces the replacement."


class PlanFindingKind(StrEnum):
    RESUME = "resumes-mirror"
    STOP = "stops-mirror"
    REPLACE_REPLICATION = "replaces-replication"
    DESTROY_REPLICATION = "destroys-replication"
    REPLACE_VOLUME = "replaces-volume"
    DESTROY_VOLUME = "destroys-volume"
    CHANGE_DESTINATION = "changes-destination"
    UNKNOWN_ACTION = "unknown-action"
    JOB_RUNNING = "job-running"
    STALE_PLAN = "stale-plan"


class PlanFinding(msgspec.Struct, frozen=True):
    """One unsafe change. `mirrordeck tfcheck --json` prints it, so its JSON keys are public."""

    kind: PlanFindingKind
    address: str
    # The volume that would lose data, or lose its replica.
    volume: str
    message: str = msgspec.field(name="sentence")
    remedy: str

    @property
    def can_be_allowed(self) -> bool:
        """False for a stale plan, which does not describe what the apply would do."""
        return self.kind is not PlanFindingKind.STALE_PLAN


def check_terraform_plan(summary: PlanSummary, pair_facts: Iterable[PairFacts] = ()) -> list[PlanFinding]:
    """Return the findings in the order of the resources. Without `pair_facts`, the check uses only the plan."""
    facts_by_volume = {facts.volume: facts for facts in pair_facts}
    paired_volumes: set[str] = set()
    replications_by_volume: dict[str, ReplicationSummary] = {}
    for resource in summary.resources:
        if replication := resource.replication:
            volumes = (replication.source, replication.destination)
            paired_volumes.update(volumes)
            # A replication that is not refreshed shows that its volumes are a pair, but not their current direction.
            if resource.is_refreshed:
                replications_by_volume |= dict.fromkeys(volumes, replication)

    findings: list[PlanFinding] = []
    for resource in summary.resources:
        facts = facts_by_volume.get(resource.volume)
        if resource.replication:
            findings += _check_replication(resource, resource.replication, facts)
        elif facts or resource.is_replicated or resource.volume in paired_volumes:
            findings += _check_volume(resource, facts or replications_by_volume.get(resource.volume))
        if facts:
            findings += _check_against_pair_facts(resource, facts, summary)
    return findings


def _get_short_name(volume: str, default: str = "") -> str:
    name = VolumeName.from_resource_name(volume)
    return name.short_name if name else default


def _check_replication(
    resource: ResourceSummary, replication: ReplicationSummary, facts: PairFacts | None
) -> Iterator[PlanFinding]:
    match resource.effect:
        case Effect.REPLACE | Effect.DESTROY:
            yield _build_replication_deletion_finding(resource, replication)
        case Effect.UPDATE:
            yield from _check_replication_update(resource.address, replication, facts)
        case Effect.UNKNOWN:
            yield _build_unknown_action_finding(resource)


def _build_replication_deletion_finding(resource: ResourceSummary, replication: ReplicationSummary) -> PlanFinding:
    source = _get_short_name(replication.source, "the source")
    destination = _get_short_name(replication.destination, "the destination")
    message = f"This deletes the replication, and {source} can never be mirrored to {destination} again."
    affected_volume = replication.source
    if replication.deletes_destination:
        message += f" `delete_destination_volume` is set, so it also deletes {destination} and all that it holds."
        affected_volume = replication.destination
    kind = PlanFindingKind.DESTROY_REPLICATION
    remedy = (
        f"To stop managing it, use {_REMOVED_BLOCK}. After a reverse, apply the blocks on the job's page in Mirrordeck."
    )
    if resource.effect is Effect.REPLACE:
        kind = PlanFindingKind.REPLACE_REPLICATION
        remedy = f"{_UNDO_REPLACEMENT} {remedy}"
    return PlanFinding(kind, resource.address, affected_volume, message, remedy)


def _check_replication_update(
    address: str, replication: ReplicationSummary, facts: PairFacts | None
) -> Iterator[PlanFinding]:
    """On any update, the provider compares `replication_enabled` with `mirror_state`, even if neither changed."""
    uncertainty = ""
    if replication.is_stopped is None or replication.is_enabled is None:
        uncertainty = " The plan leaves a value unknown, so it cannot be ruled out."
    if replication.is_stopped is not False and replication.is_enabled is not False:
        destination = _get_short_name(replication.destination, "the destination")
        message = f"This resumes the stopped mirror, which erases everything written to {destination} since the stop."
        message += uncertainty + _describe_active_volume(facts)
        remedy = (
            f"Add `{_IGNORE_REPLICATION_ENABLED}` to the resource. "
            "If it has that, put `replication_enabled = false` in its place. Resume or reverse in Mirrordeck."
        )
        yield PlanFinding(PlanFindingKind.RESUME, address, replication.destination, message, remedy)
    if replication.is_stopped is not True and replication.is_enabled is not True:
        source = _get_short_name(replication.source, "the source")
        message = f"This stops the running mirror, so nothing written to {source} from then on has a copy.{uncertainty}"
        remedy = (
            f"Take out `replication_enabled = false`, or add `{_IGNORE_REPLICATION_ENABLED}`. "
            "Pause or promote in Mirrordeck."
        )
        yield PlanFinding(PlanFindingKind.STOP, address, replication.source, message, remedy)


def _describe_active_volume(facts: PairFacts | None) -> str:
    if not facts or not facts.is_stopped:
        return ""
    if not facts.active_volume:
        return " Nobody has declared which volume is live."
    suffix = ", which was promoted" if facts.active_volume == facts.destination else ""
    return f" The live side is {VolumeName(facts.active_volume).short_name}{suffix}."


def _check_volume(resource: ResourceSummary, pair: PairFacts | ReplicationSummary | None) -> Iterator[PlanFinding]:
    """Check a replicated volume. `pair` is None if neither the server nor the plan gives its direction."""
    deletion_message = f"This deletes {VolumeName(resource.volume).short_name}, a replicated volume, and its data."
    match resource.effect:
        case Effect.DESTROY:
            remedy = f"Put the resource back. To stop managing it, use {_REMOVED_BLOCK}."
            yield PlanFinding(
                PlanFindingKind.DESTROY_VOLUME, resource.address, resource.volume, deletion_message, remedy
            )
        case Effect.REPLACE:
            yield PlanFinding(
                PlanFindingKind.REPLACE_VOLUME, resource.address, resource.volume, deletion_message, _UNDO_REPLACEMENT
            )
        case Effect.UNKNOWN:
            yield _build_unknown_action_finding(resource)
    yield from _check_volume_settings(resource, pair)


def _check_volume_settings(
    resource: ResourceSummary, pair: PairFacts | ReplicationSummary | None
) -> Iterator[PlanFinding]:
    short_name = VolumeName(resource.volume).short_name
    settings = [name for name in resource.changed_settings if name != "export_policy" or _may_sync_export_policy(pair)]
    # A change to the source is safe, and no setting syncs while the mirror is stopped.
    if not settings or (pair and (pair.is_stopped or _get_short_name(pair.source) == short_name)):
        return
    description = f"This changes {', '.join(settings)} through {short_name}"
    if pair:
        source = _get_short_name(pair.source, "the source")
        message = f"{description}, the destination. That syncs to {source}, the live volume."
        remedy = "Add `lifecycle { ignore_changes = all }` to this resource, and change settings through the source."
        yield PlanFinding(PlanFindingKind.CHANGE_DESTINATION, resource.address, pair.source, message, remedy)
    elif not resource.is_harmless:
        message = f"{description}. Its replication is not in this plan, so it may be the destination of a live volume."
        remedy = (
            "Set MIRRORDECK_URL and MIRRORDECK_TOKEN, so that a server that watches it can say which end it is. "
            "If you know that it is the source, pass its address to --allow."
        )
        yield PlanFinding(PlanFindingKind.CHANGE_DESTINATION, resource.address, resource.volume, message, remedy)


def _may_sync_export_policy(pair: PairFacts | ReplicationSummary | None) -> bool:
    """Return False if `pair` is known to cross projects or to involve ONTAP, where the policy is never copied."""
    if pair is None:
        return True
    source = VolumeName.from_resource_name(pair.source)
    destination = VolumeName.from_resource_name(pair.destination)
    if not source or not destination:
        # A server omits only an ONTAP endpoint. A plan may also omit a name that it does not know.
        return isinstance(pair, ReplicationSummary) and not pair.is_hybrid
    # A project number and a project id may name the same project.
    return source.project == destination.project or source.project.isdigit() != destination.project.isdigit()


def _build_unknown_action_finding(resource: ResourceSummary) -> PlanFinding:
    message = "The plan has an action here that this Mirrordeck does not know."
    remedy = "Read the plan, or upgrade Mirrordeck."
    return PlanFinding(PlanFindingKind.UNKNOWN_ACTION, resource.address, resource.volume, message, remedy)


def _check_against_pair_facts(
    resource: ResourceSummary, facts: PairFacts, summary: PlanSummary
) -> Iterator[PlanFinding]:
    affected_volume = facts.active_volume or facts.destination
    if facts.active_job_description and resource.has_changes:
        message = f"{facts.active_job_description} is working on this pair, and an apply would interfere with it."
        remedy = "Wait for the job to end, and plan again."
        yield PlanFinding(PlanFindingKind.JOB_RUNNING, resource.address, affected_volume, message, remedy)
    if reason := _describe_staleness(resource, facts, summary):
        mirror_state = "stopped" if facts.is_stopped else "running"
        source = _get_short_name(facts.source, "an ONTAP system")
        message = f"{reason} It is now {mirror_state}, with {source} as its source."
        remedy = "Plan again, without -refresh=false. Google can take five minutes to show a change."
        yield PlanFinding(PlanFindingKind.STALE_PLAN, resource.address, affected_volume, message, remedy)


def _describe_staleness(resource: ResourceSummary, facts: PairFacts, summary: PlanSummary) -> str:
    """Return why the plan for `resource` is stale, or "" if it is not."""
    replication = resource.replication if resource.is_refreshed else None
    if not replication and not resource.has_changes:
        return ""
    if summary.created_at and facts.last_transition_at and summary.is_older_than(facts.last_transition_at):
        plan_time = format_timestamp(summary.created_at)
        transition_time = format_timestamp(facts.last_transition_at)
        return f"The plan is from {plan_time}, before a job changed the mirror at {transition_time}."
    if replication:
        has_same_source = _get_short_name(replication.source) == _get_short_name(facts.source)
        if not has_same_source or replication.is_stopped != facts.is_stopped:
            return "The plan does not show the mirror as Mirrordeck knows it."
    return ""
