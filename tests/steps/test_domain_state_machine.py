"""Safety rules 4, 6 and 12 hold for any order of reads, responses, delays and operator actions."""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from hypothesis import settings, strategies
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from replication.common.errors import DomainError
from replication.integrations.netapp.types import ApiFailure, ErrorCategory, Operation
from replication.jobs.domain.prompts import apply_prompt_response, get_prompt_options
from replication.jobs.domain.state_machine import cancel_step
from replication.jobs.domain.step import StepPhase
from replication.jobs.domain.step_type import Accepted, OperatorInput, OutcomeUnknown, Rejected
from tests.steps.scenario import OPERATION_NAME, Scenario, build_failed_observation, build_observation
from tests.support.harness import DESTINATION, SOURCE

# No step type that is tested here waits longer than this without a prompt.
MAX_SILENT_WAIT = timedelta(minutes=21)
RESPONSES = [
    Accepted(OPERATION_NAME),
    OutcomeUnknown("Injected."),
    *(Rejected("Injected.", code) for code in (ErrorCategory.QUOTA, ErrorCategory.BUSY, ErrorCategory.REFUSED)),
]
OPERATION_ERRORS = [None, ApiFailure(ErrorCategory.ERROR, "Injected."), ApiFailure(ErrorCategory.REFUSED, "Injected.")]


class StepStateMachine(RuleBasedStateMachine):
    @initialize(action_name=strategies.sampled_from(["resume", "reverse-resume", "promote", "pause", "sync"]))
    def start_step(self, action_name):
        self.scenario = Scenario.start(action_name)
        self.delay = timedelta(0)
        self.has_pending_response = False
        # The requests that were sent, and not certainly rejected.
        self.possibly_accepted_count = 0
        self.confirmed_at = None

    def is_due(self):
        return self.delay is not None

    @precondition(is_due)
    @rule()
    def read_unchanged_state(self):
        self.decide(None)

    @precondition(is_due)
    @rule(
        mirror_state=strategies.sampled_from(["STOPPED", "MIRRORED"]),
        source=strategies.sampled_from([SOURCE, DESTINATION]),
        has_operation_ended=strategies.booleans(),
        error=strategies.sampled_from(OPERATION_ERRORS),
    )
    def read_any_state(self, mirror_state, source, has_operation_ended, error):
        step = self.scenario.step
        now = self.scenario.now
        if not step.first_sent_at:
            return
        operation = Operation(OPERATION_NAME, step.target, "", step.first_sent_at)
        if has_operation_ended:
            operation = replace(operation, ended_at=now, error=error)
        self.decide(build_observation(now, mirror_state, source=source, operations=(operation,)))

    @precondition(is_due)
    @rule()
    def fail_to_read(self):
        self.decide(build_failed_observation(self.scenario.now))

    @precondition(lambda self: self.has_pending_response)
    @rule(response=strategies.sampled_from(RESPONSES))
    def receive_response(self, response):
        self.has_pending_response = False
        if self.scenario.step.phase in (StepPhase.SENDING, StepPhase.UNKNOWN):
            self.delay = self.scenario.respond(response).delay
            if isinstance(response, Rejected):
                self.possibly_accepted_count -= 1

    @rule(seconds=strategies.sampled_from([1, 20, 400, 1300, 3600]))
    def advance_clock(self, seconds):
        self.scenario.now += timedelta(seconds=seconds)

    @precondition(lambda self: self.scenario.job.has_started)
    @rule(event=strategies.sampled_from(["interruption", "cancellation"]))
    def disturb_job(self, event):
        scenario = self.scenario
        if event == "interruption":
            scenario.update_job(interrupted_at=scenario.now)
            return
        scenario.update_job(is_cancelled=True)
        if scenario.step.phase.is_terminal:
            return
        if transition := cancel_step(scenario.step_type, scenario.step, scenario.pair, "Cancelled.", scenario.now):
            self.delay = scenario.commit(transition).delay

    @precondition(lambda self: self.scenario.step.prompt)
    @rule(data=strategies.data())
    def respond_to_prompt(self, data):
        scenario = self.scenario
        option = data.draw(strategies.sampled_from(get_prompt_options(scenario.step.prompt)))
        operator_input = OperatorInput(scenario.step_type, scenario.step, scenario.pair, "Reason", scenario.now)
        with suppress(DomainError):
            self.delay = scenario.commit(apply_prompt_response(operator_input, option.response)).delay
            if option.response == "confirm":
                self.confirmed_at = scenario.now

    def decide(self, observation):
        scenario = self.scenario
        if scenario.step.phase is StepPhase.RUNNING and observation is None:
            operation = Operation(OPERATION_NAME, scenario.step.target, "", scenario.now)
            observation = build_observation(scenario.now, scenario.pair.mirror_state, operations=(operation,))
        self.delay = scenario.decide(observation).delay
        step = scenario.step
        job = scenario.job
        now = scenario.now
        if step.phase is StepPhase.SENDING:
            self.has_pending_response = True
            self.possibly_accepted_count += 1
            assert not job.is_cancelled
            if scenario.step_type.is_destructive and now >= job.expires_at:
                assert now - self.confirmed_at < timedelta(minutes=15)
        if not (step.phase.is_terminal or step.prompt or self.delay == timedelta(0)):
            assert now - max(step.timer_started_at, step.responded_at or step.timer_started_at) < MAX_SILENT_WAIT

    @invariant()
    def overwrite_is_accepted_at_most_once(self):
        if self.scenario.step_type.is_destructive:
            assert self.possibly_accepted_count <= 1

    @invariant()
    def open_step_is_scheduled_or_has_prompt(self):
        step = self.scenario.step
        if not step.phase.is_terminal:
            assert self.delay is not None or step.prompt

    @invariant()
    def ended_step_leaves_nothing_pending(self):
        if self.scenario.step.phase.is_terminal:
            assert self.delay is None
            assert self.scenario.step.prompt is None
            assert self.scenario.pair.in_flight_call is None

    @invariant()
    def only_timeout_prompt_counts_as_overdue(self):
        step = self.scenario.step
        assert step.is_overdue == (step.prompt == self.scenario.step_type.timeout_prompt)


TestStepStateMachine = StepStateMachine.TestCase
TestStepStateMachine.settings = settings(max_examples=150, stateful_step_count=25)
