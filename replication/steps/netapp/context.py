"""The inputs of a decision about a NetApp step, beside the states of the step and its pair."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from replication.integrations.netapp.timing import MAX_CLOCK_SKEW
from replication.integrations.netapp.types import LocationStatus, PairObservation
from replication.inventory.domain.pair_state import PairState
from replication.jobs.domain.step import JobContext, StepContext
from replication.plans.domain.actions import Action
from replication.plans.domain.plan import PairPlan


@dataclass(frozen=True, slots=True)
class NetAppObservation:
    reads: PairObservation
    # What polling knows of the source's location. It is added when the reads are stored.
    source_location: LocationStatus = field(default_factory=LocationStatus)


@dataclass(frozen=True, slots=True)
class PairContext:
    """What was approved for one pair, and the conditions of its job."""

    job: JobContext
    pair_plan: PairPlan

    @classmethod
    def from_step_context(cls, context: StepContext[PairState]) -> Self:
        return cls(context.job, context.job.plan.pairs_by_key[context.pair.key])

    @property
    def action(self) -> Action:
        return self.job.plan.action

    @property
    def final_sync_threshold(self) -> datetime | None:
        """The earliest snapshot time that proves a switchover, with a margin for skew between Google's own servers."""
        return self.job.attested_at_google and self.job.attested_at_google + MAX_CLOCK_SKEW

    @property
    def pending_promote_id(self) -> int | None:
        """The id of a pending request to promote the pair's destination."""
        return self.job.pending_promote_ids_by_volume.get(self.pair_plan.destination)

    @property
    def project_pair_count(self) -> int:
        """How many of the job's pairs share this pair's project, and so its quota."""
        return self.job.plan.pair_counts_by_project[self.pair_plan.destination.project]
