"""Resources in modules that Terraform downloads. `terraform init` discards any edit to such a module."""

from collections.abc import Iterable, Mapping

from replication.terraform.domain.hcl import ResourceAddress, render_comment


def get_module_to_copy(address: ResourceAddress, remote_depths: Mapping[str, int]) -> tuple[str, ...]:
    """Return the call names that lead to the outermost module of `address` that may be downloaded, or ().

    `remote_depths` has `ResourceSummary.remote_module_depth` by address, but no address that an operator entered.
    """
    return tuple(address.module_names[: remote_depths.get(address.text, 1)])


def render_copy_steps(modules: Iterable[tuple[str, ...]]) -> str:
    """Return the instructions that replace each of `modules`, a result of `get_module_to_copy`, with a local copy."""
    steps = []
    for call_names in modules:
        module_key = ".".join(call_names)
        instruction = f"Copy .terraform/modules/{module_key} to modules/{module_key}, without any .git directory."
        if len(call_names) > 1:
            instruction += f"\nThe call is in module {call_names[-2]}; `source` is relative to that module."
        lines = [
            render_comment(instruction),
            f'module "{call_names[-1]}" {{',
            "  # Delete `version` and keep the other arguments. Append any //subdirectory of the old source.",
            f'  source = "./modules/{module_key}"',
            "}",
        ]
        steps.append("\n".join(lines))
    return "\n\n".join(steps)
