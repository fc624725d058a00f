"""Converting the output of `terraform show -json` to a `PlanSummary`. Input that is not clearly a plan is rejected."""

import json
import re
from collections.abc import Iterator, Mapping
from copy import replace
from dataclasses import dataclass

import msgspec

from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.types import STOPPED
from replication.terraform.domain.hcl import ResourceAddress
from replication.terraform.domain.plan_schema import (
    Change,
    ModuleConfiguration,
    PlanDocument,
    PlannedAttributes,
    PriorAttributes,
    ResourceChange,
    StateModule,
)
from replication.terraform.domain.plan_summary import (
    PROVIDER_PATTERN,
    REPLICATION_RESOURCE_TYPE,
    VOLUME_RESOURCE_TYPE,
    Effect,
    PlanSummary,
    ReplicationSummary,
    ResourceSummary,
)

PLAN_EXPORT_COMMAND = "terraform plan -out=tfplan && terraform show -json tfplan > plan.json"

_EFFECTS_BY_ACTIONS = {
    ("no-op",): Effect.NONE,
    ("update",): Effect.UPDATE,
    ("delete",): Effect.DESTROY,
    ("delete", "create"): Effect.REPLACE,
    ("create", "delete"): Effect.REPLACE,
    ("forget",): Effect.FORGET,
    ("forget", "create"): Effect.FORGET,
    ("create", "forget"): Effect.FORGET,
}
# Each volume has its own value of these. Any other setting, even one that the provider adds later, is assumed to sync.
_UNSYNCED_SETTINGS = frozenset(
    {
        "backup_config",
        "deletion_policy",
        "description",
        "effective_labels",
        "labels",
        "restricted_actions",
        "storage_pool",
        "terraform_labels",
        "throughput_mibps",
        "tiering_policy",
        "timeouts",
    }
)
_LOG_STREAM_MESSAGE = "This is the log that `terraform plan -json` prints, not the plan."


class PlanParseError(Exception):
    """The input is not a supported plan. The message identifies the input, and gives the command that makes a plan."""


@dataclass(frozen=True, slots=True)
class _BlockContext:
    """What the configuration specifies for a resource block. None means unknown."""

    provider: str | None = None
    remote_module_depth: int | None = None


def parse_plan(content: bytes) -> tuple[PlanSummary, str]:
    """Return the summary, and an error message if the plan is partial or else "". Raise `PlanParseError`."""
    plan = _convert_value(_decode_plan_json(content), PlanDocument, "The plan")
    if not plan.format_version.startswith("1."):
        raise PlanParseError(
            f"The plan has format version {plan.format_version!r}, and this Mirrordeck reads only 1.x."
        )
    if plan.planned_values.root_module and not plan.resource_changes:
        raise _build_parse_error("The plan has resources, but its list of changes was taken out.")
    block_contexts = dict(_list_block_contexts(plan.configuration.root_module))
    resources = tuple(
        _summarize_resource(resource, block_contexts)
        for resource in plan.resource_changes
        if resource.mode == "managed"
        and resource.type in (REPLICATION_RESOURCE_TYPE, VOLUME_RESOURCE_TYPE)
        and resource.change.actions != ("create",)
    )
    summary = PlanSummary(resources, plan.timestamp, is_complete=plan.complete and _covers_prior_state(plan))
    return summary, _describe_partial_plan(plan)


def _build_parse_error(message: str) -> PlanParseError:
    return PlanParseError(f"{message} Run: {PLAN_EXPORT_COMMAND}")


