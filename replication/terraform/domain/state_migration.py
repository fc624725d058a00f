"""The changes that bring a Terraform configuration up to date with the current state of its pairs.

They never depend on the job that caused that state, so the page of an old job cannot give unsafe instructions.
"""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from replication.terraform.domain.hcl import (
    ResourceAddress,
    render_comment,
    render_instance_removal,
)
from replication.terraform.domain.plan_summary import REPLICATION_RESOURCE_TYPE, VOLUME_RESOURCE_TYPE
from replication.terraform.domain.reimport_blocks import render_reimport_blocks
from replication.terraform.domain.remote_modules import get_module_to_copy, render_copy_steps
from replication.terraform.domain.required_change import ChangeContext, RequiredChange


@dataclass(frozen=True, slots=True)
class ConfigurationChange:
    title: str
    explanation: str
    code: str = ""
    # Whether `code` is complete blocks for a new file, as opposed to an edit of existing blocks.
    has_new_blocks: bool = False


def list_configuration_changes(contexts: Sequence[ChangeContext]) -> list[ConfigurationChange]:
    """Return the changes in the order in which to make them, all before one apply."""

    def select_contexts(required_change: RequiredChange) -> list[ChangeContext]:
        return [context for context in contexts if context.required_change is required_change]

    return [
        *_build_module_copy_changes(contexts),
        *_build_prevent_resume_changes(select_contexts(RequiredChange.PREVENT_RESUME)),
        *_build_reimport_changes(select_contexts(RequiredChange.REIMPORT)),
        *_build_prevent_stop_changes(select_contexts(RequiredChange.PREVENT_STOP)),
    ]


def render_change_file(changes: Sequence[ConfigurationChange]) -> tuple[str, str]:
    """Return the extension and text of a file with `changes`.

    Without new blocks it is a .txt file, because adding it to a configuration would not make the edits.
    """
    is_configuration = any(change.has_new_blocks for change in changes)
    sections = []
    for number, change in enumerate(changes, 1):
        heading = textwrap.fill(f"{number}. {change.title} {change.explanation}", 110, break_on_hyphens=False)
        sections.append(render_comment(heading))
        sections.append(render_comment(change.code) if is_configuration and not change.has_new_blocks else change.code)
    final_step = "Then plan. It must say 0 to add and 0 to destroy, and `mirrordeck tfcheck` must pass it."
    sections.append(render_comment(final_step))
    extension = "tf" if is_configuration else "txt"
    return extension, "\n\n".join(filter(None, sections)) + "\n"


def _build_module_copy_changes(contexts: Sequence[ChangeContext]) -> Iterator[ConfigurationChange]:
    # By module. False means that an operator entered the address, so the module's source is unknown.
    is_known_remote = {
        module: address.text in context.remote_module_depths
        for context in contexts
        for address in context.edited_addresses
        if (module := get_module_to_copy(address, context.remote_module_depths))
    }
    if not is_known_remote:
        return
    title = "Copy the downloaded module into your repository."
    if not all(is_known_remote.values()):
        title = "If the module is downloaded, copy it into your repository."
    explanation = (
        "`terraform init` discards edits to a module from a registry or Git, and a module call takes no `lifecycle`. "
        "Point the call at a copy, run `terraform init`, and make the edits below in the copy. No address changes. "
        "Do the same for any downloaded module inside it that holds the resource."
    )
    if all(context.required_change is RequiredChange.PREVENT_RESUME for context in contexts):
        explanation += " If the module has an input for `replication_enabled`, you can set that to false instead."
    yield ConfigurationChange(title, explanation, render_copy_steps(is_known_remote))


def _build_prevent_resume_changes(contexts: Sequence[ChangeContext]) -> Iterator[ConfigurationChange]:
    if contexts:
        yield ConfigurationChange(
            "Keep Terraform from resuming the mirror.",
            "While it is stopped, a plain `terraform apply` resumes it and erases what was written to the destination, "
            "under the heading “0 to destroy”. Add this to the resource, and leave it there. Setting "
            "`replication_enabled = false` also works, but it stops the mirror again once that runs.",
            _render_ignore_replication_enabled(contexts),
        )


def _build_prevent_stop_changes(contexts: Sequence[ChangeContext]) -> Iterator[ConfigurationChange]:
    if any(context.has_failed_back for context in contexts):
        yield ConfigurationChange(
            "Check which volume the resource names.",
            "The replication runs in its original direction again, so a resource that names the original source needs "
            "no import. If you applied a re-import that Mirrordeck has not seen, check a plan with this server, or "
            "select the other volume on the pair's Terraform page, to get the blocks for the import back.",
        )
    if contexts:
        yield ConfigurationChange(
            "Keep Terraform from stopping the mirror.",
            "It runs again. If you set `replication_enabled = false`, take that out. This is safe in either state:",
            _render_ignore_replication_enabled(contexts),
        )


def _render_ignore_replication_enabled(contexts: Sequence[ChangeContext]) -> str:
    resources = [(context.address, f"the replication of {context.source.short_name}") for context in contexts]
    return _render_lifecycle_edits(REPLICATION_RESOURCE_TYPE, resources, "[replication_enabled]")


