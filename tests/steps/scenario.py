"""Inputs for testing the pure transitions of the NetApp step types, with no database and no emulator."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from replication.integrations.netapp.types import ApiFailure, ErrorCategory, PairObservation, ReplicationEndpoint
from replication.inventory.domain.pair_state import PairState
from replication.jobs.domain.state_machine import apply_response, decide_transition
from replication.jobs.domain.step import JobContext, StepContext, StepState
from replication.jobs.domain.step_type import STEP_TYPES
from replication.plans.domain.actions import ACTIONS
from replication.plans.domain.checks.findings import CheckContext, CheckStatus, Risk
from replication.plans.domain.plan import Plan
from replication.plans.domain.plan_builder import build_pair_plan
from replication.plans.domain.stages import compile_stages
from replication.steps.netapp.context import NetAppObservation
from tests.support.harness import DESTINATION, SOURCE

START = datetime(2027, 3, 1, 12, tzinfo=UTC)
RECOVERY_POINT = START - timedelta(hours=1)
REQUEST_TIMEOUT = timedelta(seconds=15)
OPERATION_NAME = f"{DESTINATION.project_location}/operations/1"
REPLICATION_NAMES = {volume: f"{volume}/replications/orders" for volume in (SOURCE, DESTINATION)}


def build_observation(now, mirror_state, *, source=SOURCE, **fields):
    """Return a successful read of both volumes."""
    destination = DESTINATION if source == SOURCE else SOURCE
    observation = PairObservation(
        now,
        endpoints=tuple(
            ReplicationEndpoint(name, source, destination, mirror_state) for name in REPLICATION_NAMES.values()
        ),
        volumes_with_listed_operations=frozenset(REPLICATION_NAMES),
        snapshot_times={destination: RECOVERY_POINT},
        assigned_vault="",
        vaults=(),
        has_backup_policy=False,
    )
    return replace(observation, **fields)


def build_failed_observation(now, category=ErrorCategory.UNREACHABLE):
    return PairObservation(now, failures=dict.fromkeys(REPLICATION_NAMES, ApiFailure(category, "Injected.")))


@dataclass
class Scenario:
    """A step and its pair. Each method applies one transition, and returns it."""

    step: StepState
    pair: PairState
    job: JobContext
    now: datetime = START

    @classmethod
    def start(cls, action_name):
        """Return the first step of an approved plan that accepts every risk of its checks."""
        action = ACTIONS[action_name]
        mirror_state = "STOPPED" if action.requires_stopped_mirror else "MIRRORED"
        kept_volume = SOURCE if action.kept_side == "source" else DESTINATION
        pair = PairState(
            source=SOURCE,
            destination=DESTINATION,
            mirror_state=mirror_state,
            first_seen_at=RECOVERY_POINT,
            read_at=START,
            last_poll_attempt_at=START,
            last_observed_at=START,
            recovery_point=RECOVERY_POINT,
            replication_names=REPLICATION_NAMES,
        )
        if pair.is_stopped:
            pair = replace(pair, declared_active_volume=kept_volume, stopped_at=START, active_volume_seen_at=START)
        observation = build_observation(START, mirror_state)
        pair_plan = build_pair_plan(CheckContext(action, kept_volume, pair, observation, configured_projects=("shop",)))
        risks = tuple(Risk(finding.check_id, CheckStatus.BLOCK) for finding in pair_plan.findings)
        job = JobContext(
            plan=compile_stages(Plan(action_name, (replace(pair_plan, accepted_risks=risks),))),
            submitted_at=START,
            expires_at=START + timedelta(hours=1),
            request_timeout=REQUEST_TIMEOUT,
            configured_projects=("shop",),
        )
        return cls(StepState(action.calls[0].value), pair, job)

    @classmethod
    def start_sending(cls, action_name):
        scenario = cls.start(action_name)
        assert scenario.decide().step.phase == "sending", scenario.step.status_message
        return scenario

    @property
    def step_type(self):
        return STEP_TYPES[self.step.type_name]

    def update_job(self, **fields):
        self.job = replace(self.job, **fields)

    def decide(self, observation=None):
        """By default, the observation agrees with the pair's stored state."""
        observation = observation or build_observation(self.now, self.pair.mirror_state, source=self.pair.source)
        context = StepContext(self.step, self.pair, self.job)
        return self.commit(decide_transition(self.step_type, context, NetAppObservation(observation), self.now))

    def respond(self, response):
        return self.commit(apply_response(self.step_type, self.step, self.pair, response, self.now))

    def commit(self, transition):
        self.step = transition.step
        self.pair = transition.pair
        if self.step.phase == "sending":
            self.update_job(has_started=True)
        return transition
