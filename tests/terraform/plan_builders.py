"""Builders for minimal plans, with the same structure as the real ones in plans/."""

from tests.support.harness import DESTINATION, SOURCE

REPLICATION_ADDRESS = "google_netapp_volume_replication.orders"
REIMPORT_ADDRESS = f"{REPLICATION_ADDRESS}_dr"
VOLUME_ADDRESS = "google_netapp_volume.orders"


def build_plan(*changes, **top_level_fields):
    return {"format_version": "1.2", "planned_values": {}, "resource_changes": list(changes), **top_level_fields}


def _build_resource_change(address, resource_type, actions, before, after, extra_fields):
    change = {"actions": actions.split(), "before": before, "after": None if after is None else before | after}
    return {"address": address, "mode": "managed", "type": resource_type, "change": change | extra_fields}


def build_replication_change(
    actions="no-op",
    mirror_state="MIRRORED",
    *,
    address=REPLICATION_ADDRESS,
    target_volume=SOURCE,
    endpoints=(SOURCE, DESTINATION),
    before=(),
    **extra_fields,
):
    """`after` holds only the changed attributes. Other `extra_fields`, such as `after_unknown`, are copied."""
    prior_attributes = {
        "id": f"{target_volume}/replications/orders-replication",
        "source_volume": endpoints[0],
        "destination_volume": endpoints[1],
        "mirror_state": mirror_state,
        "replication_enabled": mirror_state != "STOPPED",
        "description": "",
        "labels": {},
        **dict(before),
    }
    after = None if actions in ("delete", "forget") else extra_fields.pop("after", {})
    return _build_resource_change(
        address, "google_netapp_volume_replication", actions, prior_attributes, after, extra_fields
    )


def build_volume_change(
    actions="no-op", name=SOURCE, *, address=VOLUME_ADDRESS, is_replicated=True, before=(), after=(), **extra_fields
):
    prior_attributes = {
        "id": name,
        "has_replication": is_replicated,
        "capacity_gib": 1024,
        "labels": {},
        "description": "",
    }
    prior_attributes.update(before)
    return _build_resource_change(
        address,
        "google_netapp_volume",
        actions,
        prior_attributes,
        None if actions == "delete" else dict(after),
        extra_fields,
    )


def build_resume_change(**options):
    return build_replication_change("update", "STOPPED", after={"replication_enabled": True}, **options)


def build_reimported_change(actions="no-op", **options):
    """Return a change to the resource that manages the replication at `DESTINATION` after a reverse."""
    return build_replication_change(
        actions, address=REIMPORT_ADDRESS, target_volume=DESTINATION, endpoints=(DESTINATION, SOURCE), **options
    )