def _decode_plan_json(content: bytes) -> dict[str, object]:
    if content.startswith(b"PK"):
        raise PlanParseError("This is a binary plan. Run: terraform show -json FILE > plan.json")
    try:
        document = json.loads(content)
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise _build_parse_error("The input is empty.") from None
        if '"@level"' in error.doc[:1000]:
            raise _build_parse_error(_LOG_STREAM_MESSAGE) from None
        position = f"line {error.lineno}, column {error.colno}"
        raise _build_parse_error(f"This is not one whole JSON document ({position}: {error.msg}).") from None
    except UnicodeDecodeError:
        raise _build_parse_error("This is not UTF-8 or UTF-16 text.") from None
    except ValueError, RecursionError:
        raise _build_parse_error("This JSON has a number or a depth that no plan has.") from None

    if isinstance(document, dict):
        keys = document.keys()
        if keys & {"planned_values", "resource_changes", "errored"}:
            return document
        if "@level" in keys:
            raise _build_parse_error(_LOG_STREAM_MESSAGE)
        if keys & {"values", "lineage"} or keys == {"format_version"}:
            raise _build_parse_error("This is a state, which does not say what an apply would change.")
    raise _build_parse_error("This is JSON, but not a plan.")


def _convert_value[T](value: object, target_type: type[T], description: str) -> T:
    try:
        return msgspec.convert(value, target_type)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise _build_parse_error(f"{description} is not as Terraform writes it: {error}.") from None


def _describe_partial_plan(plan: PlanDocument) -> str:
    if plan.errored:
        return "Terraform failed while planning, so the plan is partial. Fix its errors and plan again."
    if plan.deferred_changes:
        return "The plan has deferred changes, and does not say what they are. Check a whole plan."
    return ""


def _covers_prior_state(plan: PlanDocument) -> bool:
    """Return whether every replication in the prior state is planned. OpenTofu does not mark a plan with -target."""
    planned_addresses = {
        address for resource in plan.resource_changes for address in (resource.address, resource.previous_address)
    }
    return planned_addresses.issuperset(_list_replication_addresses(plan.prior_state.values.root_module))


def _list_replication_addresses(module: StateModule) -> Iterator[str]:
    for resource in module.resources:
        if resource.mode == "managed" and resource.type == REPLICATION_RESOURCE_TYPE:
            yield resource.address
    for child in module.child_modules:
        yield from _list_replication_addresses(child)


def _list_block_contexts(
    module: ModuleConfiguration, prefix: str = "", depth: int = 0, remote_depth: int = 0
) -> Iterator[tuple[str, _BlockContext]]:
    """Yield the address and context of each resource block in `module` and its descendants."""
    for block in module.resources:
        provider_key = block.provider_config_key
        # The root module cannot refer to a provider that another module configures for itself.
        provider = provider_key if provider_key != "google" and re.fullmatch(PROVIDER_PATTERN, provider_key) else ""
        yield prefix + block.address, _BlockContext(provider, remote_depth)
    for name, call in module.module_calls.items():
        # Terraform downloads every source that is not a relative path. A source may hold credentials, so none is kept.
        is_remote = bool(call.source) and not re.match(r"\.\.?[/\\]", call.source)
        child_remote_depth = remote_depth or (depth + 1 if is_remote else 0)
        yield from _list_block_contexts(call.module, f"{prefix}module.{name}.", depth + 1, child_remote_depth)


def _summarize_resource(resource: ResourceChange, block_contexts: Mapping[str, _BlockContext]) -> ResourceSummary:
    change = resource.change
    prior = _convert_value(change.before, PriorAttributes, resource.address)
    effect = _EFFECTS_BY_ACTIONS.get(change.actions, Effect.UNKNOWN)
    # The provider deletes according to the policy in the state, not the one in the configuration.
    if effect in (Effect.DESTROY, Effect.REPLACE) and prior.deletion_policy == "ABANDON":
        effect = Effect.FORGET
    address = ResourceAddress.parse(resource.address, resource.type)
    block = block_contexts.get(address.block_address if address else "", _BlockContext())
    summary = ResourceSummary(
        address=resource.address,
        volume=prior.volume,
        effect=effect,
        is_importing=change.importing is not None,
        previous_address=resource.previous_address,
        # The configuration describes the address after a move, not the one in the state.
        remote_module_depth=None if resource.previous_address else block.remote_module_depth,
    )
    if resource.type == VOLUME_RESOURCE_TYPE:
        changed_settings = _list_synced_changes(change)
        return replace(
            summary,
            is_replicated=prior.has_replication is not False,
            changed_settings=changed_settings,
            is_harmless=all(name == "capacity_gib" and _is_capacity_increase(change) for name in changed_settings),
        )
    # For a deletion, use the prior attributes: a mistaken plan must not clear the settings that the server has stored.
    planned = _convert_value(change.after or change.before, PlannedAttributes, resource.address)
    return replace(summary, replication=_summarize_replication(prior, planned, change, block.provider))


