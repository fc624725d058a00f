"""The results and measurements of drills."""

from django.db import models

from replication.inventory.models.pairs import Pair
from replication.jobs.models import Job
from replication.plans.domain.plan import Plan
from replication.plans.models import decode_draft_plan


class Drill(models.Model):
    """One pair's part in a drill, from when its destination became writable."""

    job = models.ForeignKey(Job, models.PROTECT, related_name="drills")
    pair = models.ForeignKey(Pair, models.PROTECT, related_name="drills")
    stop_sent_at = models.DateTimeField()
    # A `DrillResult`, or an empty string until a tester records one.
    result = models.TextField(default="")
    tester = models.TextField(default="")
    notes = models.TextField(default="")
    result_recorded_at = models.DateTimeField(null=True)
    # When the pair left the drill, resumed or not.
    ended_at = models.DateTimeField(null=True, db_index=True)
    reminded_at = models.DateTimeField(null=True)

    # The age of the recovery point at the stop: the data that a real failover would have lost.
    achieved_rpo = models.DurationField(null=True)
    time_to_writable = models.DurationField()
    test_duration = models.DurationField(null=True)
    # From the stop until the resume completed, which excludes the first transfer after it.
    unprotected_duration = models.DurationField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "pair"], name="one_drill_per_job_and_pair")]


class DrillResumePlan(models.Model):
    """The result of the latest checks of a drill's open pairs, until a tester confirms it."""

    job = models.OneToOneField(Job, models.PROTECT, primary_key=True, related_name="resume_plan")
    plan_text = models.TextField()

    @property
    def plan(self) -> Plan:
        return decode_draft_plan(self.plan_text)[0]

    @property
    def digest(self) -> str:
        return decode_draft_plan(self.plan_text)[1]
