"""The I/O of all NetApp step types. They share one driver, so that a batch lists each location's operations once."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime

from replication.audit.writer import AuditTransaction
from replication.integrations.netapp.types import ApiFailure, LocationStatus, PairObservation
from replication.inventory.domain.pair_state import PairState
from replication.inventory.selectors.resources import get_project_ids_by_number, get_project_locations
from replication.inventory.services.pairs import record_observation, save_pairs
from replication.jobs.domain.step import StepContext, StepPhase, StepState
from replication.jobs.domain.step_type import STEP_TYPES, Accepted, OutcomeUnknown, Rejected, Response
from replication.jobs.models import Job
from replication.jobs.services.drivers import ObservedStep, StepDriver, log_step_errors
from replication.steps.netapp.context import NetAppObservation, PairContext
from replication.steps.netapp.step_type import NetAppStepType

# Every process registers this driver, and only workers need Google's SDK.
lazy from replication.integrations.netapp.observations import fetch_observations
lazy from replication.inventory.services.client import get_netapp_client


class NetAppDriver(StepDriver[PairState, NetAppObservation]):
    def prepare_reads(
        self, contexts: Mapping[int, StepContext[PairState]], now: datetime
    ) -> Callable[[], Mapping[int, NetAppObservation]]:
        read_requests = []
        for step_id, context in contexts.items():
            with log_step_errors(step_id, context.pair):
                read_requests.append((context.pair, _get_step_type(context.step).build_read_request(context, now)))
        step_ids_by_pair = {context.pair.key: step_id for step_id, context in contexts.items()}
        client = get_netapp_client()
        project_ids_by_number = get_project_ids_by_number()

        def run_reads() -> dict[int, NetAppObservation]:
            observations = fetch_observations(client, read_requests, project_ids_by_number, now)
            return {step_ids_by_pair[key]: NetAppObservation(reads) for key, reads in observations.items()}

        return run_reads

    def store_observations(
        self, transaction: AuditTransaction, job: Job, steps: Mapping[int, ObservedStep[PairState, NetAppObservation]]
    ) -> Mapping[int, ObservedStep[PairState, NetAppObservation]]:
        if job.attested_at and not job.attested_at_google:
            # An attestation ends every earlier lease, so each read under a current lease began after it.
            times = (_get_google_time(observed.step, observed.observation.reads) for observed in steps.values())
            job.attested_at_google = max(filter(None, times), default=None)
            job.save(update_fields=["attested_at_google"])
        locations = get_project_locations()
        stored_steps = {}
        for step_id, observed in sorted(steps.items(), key=lambda item: item[1].pair.key):
            with log_step_errors(step_id, observed.pair):
                stored_steps[step_id] = _apply_observation(transaction, observed, locations)
        # A new label must lock its pair before the decision. The transitions store every other change.
        relabelled_pairs = [
            stored.pair for step_id, stored in stored_steps.items() if stored.pair.labels != steps[step_id].pair.labels
        ]
        if relabelled_pairs:
            save_pairs(relabelled_pairs, locations, transaction.now)
        return stored_steps

    def send_request(self, context: StepContext[PairState]) -> Response:
        step = context.step
        request = _get_step_type(step).build_mutation_request(step, PairContext.from_step_context(context))
        result = get_netapp_client().send_mutation(request)
        if not isinstance(result, ApiFailure):
            return Accepted(result)
        if result.is_definite_rejection:
            return Rejected(result.message, result.cause)
        return OutcomeUnknown(result.message)


NETAPP_DRIVER = NetAppDriver()


def _get_step_type(step: StepState) -> NetAppStepType:
    step_type = STEP_TYPES[step.type_name]
    assert isinstance(step_type, NetAppStepType)
    return step_type


def _apply_observation(
    transaction: AuditTransaction,
    observed: ObservedStep[PairState, NetAppObservation],
    locations: Mapping[str, LocationStatus],
) -> ObservedStep[PairState, NetAppObservation]:
    pair = observed.pair
    reads = observed.observation.reads
    # A running step usually reads only its own operation, which says nothing about the pair.
    if observed.step.phase is not StepPhase.RUNNING or reads.endpoints:
        pair = record_observation(transaction, pair, reads, locations)
    source_location = locations.get(pair.source.project_location, LocationStatus())
    observation = NetAppObservation(reads, source_location)
    return replace(observed, pair=pair, observation=observation, is_pair_refreshed=bool(reads.endpoints))


def _get_google_time(step: StepState, observation: PairObservation) -> datetime | None:
    """Return a time on Google's clock that is no earlier than the step's first read, if `observation` has one."""
    if observation.clock:
        return observation.clock.google_time
    operation = None if step.is_operation_adopted else observation.get_operation(step.operation_name)
    return operation.created_at if operation else None
