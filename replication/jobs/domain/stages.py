"""A job's progress through the stages of its plan.

The steps of a stage run concurrently, except that each pair's run in order. The next stage starts automatically when
the current one is complete, unless a step failed or the plan requires an operator there.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from replication.jobs.domain.step import StepPhase
from replication.plans.domain.planned_steps import Stage


@dataclass(frozen=True, slots=True)
class StepCount:
    """The number of a job's steps that have the same stage, phase and prompt."""

    stage: int
    phase: StepPhase
    # The steps match one of their type's `stage_completion_lookups`.
    is_provisionally_complete: bool
    count: int
    prompt: str | None = None

    @property
    def is_complete(self) -> bool:
        return self.phase.is_terminal or self.is_provisionally_complete


@dataclass(frozen=True, slots=True)
class NextStageStatus:
    """The next stage that has open steps, and what prevents it from starting."""

    stage: int
    name: str
    # The incomplete steps of the current stage.
    unfinished_count: int
    # The failed and cancelled steps of all earlier stages.
    failure_count: int
    # Whether an operator has yet to accept some of those.
    has_new_failures: bool
    requires_manual_start: bool
    requires_attestation: bool

    @property
    def requires_operator(self) -> bool:
        """Whether the current stage is complete, and only an operator can start the next."""
        if self.unfinished_count:
            return False
        return self.has_new_failures or self.requires_manual_start or self.requires_attestation


def compute_next_stage(
    stages: Sequence[Stage], current_index: int, accepted_failure_count: int, step_counts: Sequence[StepCount]
) -> NextStageStatus | None:
    """Return the status of the next stage, or None if no stage after `current_index` has an open step.

    A stage with no open step is skipped, but the next one inherits its manual start and its attestation.
    """
    open_indexes = [row.stage for row in step_counts if row.stage > current_index and not row.phase.is_terminal]
    if not open_indexes:
        return None
    next_index = min(open_indexes)
    entered_stages = stages[current_index + 1 : next_index + 1]
    failure_count = sum(
        row.count
        for row in step_counts
        if row.stage < next_index and row.phase in (StepPhase.FAILED, StepPhase.CANCELLED)
    )
    return NextStageStatus(
        stage=next_index,
        name=stages[next_index].name,
        unfinished_count=sum(row.count for row in step_counts if row.stage == current_index and not row.is_complete),
        failure_count=failure_count,
        has_new_failures=failure_count > accepted_failure_count,
        requires_manual_start=any(stage.requires_manual_start for stage in entered_stages),
        requires_attestation=any(stage.requires_attestation for stage in entered_stages),
    )