def _build_reimport_changes(contexts: Sequence[ChangeContext]) -> Iterator[ConfigurationChange]:
    if contexts:
        yield _build_resource_deletion_change(contexts)
        yield _build_new_blocks_change(contexts)
        yield from _build_old_source_removal_changes(contexts)
        yield from _build_old_source_edit_changes(contexts)


def _build_resource_deletion_change(contexts: Sequence[ChangeContext]) -> ConfigurationChange:
    addresses = [address for context in contexts if (address := context.replication_address)]
    explanation = "Do not edit its `location`: that deletes the replication for good."
    if any(address.is_instance for address in addresses):
        explanation += (
            " Of a `count` or a `for_each`, take out only these instances, and let no other change its index."
        )
    if any(context.can_remove_by_input(context.replication_address) for context in contexts):
        explanation += " For a downloaded module, take the instance out of the inputs in your call of it."
    explanation += " If an earlier re-import left `moved`, `removed` and `import` blocks for it, delete those too."
    address_list = "\n".join(address.text for address in addresses)
    return ConfigurationChange("Delete the old resource from the configuration.", explanation, address_list)


def _build_new_blocks_change(contexts: Sequence[ChangeContext]) -> ConfigurationChange:
    explanation = (
        "They drop the old resource from the state and import the same replication at its new source. "
        "Never copy `delete_destination_volume` over: it would now delete the old source."
    )
    if len(contexts) > 1:
        explanation += " If the pairs are in several configurations, give each only its own blocks."
    if any(context.replication_address is None for context in contexts):
        explanation += (
            " Fill in each `<…>` from `terraform state list`, or give Mirrordeck the address on the pair's page."
        )
    blocks = "\n\n".join(map(render_reimport_blocks, contexts))
    return ConfigurationChange("Add these blocks to the root module.", explanation, blocks, has_new_blocks=True)


def _build_old_source_edit_changes(contexts: Sequence[ChangeContext]) -> Iterator[ConfigurationChange]:
    """Yield the change for the old source volumes whose resource blocks can be edited."""
    volumes = [
        (context.volume_addresses.get(context.destination, ""), context.destination.short_name)
        for context in contexts
        if not context.can_remove_by_input(context.destination_address)
    ]
    if not volumes:
        return
    yield ConfigurationChange(
        "Keep the old source's volume from fighting the new source.",
        "Settings sync both ways, so its resource would undo every change to the live volume's size or export policy. "
        "Add this to it. If the new source's resource has it from an earlier re-import, bring that resource's settings "
        "up to date and take it out. If an earlier re-import dropped that volume from the state, import it again.",
        _render_lifecycle_edits(VOLUME_RESOURCE_TYPE, volumes, "all"),
    )


def _build_old_source_removal_changes(contexts: Sequence[ChangeContext]) -> Iterator[ConfigurationChange]:
    """Yield the change for old source volumes in downloaded modules, where `ignore_changes` cannot be added."""
    blocks = [
        "\n".join(render_instance_removal(address, f"{VOLUME_RESOURCE_TYPE}.{context.reimport_name}_old_source"))
        for context in contexts
        if (address := context.destination_address) and context.can_remove_by_input(address)
    ]
    if blocks:
        yield ConfigurationChange(
            "Drop the old source's volume from the state.",
            "Settings sync both ways, so its resource would undo every change to the active volume, and it is in a "
            "downloaded module, which you cannot edit. Add these blocks to the root module, and only then take the "
            "volume out of the module's inputs: without the blocks, that deletes it. Let no other instance change its "
            "index. After a failback, delete the blocks, restore the input and import the volume.",
            "\n\n".join(blocks),
            has_new_blocks=True,
        )


def _render_lifecycle_edits(resource_type: str, resources: Sequence[tuple[str, str]], ignored_changes: str) -> str:
    """Render one `ignore_changes` edit for each resource block.

    Each of `resources` is an address, and a description that is used if the address is "".
    """
    edits_by_block = {}
    for address_text, _ in resources:
        if address := ResourceAddress.parse(address_text, resource_type):
            note = f"In {address.block_address.rsplit('.', 2)[0]}. " if address.module else ""
            if address.is_instance:
                note += "This applies to all its instances."
            edits_by_block[address.block_address] = _render_lifecycle_edit(
                note, resource_type, address.name, ignored_changes
            )
    edits = list(edits_by_block.values())
    if descriptions := dict.fromkeys(description for address_text, description in resources if not address_text):
        note = textwrap.fill(f"For {', '.join(descriptions)}.", 100, break_on_hyphens=False)
        edits.append(_render_lifecycle_edit(note, resource_type, "<name>", ignored_changes))
    return "\n\n".join(edits)


def _render_lifecycle_edit(note: str, resource_type: str, name: str, ignored_changes: str) -> str:
    lines = [
        render_comment(note),
        f'resource "{resource_type}" "{name}" {{',
        "  # Keep what it has, in `lifecycle` too.",
        "  lifecycle {",
        f"    ignore_changes = {ignored_changes}",
        "  }",
        "}",
    ]
    return "\n".join(lines).lstrip()