def _summarize_replication(
    prior: PriorAttributes, planned: PlannedAttributes, change: Change, provider: str | None
) -> ReplicationSummary:
    source, destination = _get_endpoint_volumes(prior)
    is_enabled_known = bool(change.after) and not _is_attribute_marked(change.after_unknown, "replication_enabled")
    labels = {key: value or "" for key, value in (planned.labels or {}).items()}
    return ReplicationSummary(
        source=source,
        destination=destination,
        is_stopped=prior.mirror_state == STOPPED if prior.mirror_state else None,
        is_enabled=planned.replication_enabled if is_enabled_known else None,
        is_hybrid=prior.hybrid_replication_type not in (None, "", "HYBRID_REPLICATION_TYPE_UNSPECIFIED"),
        deletes_destination=bool(prior.delete_destination_volume),
        description=None if _is_unknown_or_sensitive(change, "description") else planned.description or "",
        labels=None if _is_unknown_or_sensitive(change, "labels") else labels,
        provider=provider,
        options=planned.options,
    )


def _get_endpoint_volumes(prior: PriorAttributes) -> list[VolumeName]:
    """Return the source and the destination, with the resource's own project number replaced by its project id."""
    own_volume = prior.volume
    volumes = [VolumeName.from_resource_name(name or "") for name in (prior.source_volume, prior.destination_volume)]
    own_project_numbers = {
        volume.project for volume in volumes if volume.project.isdigit() and volume.short_name == own_volume.short_name
    }
    return [
        volume.with_project(own_volume.project) if volume.project in own_project_numbers else volume
        for volume in volumes
    ]


def _list_synced_changes(change: Change) -> tuple[str, ...]:
    """Return the names of the synced settings that an update changes, or leaves unknown."""
    if change.actions != ("update",):
        return ()
    before = change.before or {}
    after = change.after or {}
    unknown_names = change.after_unknown if isinstance(change.after_unknown, dict) else ()
    synced_names = {*before, *after, *unknown_names} - _UNSYNCED_SETTINGS
    # The provider writes an unset value as null on one side, and as empty or false on the other.
    return tuple(
        name
        for name in sorted(synced_names)
        if (before.get(name) or None) != (after.get(name) or None) or _is_attribute_marked(change.after_unknown, name)
    )


def _is_capacity_increase(change: Change) -> bool:
    # The provider writes the capacity as a string. Unlike `int`, `float` accepts any number of digits.
    before = str((change.before or {}).get("capacity_gib"))
    after = str((change.after or {}).get("capacity_gib"))
    return before.isdecimal() and after.isdecimal() and float(after) > float(before)


def _is_unknown_or_sensitive(change: Change, attribute_name: str) -> bool:
    masks = (change.after_unknown, change.before_sensitive, change.after_sensitive)
    return any(_is_attribute_marked(mask, attribute_name) for mask in masks)


def _is_attribute_marked(mask: dict[str, object] | bool | None, attribute_name: str) -> bool:
    """Return whether `mask` is true for any part of the attribute. It iterates, because the depth is unbounded."""
    parts = [mask.get(attribute_name) if isinstance(mask, dict) else mask]
    while parts:
        part = parts.pop()
        if part is True:
            return True
        if isinstance(part, dict):
            parts.extend(part.values())
        elif isinstance(part, list):
            parts.extend(part)
    return False
