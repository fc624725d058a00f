"""Tables of the pure transitions of the NetApp step types."""

from dataclasses import replace
from datetime import timedelta

import pytest

from replication.integrations.netapp.timing import STATE_PROPAGATION_DELAY
from replication.integrations.netapp.types import ApiFailure, ErrorCategory, Operation, PairObservation
from replication.jobs.domain.prompts import apply_prompt_response
from replication.jobs.domain.state_machine import cancel_step
from replication.jobs.domain.step import MIN_RESOLUTION_DELAY, StepPhase, StepState
from replication.jobs.domain.step_type import STEP_TYPES, Accepted, OperatorInput, OutcomeUnknown, Rejected
from replication.jobs.domain.timeouts import has_timed_out
from tests.steps.scenario import (
    OPERATION_NAME,
    START,
    Scenario,
    build_failed_observation,
    build_observation,
)
from tests.support.assertions import raises_domain_error
from tests.support.harness import DESTINATION, SOURCE

ACCEPTED = Accepted(OPERATION_NAME)
LOST = OutcomeUnknown("Injected.")
SECOND = timedelta(seconds=1)


def build_rejection(category):
    return Rejected("Injected.", category)


def observe_operation(scenario, **fields):
    operation = Operation(OPERATION_NAME, scenario.step.target, "", START, **fields)
    return PairObservation(scenario.now, operations=(operation,))


def start_backup(**fields):
    scenario = Scenario.start("reverse-resume")
    scenario.step = StepState("createBackup", phase=StepPhase.SENDING, first_sent_at=START, **fields)
    scenario.update_job(has_started=True)
    return scenario


@pytest.mark.parametrize(
    ("response", "stop_phase", "sync_phase", "overwrite_phase", "backup_phase"),
    [
        (ACCEPTED, "running", "running", "running", "confirming"),
        (LOST, "confirming", "confirming", "unknown", "confirming"),
        (build_rejection(ErrorCategory.QUOTA), "waiting", "waiting", "waiting", "waiting"),
        (build_rejection(ErrorCategory.BUSY), "waiting", "waiting", "waiting", "waiting"),
        (build_rejection(ErrorCategory.NOT_SENT), "waiting", "waiting", "failed", "waiting"),
        (build_rejection(ErrorCategory.CREDENTIALS), "waiting", "waiting", "failed", "asking"),
        (build_rejection(ErrorCategory.REFUSED), "confirming", "confirming", "failed", "asking"),
        (build_rejection(ErrorCategory.DENIED), "failed", "confirming", "failed", "asking"),
    ],
    ids=str,
)
def test_response_determines_next_phase(response, stop_phase, sync_phase, overwrite_phase, backup_phase):
    assert Scenario.start_sending("promote").respond(response).step.phase == stop_phase
    assert Scenario.start_sending("sync").respond(response).step.phase == sync_phase
    assert Scenario.start_sending("resume").respond(response).step.phase == overwrite_phase
    assert Scenario.start_sending("reverse-resume").respond(response).step.phase == overwrite_phase
    assert start_backup().respond(response).step.phase == backup_phase


@pytest.mark.parametrize(
    ("job_fields", "stop_result", "overwrite_result"),
    [
        ({}, ("sending", None), ("sending", None)),
        ({"is_cancelled": True}, ("cancelled", None), ("cancelled", None)),
        ({"expires_at": START}, ("failed", None), ("failed", None)),
        ({"expires_at": START, "has_started": True}, ("sending", None), ("asking", "expired")),
        ({"interrupted_at": START + SECOND}, ("sending", None), ("asking", "interrupted")),
        ({"interrupted_at": START}, ("sending", None), ("sending", None)),
        ({"polling_stalled_at": START + SECOND}, ("sending", None), ("asking", "interrupted")),
        ({"global_pause_reason": "Paused."}, ("sending", None), ("waiting", None)),
    ],
    ids=str,
)
def test_job_conditions_determine_whether_call_is_sent(job_fields, stop_result, overwrite_result):
    for action_name, expected in [("promote", stop_result), ("resume", overwrite_result)]:
        scenario = Scenario.start(action_name)
        scenario.update_job(**job_fields)
        step = scenario.decide().step
        assert (step.phase, step.prompt) == expected


