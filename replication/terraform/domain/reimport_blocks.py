"""The HCL that moves a reversed replication in the Terraform state to a resource at its new source."""

from replication.terraform.domain.hcl import (
    quote_string,
    render_arguments,
    render_comment,
    render_instance_removal,
    render_removed_block,
)
from replication.terraform.domain.plan_summary import REPLICATION_RESOURCE_TYPE
from replication.terraform.domain.required_change import ChangeContext

_TIMEOUT_OPTION_PREFIX = "timeouts."


def render_reimport_blocks(context: ChangeContext) -> str:
    """Return the `removed`, `import` and `resource` blocks for one pair."""
    source = context.source
    heading = f"{source.project}: {source.short_name} is now the source, and {context.destination.short_name} its copy."
    import_id = quote_string(f"{source}/replications/{context.replication_id}")
    import_block = ["import {", f"  to = {context.reimport_address}", f"  id = {import_id}", "}"]
    return "\n".join(
        [render_comment(heading), *_render_removal(context), "", *import_block, "", *_render_resource_block(context)]
    )


def _render_removal(context: ChangeContext) -> list[str]:
    address = context.replication_address
    if address is None:
        return render_removed_block(f"<the address that manages it through {context.destination.short_name}>")
    if address.is_instance:
        return render_instance_removal(address, f"{context.reimport_address}_before")
    return render_removed_block(address.text)


def _render_resource_block(context: ChangeContext) -> list[str]:
    arguments: dict[str, bool | str] = {
        "project": context.source.project,
        "location": context.source.location,
        "volume_name": context.source.id,
        "name": context.replication_id,
        "replication_schedule": context.schedule,
    }
    if context.description:
        arguments["description"] = context.description
    timeouts = {}
    for name, value in context.options.items():
        if name.startswith(_TIMEOUT_OPTION_PREFIX):
            timeouts[name.removeprefix(_TIMEOUT_OPTION_PREFIX)] = value
        else:
            arguments[name] = value

    lines = [f'resource "{REPLICATION_RESOURCE_TYPE}" "{context.reimport_name}" {{']
    if context.provider:
        lines += [f"  provider = {context.provider}", ""]
    lines += render_arguments(arguments, "  ")
    if context.labels:
        labels = {quote_string(key): value for key, value in sorted(context.labels.items())}
        lines += ["", "  labels = {", *render_arguments(labels, "    "), "  }"]
    if timeouts:
        lines += ["", "  timeouts {", *render_arguments(dict(sorted(timeouts.items())), "    "), "  }"]
    # An unknown description must keep its value in Google Cloud.
    ignored = "replication_enabled, description" if context.description is None else "replication_enabled"
    # No plan shows whether the old resource had `prevent_destroy`, and a deleted replication cannot be recreated.
    lines += ["", "  lifecycle {", "    prevent_destroy = true", f"    ignore_changes  = [{ignored}]", "  }", "}"]
    return lines
