"""Deriving a plan's stages from its action, its waves and the calls of its pairs."""

from collections import defaultdict
from dataclasses import dataclass, replace

from replication.plans.domain.actions import DRILL, SWITCHOVER
from replication.plans.domain.plan import PairPlan, Plan, Wave
from replication.plans.domain.planned_steps import PlannedStep, Stage


@dataclass(frozen=True, slots=True)
class _StageLayout:
    """Each stage before or after the waves has one call of every pair. A pair's other calls are in its wave."""

    before_waves: tuple[Stage, ...] = ()
    default_wave_name: str = ""
    after_waves: tuple[Stage, ...] = ()


_LAYOUTS = {
    # Every pair's final sync is verified before any pair is stopped.
    SWITCHOVER.name: _StageLayout(
        before_waves=(
            Stage("Trial sync", is_barrier=True),
            Stage("Final sync and proof", requires_attestation=True, is_barrier=True),
        ),
        default_wave_name="Stop and reverse",
    ),
    # Every pair is stopped before any pair is resumed.
    DRILL.name: _StageLayout(default_wave_name="Stop", after_waves=(Stage("Test, then resume"),)),
}


def compile_stages(plan: Plan) -> Plan:
    """Return `plan` with its `stages`. Call this once its pairs and their calls are final."""
    layout = _get_layout(plan)
    stages = (*layout.before_waves, *build_wave_stages(plan), *layout.after_waves)
    pair_keys_by_step: dict[tuple[int, int, str], list[str]] = defaultdict(list)
    for pair_plan in plan.pairs:
        for position, method in enumerate(pair_plan.calls):
            stage_index = _get_stage_index(plan, pair_plan, position)
            # Counted from the end, because only some pairs start with a backup.
            order = position - len(pair_plan.calls)
            pair_keys_by_step[stage_index, order, method.value].append(pair_plan.key)
    steps_by_stage = defaultdict(list)
    for (stage_index, _, type_name), pair_keys in sorted(pair_keys_by_step.items()):
        steps_by_stage[stage_index].append(PlannedStep(type_name, tuple(pair_keys)))
    compiled_stages = tuple(replace(stage, steps=tuple(steps_by_stage[index])) for index, stage in enumerate(stages))
    return replace(plan, stages=compiled_stages)


def build_wave_stages(plan: Plan) -> list[Stage]:
    """Return a stage, without steps, for each wave. The first wave never needs a manual start."""
    default_name = _get_layout(plan).default_wave_name
    return [
        Stage(wave.name or default_name, requires_manual_start=wave.requires_manual_start and index > 0)
        for index, wave in enumerate(plan.waves)
    ]


def get_remaining_waves(plan: Plan, last_started_stage: int) -> tuple[Wave, ...]:
    """Return the waves of `plan` without the manual starts that its job had passed by `last_started_stage`."""
    first_stage_index = len(_get_layout(plan).before_waves)
    return tuple(
        replace(wave, requires_manual_start=wave.requires_manual_start and stage_index > last_started_stage)
        for stage_index, wave in enumerate(plan.waves, first_stage_index)
    )


def _get_layout(plan: Plan) -> _StageLayout:
    return _LAYOUTS.get(plan.action_name, _StageLayout())


def _get_stage_index(plan: Plan, pair_plan: PairPlan, position: int) -> int:
    layout = _get_layout(plan)
    first_wave_index = len(layout.before_waves)
    if position < first_wave_index:
        return position
    first_position_after_waves = len(pair_plan.calls) - len(layout.after_waves)
    if position < first_position_after_waves:
        return first_wave_index + pair_plan.wave_index
    return first_wave_index + len(plan.waves) + position - first_position_after_waves