@pytest.mark.parametrize(
    ("action_name", "mirror_state", "source", "expected_phase", "expected_prompt"),
    [
        ("resume", "STOPPED", SOURCE, "unknown", "unknown-outcome"),
        ("resume", "MIRRORED", SOURCE, "done", None),
        ("reverse-resume", "MIRRORED", SOURCE, "unknown", "unknown-outcome"),
        ("reverse-resume", "STOPPED", DESTINATION, "unknown", "unknown-outcome"),
        ("reverse-resume", "MIRRORED", DESTINATION, "done", None),
        ("promote", "MIRRORED", SOURCE, "confirming", None),
    ],
)
def test_step_whose_worker_died_is_decided_by_state(action_name, mirror_state, source, expected_phase, expected_prompt):
    scenario = Scenario.start_sending(action_name)
    step = scenario.decide(build_observation(START, mirror_state, source=source)).step
    assert step.phase == expected_phase
    assert step.prompt == expected_prompt


@pytest.mark.parametrize(
    ("operation_fields", "expected_phase", "expected_active_volume", "may_have_applied"),
    [
        ({}, "running", SOURCE, False),
        ({"ended_at": START}, "confirming", DESTINATION, False),
        ({"ended_at": START, "error": ApiFailure(ErrorCategory.REFUSED, "Injected.")}, "confirming", SOURCE, False),
        ({"ended_at": START, "error": ApiFailure(ErrorCategory.ERROR, "Injected.")}, "confirming", SOURCE, True),
    ],
)
def test_only_successful_stop_operation_changes_active_volume(
    operation_fields, expected_phase, expected_active_volume, may_have_applied
):
    scenario = Scenario.start_sending("promote")
    scenario.respond(ACCEPTED)
    transition = scenario.decide(observe_operation(scenario, **operation_fields))
    assert transition.step.phase == expected_phase
    assert transition.step.may_have_applied == may_have_applied
    assert transition.pair.active_volume == expected_active_volume


@pytest.mark.parametrize(
    ("category", "stop_phase", "overwrite_phase"),
    [
        (ErrorCategory.UNREACHABLE, "running", "running"),
        (ErrorCategory.QUOTA, "running", "running"),
        (ErrorCategory.DENIED, "confirming", "running"),
        (ErrorCategory.NOT_FOUND, "confirming", "confirming"),
    ],
)
def test_unreadable_operation_is_polled_or_replaced_by_state(category, stop_phase, overwrite_phase):
    for action_name, expected_phase in [("promote", stop_phase), ("resume", overwrite_phase)]:
        scenario = Scenario.start_sending(action_name)
        scenario.respond(ACCEPTED)
        assert scenario.decide(build_failed_observation(START, category)).step.phase == expected_phase


@pytest.mark.parametrize(
    ("backup_state", "operation_name", "age", "expected_phase"),
    [
        ("READY", OPERATION_NAME, 0, "done"),
        ("CREATING", OPERATION_NAME, 0, "confirming"),
        ("ERROR", OPERATION_NAME, 0, "asking"),
        ("DELETING", OPERATION_NAME, 0, "asking"),
        (ApiFailure(ErrorCategory.NOT_FOUND, ""), "", 0, "waiting"),
        (ApiFailure(ErrorCategory.NOT_FOUND, ""), OPERATION_NAME, 60, "confirming"),
        (ApiFailure(ErrorCategory.NOT_FOUND, ""), OPERATION_NAME, 61, "asking"),
        (ApiFailure(ErrorCategory.DENIED, ""), OPERATION_NAME, 0, "asking"),
        (ApiFailure(ErrorCategory.UNREACHABLE, ""), OPERATION_NAME, 0, "confirming"),
    ],
)
def test_backup_state_determines_next_phase(backup_state, operation_name, age, expected_phase):
    scenario = start_backup(operation_name=operation_name, responded_at=START - age * SECOND)
    assert scenario.decide(PairObservation(START, backup_state=backup_state)).step.phase == expected_phase


