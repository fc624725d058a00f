"""Loading the inputs of decisions about steps."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from replication.common.runtime.selectors import get_last_interruption_time
from replication.groups.selectors.locks import get_global_pause, get_pair_locks
from replication.inventory.domain.pair_state import PairState
from replication.inventory.models.poller import Poller
from replication.inventory.selectors.pairs import get_pair_states
from replication.jobs.domain.step import JobContext, StepContext, StepState
from replication.jobs.domain.step_type import has_destructive_step
from replication.jobs.models import Job, Step
from replication.plans.selectors import get_pending_promotes


@dataclass(frozen=True, slots=True)
class LoadedStep:
    row: Step
    state: StepState
    pair: PairState | None

    def build_context(self, job_context: JobContext) -> StepContext[PairState | None]:
        _, planned_step = job_context.plan.steps_by_pair[self.row.pair_key][self.row.position]
        return StepContext(self.state, self.pair, job_context, planned_step.parameters)


def load_steps(rows: Iterable[Step]) -> list[LoadedStep]:
    """Return `rows` with the stored states of their pairs. `rows` must have at most one step of each pair."""
    rows = list(rows)
    rows_by_pair = {row.pair_key: row for row in rows if row.pair_key}
    pair_steps = [
        LoadedStep(rows_by_pair[key], rows_by_pair[key].state, pair)
        for key, pair in get_pair_states(rows_by_pair).items()
    ]
    return pair_steps + [LoadedStep(row, row.state, None) for row in rows if row.pair_key is None]


def load_job_context(job: Job) -> JobContext:
    plan = job.request.plan
    context = JobContext(
        plan=plan,
        submitted_at=job.request.created_at,
        expires_at=job.expires_at,
        request_timeout=timedelta(seconds=settings.GOOGLE_TIMEOUT),
        has_started=job.started_at is not None,
        is_cancelled=job.is_cancelled,
        attested_at=job.attested_at,
        attested_at_google=job.attested_at_google,
        configured_projects=tuple(settings.PROJECTS),
    )
    if not has_destructive_step(plan):
        return context
    return replace(
        context,
        interrupted_at=get_last_interruption_time(),
        polling_stalled_at=Poller.objects.get().get_stall_time(timezone.now()),
        global_pause_reason=get_global_pause(),
        lock_reasons_by_pair=get_pair_locks(),
        pending_promote_ids_by_volume={str(volume): id for volume, id in get_pending_promotes().items()},
    )
