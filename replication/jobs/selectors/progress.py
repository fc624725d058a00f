"""A job's progress for each of its pairs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone

from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.timing import MAX_CLOCK_SKEW
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.timing import get_next_transfer_time
from replication.inventory.models.resources import Volume
from replication.inventory.selectors.resources import get_volumes_by_name
from replication.jobs.domain.step import StepPhase, is_timeout_prompt
from replication.jobs.models import Job, Step
from replication.jobs.selectors.jobs import get_steps
from replication.jobs.selectors.outcomes import get_current_pairs, get_mount_notes
from replication.plans.domain.plan import PairPlan

# A pair in any other phase is summarized as `RUNNING`.
_PHASES_BY_URGENCY = [
    StepPhase.UNKNOWN,
    StepPhase.AWAITING_INPUT,
    StepPhase.FAILED,
    StepPhase.CANCELLED,
    StepPhase.RUNNING,
    StepPhase.WAITING,
    StepPhase.DONE,
]


@dataclass(frozen=True)
class PairProgress:
    pair_plan: PairPlan
    steps: list[Step]
    pair: PairState
    # The volume that clients mount.
    volume_name: VolumeName
    # None, with the reason in `mount_note`, while clients must not mount it.
    mountable_volume: Volume | None
    mount_note: str

    @property
    def current_step(self) -> Step:
        """The first step that is not done, or else the last."""
        return next((step for step in self.steps if step.phase != StepPhase.DONE), self.steps[-1])

    @property
    def phase(self) -> StepPhase:
        """The phase of the current step, or `AWAITING_INPUT` if that is overdue."""
        return StepPhase.AWAITING_INPUT if self.current_step.is_overdue else StepPhase(self.current_step.phase)


@dataclass(frozen=True)
class TrialSyncResult:
    """The result of a switchover's first sync."""

    max_duration: timedelta | None
    # The latest next transfer among the pairs that must wait for their schedule.
    next_transfer_at: datetime | None


def get_pair_phases(job: Job) -> dict[str, StepPhase]:
    """Return a summary phase for each pair, ordered so that those which need an operator come first."""
    phases: dict[str, StepPhase] = {}
    for key, phase, prompt in get_steps(job).with_pair().values_list("job_pair__pair", "phase", "prompt"):
        if is_timeout_prompt(prompt, phase):
            phases[key] = StepPhase.AWAITING_INPUT
        elif phases.get(key, StepPhase.DONE) is StepPhase.DONE:
            phases[key] = StepPhase(phase) if phase in _PHASES_BY_URGENCY else StepPhase.RUNNING
    return dict(sorted(phases.items(), key=lambda item: _PHASES_BY_URGENCY.index(item[1])))


def list_pair_progress(job: Job, pair_keys: Sequence[str]) -> list[PairProgress]:
    plan = job.request.plan
    pairs = get_current_pairs(pair_keys, timezone.now())
    mount_notes = get_mount_notes(job, pairs)
    volume_names = {key: plan.get_mounted_volume(plan.pairs_by_key[key]) for key in pair_keys}
    volumes = get_volumes_by_name(name for key, name in volume_names.items() if not mount_notes[key])
    steps_by_pair = defaultdict(list)
    for step in get_steps(job).filter(job_pair__pair__in=pair_keys):
        steps_by_pair[step.pair_key].append(step)
    return [
        PairProgress(plan.pairs_by_key[key], steps_by_pair[key], pairs[key], name, volumes.get(name), mount_notes[key])
        for key, name in volume_names.items()
    ]


def get_trial_sync_result(job: Job) -> TrialSyncResult:
    steps = get_steps(job).with_pair().filter(position=0, phase=StepPhase.DONE)
    durations = [done_at - sent_at for sent_at, done_at in steps.values_list("first_sent_at", "changed_at") if sent_at]
    schedules = set(steps.filter(uses_scheduled_transfer=True).values_list("job_pair__pair__schedule", flat=True))
    transfer_times = (get_next_transfer_time(schedule, timezone.now() + MAX_CLOCK_SKEW) for schedule in schedules)
    return TrialSyncResult(max(durations, default=None), max(filter(None, transfer_times), default=None))
