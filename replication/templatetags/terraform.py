"""Template tags for the Terraform sections of the job and pair pages."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from django import template
from django.urls import reverse
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from replication.inventory.models.pairs import Pair
from replication.terraform.domain.plan_summary import ClosedBy
from replication.terraform.domain.required_change import RequiredChange
from replication.terraform.domain.state_migration import ConfigurationChange, list_configuration_changes
from replication.terraform.domain.task_status import TerraformTaskStatus, compute_task_fingerprint
from replication.terraform.selectors.tasks import get_change_contexts, list_job_task_statuses, list_task_statuses

# How many pairs a page displays for each `RequiredChange`. The download has them all.
MAX_DISPLAYED_PAIRS = 3

register = template.Library()
register.simple_tag(list_job_task_statuses)


@dataclass(frozen=True)
class TerraformInstructions:
    changes: list[ConfigurationChange]
    # The pairs that require a change, and how many of them are only in the download.
    pair_count: int
    omitted_pair_count: int
    open_task_count: int
    # Whether every pair is known to be managed by Terraform, and whether none is.
    is_fully_managed: bool
    is_unmanaged: bool
    task_fingerprint: str
    # The open tasks that an applied re-import closes, and those that only an operator closes.
    state_closable_count: int
    operator_only_count: int
    # The first open tasks for which an unsafe plan was checked.
    unsafe_tasks: list[TerraformTaskStatus]


@register.simple_tag
def build_terraform_instructions(all_statuses: Sequence[TerraformTaskStatus]) -> TerraformInstructions:
    statuses = [status for status in all_statuses if status.requires_instructions]
    statuses.sort(key=lambda status: not status.is_open)
    displayed_statuses = []
    for required_change in RequiredChange:
        matching_statuses = [status for status in statuses if status.required_change is required_change]
        displayed_statuses += matching_statuses[:MAX_DISPLAYED_PAIRS]
    open_counts = Counter(status.closed_by for status in statuses if status.is_open)
    return TerraformInstructions(
        changes=list_configuration_changes(list(get_change_contexts(displayed_statuses).values())),
        pair_count=len(statuses),
        omitted_pair_count=len(statuses) - len(displayed_statuses),
        open_task_count=open_counts.total(),
        is_fully_managed=all(status.is_managed for status in all_statuses),
        is_unmanaged=not any(status.is_managed for status in all_statuses),
        task_fingerprint=compute_task_fingerprint(all_statuses),
        state_closable_count=open_counts[ClosedBy.STATE],
        operator_only_count=open_counts[ClosedBy.OPERATOR],
        unsafe_tasks=[status for status in statuses if status.unsafe_plan_kind][:MAX_DISPLAYED_PAIRS],
    )


@dataclass(frozen=True)
class TerraformResourceSummary:
    pair_key: str
    address: str
    is_open: bool

    def get_absolute_url(self) -> str:
        return reverse("pair-terraform", args=[self.pair_key])


@register.simple_tag
def get_terraform_resource_summary(pair: Pair) -> TerraformResourceSummary | None:
    """Return None unless Terraform is known to manage `pair`."""
    for status in list_task_statuses([pair.key]):
        if status.is_managed:
            return TerraformResourceSummary(pair.key, status.address or "address unknown", status.is_open)
    return None


@register.filter
def render_code_spans(text: str) -> SafeString:
    """Escape `text`, and render each span in backticks as a `<code>` element."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))