@pytest.mark.parametrize(
    ("type_name", "fields", "expected_minutes"),
    [
        ("stop", {"phase": StepPhase.RUNNING}, 4),
        ("stop", {"was_stopped": True, "is_refused": True}, 10),
        ("stop", {"phase": StepPhase.RUNNING, "was_stopped": True, "deadline": START + 150 * SECOND}, 6),
        ("stop", {"phase": StepPhase.CONFIRMING, "responded_at": START + 60 * SECOND}, 9),
        ("stop", {"phase": StepPhase.CONFIRMING, "responded_at": START, "error": "Injected."}, 4),
        ("resume", {"phase": StepPhase.RUNNING}, 15),
        ("reverseDirection", {"phase": StepPhase.CONFIRMING, "responded_at": START, "error": "Injected."}, 8),
        ("sync", {"phase": StepPhase.RUNNING}, 20),
        ("sync", {"uses_scheduled_transfer": True}, 20),
        ("createBackup", {"phase": StepPhase.CONFIRMING}, 60),
    ],
)
def test_step_times_out_at_its_deadline(type_name, fields, expected_minutes):
    step = StepState(type_name, timer_started_at=START, **fields)
    deadline = START + timedelta(minutes=expected_minutes)
    assert not has_timed_out(STEP_TYPES[type_name], step, deadline - SECOND)
    assert has_timed_out(STEP_TYPES[type_name], step, deadline)


@pytest.mark.parametrize(
    ("action_name", "response", "is_followed"),
    [
        ("promote", ACCEPTED, True),
        ("promote", build_rejection(ErrorCategory.QUOTA), False),
        ("resume", ACCEPTED, True),
        ("resume", LOST, True),
        ("sync", ACCEPTED, False),
    ],
)
def test_cancel_follows_only_call_in_flight_that_changes_mirror(action_name, response, is_followed):
    scenario = Scenario.start_sending(action_name)
    scenario.respond(response)
    transition = cancel_step(scenario.step_type, scenario.step, scenario.pair, "Cancelled.", START)
    assert (transition is None) == is_followed


def test_failed_promote_of_stopped_pair_marks_volume_as_promoted():
    scenario = Scenario.start("promote")
    scenario.pair = replace(scenario.pair, mirror_state="STOPPED")
    scenario.update_job(expires_at=START)
    assert scenario.decide().pair.promoted_volume == DESTINATION


def test_unknown_outcome_cannot_be_resolved_until_effect_would_be_visible():
    assert MIN_RESOLUTION_DELAY >= STATE_PROPAGATION_DELAY
    scenario = Scenario.start_sending("resume")
    step = scenario.decide().step
    operator_input = OperatorInput(scenario.step_type, step, scenario.pair, "Not in the logs", step.resolvable_at)
    with raises_domain_error("too_early_to_settle"):
        apply_prompt_response(replace(operator_input, now=step.resolvable_at - SECOND), "not-sent")
    with raises_domain_error("comment_required"):
        apply_prompt_response(replace(operator_input, comment=""), "not-sent")
    with raises_domain_error("question_closed"):
        apply_prompt_response(operator_input, "try-again")
    transition = apply_prompt_response(operator_input, "not-sent")
    assert transition.step.phase == "failed"
    assert transition.pair.generation == scenario.pair.generation + 1


def test_prompt_names_are_unique_among_step_types():
    names = [name for step_type in STEP_TYPES.values() for name in step_type.prompts]
    assert len(names) == len(set(names))
