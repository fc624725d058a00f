"""The prompts on a job's page. All the steps that have the same prompt share one card."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from replication.failover.views.plan_summary import FindingGroup, group_statements
from replication.jobs.domain.prompts import PromptResponse, get_prompt_options
from replication.jobs.domain.step import Prompt
from replication.jobs.domain.step_type import PromptOption
from replication.jobs.models import Job, Step
from replication.jobs.selectors.jobs import get_steps
from replication.plans.domain.checks.findings import CheckStatus, Finding
from replication.plans.domain.freshness import are_checks_fresh
from replication.plans.domain.plan import PairPlan

# These have forms of their own.
_EXCLUDED_PROMPTS = (Prompt.UNKNOWN_OUTCOME, Prompt.TESTING)
_MAX_MESSAGE_COUNT = 5

type StatementGroup = tuple[str, list[PairPlan]]


@dataclass(frozen=True, kw_only=True)
class PromptCard:
    prompt: str
    options: list[PromptOption]
    pair_plans: list[PairPlan]
    steps_without_pair: list[Step]
    # The steps' common label, if they have one type.
    step_label: str
    is_timeout: bool
    abandonment_effect: str
    first_sent_at: datetime | None
    messages: list[StatementGroup]
    omitted_message_count: int
    details: list[StatementGroup]
    # The remaining fields are for a prompt to confirm checks.
    requires_checks: bool
    checked_at: datetime | None
    are_checks_stale: bool
    finding_groups: list[FindingGroup]


def build_prompt_cards(job: Job) -> list[PromptCard]:
    steps_by_prompt = defaultdict(list)
    for step in get_steps(job).exclude(prompt=None).exclude(prompt__in=_EXCLUDED_PROMPTS):
        steps_by_prompt[str(step.prompt)].append(step)
    return [_build_prompt_card(job, prompt, steps) for prompt, steps in steps_by_prompt.items()]


def _build_prompt_card(job: Job, prompt: str, steps: list[Step]) -> PromptCard:
    now = timezone.now()
    options = get_prompt_options(prompt)
    requires_checks = any(option.response == PromptResponse.CONFIRM for option in options)
    check_times = [step.checked_at for step in steps] if requires_checks else []
    are_checks_stale = not all(are_checks_fresh(checked_at, now) for checked_at in check_times)
    pair_steps = [(job.request.plan.pairs_by_key[step.pair_key], step) for step in steps if step.pair_key]
    messages = group_statements((pair_plan, step.status_message) for pair_plan, step in pair_steps)
    details = [(pair_plan, line) for pair_plan, step in pair_steps for line in step.prompt_details]
    first_sent_at = min(filter(None, (step.first_sent_at for step in steps)), default=None)
    return PromptCard(
        prompt=prompt,
        options=[option for option in options if not (are_checks_stale and option.response == PromptResponse.CONFIRM)],
        pair_plans=[pair_plan for pair_plan, _ in pair_steps],
        steps_without_pair=[step for step in steps if step.pair_key is None],
        step_label=steps[0].label if len({step.type_name for step in steps}) == 1 else "",
        is_timeout=steps[0].is_overdue,
        abandonment_effect=steps[0].step_type.describe_abandonment(has_sent_request=first_sent_at is not None),
        first_sent_at=first_sent_at,
        messages=messages[::-1][:_MAX_MESSAGE_COUNT],
        omitted_message_count=max(len(messages) - _MAX_MESSAGE_COUNT, 0),
        details=[] if requires_checks else group_statements(details),
        requires_checks=requires_checks,
        checked_at=min(filter(None, check_times), default=None),
        are_checks_stale=are_checks_stale,
        finding_groups=_group_findings(details) if requires_checks else [],
    )


def _group_findings(details: list[tuple[PairPlan, str]]) -> list[FindingGroup]:
    """Return the findings in `details`, worst first. Each is stored as `Status: message`."""
    statements_by_status = defaultdict(list)
    for pair_plan, line in details:
        label, _, message = line.partition(": ")
        if label.lower() in CheckStatus:
            statements_by_status[CheckStatus(label.lower())].append((pair_plan, message))
        else:
            statements_by_status[CheckStatus.UNKNOWN].append((pair_plan, line))
    return [
        FindingGroup(pair_plans, Finding("", status, message), is_blocking=False)
        for status in CheckStatus
        for message, pair_plans in group_statements(statements_by_status[status])
    ]
