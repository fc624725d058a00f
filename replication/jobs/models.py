"""Jobs and their steps. These rows are the complete state of a job: a Celery message only names a partition."""

from typing import Self

from django.db import models
from django.urls import reverse

from replication.common.serialization import decode_value
from replication.inventory.models.pairs import Pair
from replication.jobs.domain.milestones import get_milestone_states
from replication.jobs.domain.step import StepPhase, StepState, is_timeout_prompt
from replication.jobs.domain.step_type import STEP_TYPES, AnyStepType
from replication.plans.models import FailoverRequest

OPEN_PHASES = [phase for phase in StepPhase if not phase.is_terminal]


class Job(models.Model):
    """The execution of an approved request."""

    class Status(models.TextChoices):
        RUNNING = "running"
        STUCK = "stuck", "Needs a person"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"

    # A job has its request's number.
    request = models.OneToOneField(FailoverRequest, models.PROTECT, primary_key=True, related_name="job")
    status = models.TextField(choices=Status.choices, default=Status.RUNNING, db_index=True)
    approved_at = models.DateTimeField()
    expires_at = models.DateTimeField()
    # When its first call was sent.
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    # The latest stage that may run, and the number of failures that an operator has continued past.
    stage = models.PositiveSmallIntegerField(default=0)
    accepted_failure_count = models.PositiveIntegerField(default=0)
    attested_at = models.DateTimeField(null=True)
    # Google's clock at the first read after that.
    attested_at_google = models.DateTimeField(null=True)
    is_cancelled = models.BooleanField(default=False)
    # The open prompts that have been notified: those of steps, and a stage that needs an operator to start it.
    notified_prompts = models.JSONField(default=list)

    def get_absolute_url(self) -> str:
        return reverse("job", args=[self.pk])


class JobPair(models.Model):
    """A pair in a job. While `is_active`, it locks the pair against other jobs."""

    job = models.ForeignKey(Job, models.PROTECT, related_name="job_pairs")
    pair = models.ForeignKey(Pair, models.PROTECT, related_name="job_pairs")
    is_active = models.BooleanField(default=True)

    class Meta:
        constraints = [
            # Rule 10.
            models.UniqueConstraint(fields=["pair"], condition=models.Q(is_active=True), name="one_job_per_pair")
        ]


class StepQuerySet(models.QuerySet["Step"]):
    def open(self) -> Self:
        return self.filter(phase__in=OPEN_PHASES)

    def current(self) -> Self:
        """Filter to the first open step of each pair, and the open steps that have no pair."""
        earlier_steps = Step.objects.open().filter(
            job_pair=models.OuterRef("job_pair"), position__lt=models.OuterRef("position")
        )
        return self.open().filter(~models.Exists(earlier_steps))

    def with_pair(self) -> Self:
        return self.filter(job_pair__isnull=False)

    def without_pair(self) -> Self:
        return self.filter(job_pair=None)


class Step(models.Model):
    """A stored `StepState`, with its position in the plan and its scheduling. `StepState` documents its columns."""

    job = models.ForeignKey(Job, models.PROTECT, related_name="steps")
    job_pair = models.ForeignKey(JobPair, models.PROTECT, related_name="steps", null=True)
    # The index among the steps of its pair, or among the job's steps that have no pair.
    position = models.PositiveSmallIntegerField()
    stage = models.PositiveSmallIntegerField()
    # The project and location of the pair's destination, or else `type_name`. A worker leases one partition's steps at
    # a time, so an unreachable location delays no other.
    partition_key = models.TextField()
    # Null when there is nothing for a worker to do. During a lease, this is when the lease expires.
    due_at = models.DateTimeField(null=True, db_index=True)
    lease = models.UUIDField(null=True)
    changed_at = models.DateTimeField()

    type_name = models.TextField()
    phase = models.TextField()
    status_message = models.TextField()
    retry_count = models.PositiveSmallIntegerField()
    failed_read_count = models.PositiveSmallIntegerField()
    first_sent_at = models.DateTimeField(null=True)
    target = models.TextField()
    is_forced = models.BooleanField()
    deadline = models.DateTimeField(null=True)
    operation_name = models.TextField()
    responded_at = models.DateTimeField(null=True)
    error = models.TextField()
    is_refused = models.BooleanField()
    is_operation_adopted = models.BooleanField()
    was_stopped = models.BooleanField()
    may_have_applied = models.BooleanField()
    has_lost_response = models.BooleanField()
    previous_recovery_point = models.DateTimeField(null=True)
    uses_scheduled_transfer = models.BooleanField()
    prompt = models.TextField(null=True)
    prompt_details = models.JSONField()
    confirmed_until = models.DateTimeField(null=True)
    checked_at = models.DateTimeField(null=True)
    confirmed_risks = models.JSONField(default=list)
    timer_started_at = models.DateTimeField(null=True)
    outputs = models.JSONField(default=dict)

    objects = StepQuerySet.as_manager()

    class Meta:
        ordering = ["job_pair_id", "position"]

    @property
    def is_overdue(self) -> bool:
        return is_timeout_prompt(self.prompt, self.phase)

    @property
    def pair_key(self) -> str | None:
        return self.job_pair.pair_id if self.job_pair else None

    @property
    def step_type(self) -> AnyStepType:
        return STEP_TYPES[self.type_name]

    @property
    def label(self) -> str:
        return self.step_type.get_label(self.position)

    @property
    def milestone_states(self) -> list[tuple[str, str]]:
        return get_milestone_states(self.step_type, self.state)

    @property
    def state(self) -> StepState:
        return decode_value(StepState, self)
