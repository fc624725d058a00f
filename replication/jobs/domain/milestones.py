"""A step's progress bar."""

from replication.jobs.domain.step import StepState
from replication.jobs.domain.step_type import AnyStepType


def get_milestone_states(step_type: AnyStepType, step: StepState) -> list[tuple[str, str]]:
    """Return the label and display state of each milestone. Those up to the last that is reached are complete."""
    milestones = step_type.get_milestones(step)
    complete_count = max((index + 1 for index, milestone in enumerate(milestones) if milestone.is_reached), default=0)
    if step.phase.is_terminal:
        current_state = "stopped"
    elif step.prompt:
        current_state = "unsure"
    else:
        current_state = "current"
    states = ["complete"] * complete_count + [current_state] + ["ahead"] * len(milestones)
    return [(milestone.label, state) for milestone, state in zip(milestones, states, strict=False)]
