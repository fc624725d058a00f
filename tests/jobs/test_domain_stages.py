"""Compiling a plan's stages, and finding a job's next stage."""

from dataclasses import replace

import pytest

from replication.integrations.netapp.calls import ApiMethod
from replication.integrations.netapp.names import VolumeName
from replication.jobs.domain.stages import StepCount, compute_next_stage
from replication.jobs.domain.step import StepPhase
from replication.plans.domain.actions import ACTIONS
from replication.plans.domain.plan import Plan, Wave
from replication.plans.domain.planned_steps import Stage
from replication.plans.domain.stages import compile_stages
from tests.steps.scenario import Scenario

STAGES = [Stage("First"), Stage("Second", requires_manual_start=True), Stage("Third")]


def build_pair_plan(name, calls, wave_index):
    (pair_plan,) = Scenario.start("promote").job.plan.pairs
    return replace(pair_plan, source=VolumeName(f"{pair_plan.source}-{name}"), calls=calls, wave_index=wave_index)


@pytest.mark.parametrize(
    ("action_name", "expected_steps"),
    [
        ("promote", [(1, "stop")]),
        ("switchover", [(0, "sync"), (1, "sync"), (3, "stop"), (3, "reverseDirection")]),
        ("drill", [(1, "stop"), (2, "resume")]),
    ],
)
def test_pair_in_second_wave_has_its_calls_in_expected_stages(action_name, expected_steps):
    pair_plan = build_pair_plan("a", ACTIONS[action_name].calls, wave_index=1)
    plan = compile_stages(Plan(action_name, (pair_plan,), waves=(Wave("First"), Wave("Second"))))
    assert [(index, step.type_name) for index, step in plan.steps_by_pair[pair_plan.key]] == expected_steps


def test_backup_precedes_overwrite_when_only_some_pairs_have_one():
    without_backup = build_pair_plan("a", (ApiMethod.RESUME,), wave_index=0)
    with_backup = build_pair_plan("b", (ApiMethod.BACKUP, ApiMethod.RESUME), wave_index=0)
    (stage,) = compile_stages(Plan("resume", (without_backup, with_backup))).stages
    assert [(step.type_name, step.pair_keys) for step in stage.steps] == [
        ("createBackup", (with_backup.key,)),
        ("resume", (without_backup.key, with_backup.key)),
    ]


@pytest.mark.parametrize(
    ("current_index", "phase", "accepted_failure_count", "expected_unfinished_count", "requires_operator"),
    [
        (0, StepPhase.RUNNING, 0, 1, False),
        (0, StepPhase.DONE, 0, 0, True),  # the empty second stage passes on its manual start
        (1, StepPhase.DONE, 0, 0, False),
        (1, StepPhase.FAILED, 0, 0, True),
        (1, StepPhase.CANCELLED, 0, 0, True),
        (1, StepPhase.FAILED, 1, 0, False),
    ],
)
def test_next_stage_requires_operator_after_new_failure_or_manual_start(
    current_index, phase, accepted_failure_count, expected_unfinished_count, requires_operator
):
    step_counts = [StepCount(current_index, phase, False, 1), StepCount(2, StepPhase.WAITING, False, 1)]
    next_stage = compute_next_stage(STAGES, current_index, accepted_failure_count, step_counts)
    assert next_stage.stage == 2
    assert next_stage.unfinished_count == expected_unfinished_count
    assert next_stage.requires_operator == requires_operator


def test_there_is_no_next_stage_if_later_steps_have_ended():
    step_counts = [StepCount(0, StepPhase.FAILED, False, 1), StepCount(2, StepPhase.SKIPPED, False, 1)]
    assert compute_next_stage(STAGES, 0, 0, step_counts) is None
