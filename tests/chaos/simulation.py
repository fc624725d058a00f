"""One history: a few requests, workers that run one action at a time, and incidents between any two actions."""

import traceback
from contextlib import nullcontext
from datetime import timedelta
from functools import partial
from itertools import cycle
from random import Random
from unittest import mock

from django.utils import timezone

from replication.audit.models import AuditEntry
from replication.common.errors import DomainError
from replication.integrations.netapp.calls import ApiMethod
from replication.jobs.models import Step
from replication.jobs.services.worker import (
    acquire_lease,
    commit_decisions,
    fetch_step_observations,
    record_responses,
    send_request,
)
from replication.monitoring.services.assessments import run_assessment
from replication.plans.domain.actions import DRILL, SWITCHOVER
from replication.plans.models import FailoverRequest
from replication.polling.services import scheduler
from replication.polling.services.recorder import PollRecorder
from replication.polling.services.scheduler import run_poll
from tests.chaos.actors import SimulatedUsers
from tests.chaos.environment import Crash, capture_logged_exceptions, channel, crash_after_writes, suspend_crash
from tests.chaos.fault_injector import FaultInjector
from tests.chaos.incidents import Incidents

# Far more batches than any job needs once the faults have stopped.
_MAX_FINAL_BATCHES = 250
# By the number of consecutive batches that changed no phase: the longest delay before the next batch, in seconds.
_IDLE_DELAYS = [0, 100, 400, 600, 600, 800, 4000, 20_000]


class Simulation:
    def __init__(self, seed, theme, clock):
        self.random = Random(seed)
        self.faults = channel.fault_injector = FaultInjector(self.random, clock, theme)
        self.oracle = self.faults.oracle
        self.users = SimulatedUsers(self.faults, theme, self.delay_user)
        self.incidents = Incidents(self, theme)
        self.worker_fault_rate = 0.08 if theme == "workers" else 0.015
        # Seconds between two jobs, in parts with a poll between. The longest lets Cloud Monitoring report a sample.
        self.job_intervals = [[400, 450]] if theme == "monitoring" else [[5], [100], [400], [400, 450]]
        # Assessing the fleet is half the cost of a poll and decides no call, so most polls skip it.
        self.assessments = cycle([*[lambda: None] * 4, run_assessment])
        # The batch of each frozen worker, and when it resumes.
        self.frozen_batches = {}
        self.polled_at = self.oracle.now

    def run(self):
        record_exception = partial(self.oracle.record_violation, "exception")
        try:
            with capture_logged_exceptions(record_exception):
                self._run_requests()
                self._stop_faults()
                self.oracle.check_final_state()
                if self.random.random() < 0.4:
                    self._check_promote_during_outage()
        except Exception:
            record_exception(traceback.format_exc())
        if self.oracle.violations:
            entries = AuditEntry.objects.order_by("seq")
            self.oracle.trace += [
                f"audit {entry.at:%d %X} {entry.event} {entry.request_id}: {entry.summary}" for entry in entries
            ]

    def _run_requests(self):
        self.poll()
        job_count = overwrite_count = 0
        for _ in range(7):
            self.incidents.refresh_snapshot()
            if plan := self.run_request():
                job_count += 1
                overwrite_count += plan.action.is_destructive
            # Sometimes the next request does not wait for the job.
            self.run_workers(30 if overwrite_count or not plan else self.random.choice([2, 30, 30]))
            if plan and plan.action in (SWITCHOVER, DRILL):  # several calls for each pair
                self.run_workers(40)
            if job_count >= 4 or (overwrite_count and self.random.random() < 0.65):
                break
            if self.random.random() < 0.7:
                self.faults.end_outages()
            for seconds in self.random.choice(self.job_intervals if plan else [[400]]):
                self.run_for_duration(seconds)

    def _stop_faults(self):
        self.oracle.log_event("the faults stop")
        self.incidents.rate = self.worker_fault_rate = self.faults.mutation_fault_rate = self.faults.read_fault_rate = 0
        self.faults.end_outages()
        self.run_workers(_MAX_FINAL_BATCHES, with_users=False)
        self.faults.advance_clock(20 * 60)  # every call in flight arrives
        if self.incidents.restore_count:  # the audit log appears truncated until a process has detected the restore
            self.poll()

    def _check_promote_during_outage(self):
        """Rule 8: whatever the history has left behind, a running mirror can be promoted without its source."""
        cloud = self.faults.cloud
        key, state = self.random.choice(list(self.oracle.pairs.items()))
        mirror = cloud.mirror(state.active_volume)
        if mirror.state == "STOPPED":
            return
        cloud.behaviour.stop_works_without_source = True
        self.poll()
        self.faults.start_outage(state.active_volume.location)
        self.faults.advance_clock(61)  # the quota is replenished
        try:
            self.users.start_promote(key)
        except DomainError as error:
            self.oracle.record_violation("promote-failed", f"the promote was refused: {error}")
            return
        self.run_workers(20, with_users=False, follow_prompts=True)
        self.faults.advance_clock(cloud.behaviour.operation_seconds)
        self.oracle.counts["final_promotes"] += 1
        if cloud.mirror(mirror.source).state != "STOPPED":
            self.oracle.record_violation("promote-failed", "the mirror is still running")

    def run_action(self, function, *arguments):
        """Return the result of `function`, or None if it was refused or its process was killed."""
        self.faults.advance_clock(self.random.uniform(0.01, 0.5))
        crashes = self.random.random() < self.worker_fault_rate
        try:
            with crash_after_writes(int(self.random.expovariate(0.3))) if crashes else nullcontext():
                return function(*arguments)
        except DomainError as error:
            self.oracle.log_event(f"refused: {error}")
        except Crash:
            self.oracle.record_fault(f"a crash in {function.__name__}")
        return None

    def run_request(self, action=None):
        """Take a request through its stages, and return its plan if its job has started."""
        users = self.users
        restore_count = self.incidents.restore_count
        approver_count = self.oracle.safeguards.get_required_approver_count(self.oracle.pairs)
        stages = [users.create_draft, users.submit_request, *[users.review_request] * approver_count]
        result = action
        for stage in [*stages, users.commit_request]:
            if stage == users.commit_request and not self.delay_user(self.random.choice([5, 60, 400, 3500, 4000])):
                return None
            if not (result := self.run_action(stage, result)):
                return None
            plan = result.plan
            status = "draft" if stage == users.create_draft else result.status
            if status not in ("draft", "pending", "approved"):
                return None
            self.incidents.maybe_inject(3 if status == "approved" else 0.7)
            if plan.action.is_destructive and status != "draft":
                self.incidents.maybe_add_risk(plan)
            if restore_count != self.incidents.restore_count:
                return plan if status == "approved" else None
            if status == "approved":
                return plan
        return None

    def delay_user(self, seconds):
        """Pass `seconds`, with a possible incident. Return False if the database was restored meanwhile."""
        restore_count = self.incidents.restore_count
        with suspend_crash():
            self.run_for_duration(seconds)
            self.incidents.maybe_interrupt_user()
        return restore_count == self.incidents.restore_count

    def iterate_batch(self, job_id, partition_key):
        """Run `run_due_steps` once, and yield wherever another process can overtake the worker."""
        oracle = self.oracle
        if not (lease := acquire_lease(job_id, partition_key)):
            return
        yield "claim"
        read_at = oracle.now
        with oracle.monitoring.capture_samples() as samples:
            observations = fetch_step_observations(job_id, lease)
        yield "read"
        keys_by_step_id = dict(Step.objects.filter(lease=lease).values_list("id", "job_pair__pair"))
        sendings = commit_decisions(job_id, lease, observations)
        plan = FailoverRequest.objects.get(id=job_id).plan
        oracle.check_decisions(plan, keys_by_step_id, read_at)
        calls = []
        for sending in sendings:
            entry, overwrites = (
                plan.pairs_by_key[keys_by_step_id[sending.step_id]],
                ApiMethod(sending.step.type_name).is_overwrite,
            )
            calls.append(
                oracle.check_commit(job_id, plan, entry, overwrites=overwrites, read_at=read_at, samples=samples)
            )
            if plan.action is SWITCHOVER and overwrites:  # the plan's `switch` risk
                oracle.move_clients(oracle.pairs[entry.key], entry.kept_volume)
        for sending, call in zip(sendings, calls, strict=True):
            yield "commit"
            oracle.current_call = call
            reply = send_request(sending)
            oracle.current_call = None
            yield "call"
            record_responses(job_id, [(sending, reply)])

    def run_batch(self, batch):
        """Run the generator `batch` until it ends, or its worker freezes or dies."""
        self.frozen_batches[batch] = self.oracle.now
        while batch in self.frozen_batches and (action := self.run_action(next, batch, None)):
            weight = 3 if action in ("commit", "call") else 1
            if self.random.random() < weight * self.worker_fault_rate:
                seconds = self.random.choice([None, 5, 14, 25, 40, 500, 1500])
                self.oracle.record_fault(
                    f"after its {action}, a worker {f'freezes {seconds} s' if seconds else 'dies'}"
                )
                if seconds is None:
                    break
                self.frozen_batches[batch] = self.oracle.now + timedelta(seconds=seconds)
                return
            self.incidents.maybe_inject(weight / 3)
        self.frozen_batches.pop(batch, None)

    def run_workers(self, max_batches, with_users=True, follow_prompts=False):
        """Run batches until no step is due. A step that keeps waiting gets its batches less and less often.

        Without users, a step with an open prompt is left alone unless `follow_prompts` is set.
        """
        previous_phases = None
        idle_count = 0
        for _ in range(max_batches):
            steps = Step.objects.exclude(due_at=None).values_list("due_at", "job", "partition_key", "phase", "prompt")
            rows = list(steps)
            if not rows or any(prompt for *_, prompt in rows):
                if with_users and self.run_action(self.users.respond_to_prompts) and not rows:
                    continue
                rows = list(steps.all())
                is_idle = not rows or (not (with_users or follow_prompts) and all(prompt for *_, prompt in rows))
                if is_idle and not self.frozen_batches:
                    return
            phases = [(job_id, phase) for _, job_id, _, phase, _ in rows]
            idle_count = idle_count + 1 if phases == previous_phases else 0
            previous_phases = phases
            due_at, job_id, partition_key = min((row[:3] for row in rows), default=(None, None, None))
            frozen_batch = min(self.frozen_batches, key=self.frozen_batches.get, default=None)
            if frozen_batch:
                frozen_for = self.frozen_batches[frozen_batch] - self.oracle.now
                if due_at is None or frozen_for <= due_at - timezone.now():
                    self.run_for_duration(frozen_for.total_seconds())
                    self.run_batch(frozen_batch)
                    continue
            delay = self.random.uniform(0.5, 1) * _IDLE_DELAYS[min(idle_count, len(_IDLE_DELAYS) - 1)]
            self.run_for_duration(max((due_at - timezone.now()).total_seconds(), delay))
            self.run_batch(self.iterate_batch(job_id, partition_key))
            if idle_count > 1 and self.incidents.rate and self.random.random() < 0.5:
                self.faults.end_outages()

    def get_scheduled_partitions(self):
        return sorted(set(Step.objects.exclude(due_at=None).values_list("job", "partition_key")))

    def poll(self):
        """Run one poll. Workers may overtake it between its reads and their commit."""
        is_overtaken = False

        def add_after_delay(recorder, batch):
            nonlocal is_overtaken
            if batch.observations and self.random.random() < self.incidents.rate:
                is_overtaken = True
                self.oracle.record_fault("a poll is slow to commit its reads")
                self.faults.advance_clock(self.random.choice([1, 20]))
                for job_id, partition_key in self.get_scheduled_partitions() * 3:
                    for _ in self.iterate_batch(job_id, partition_key):
                        self.faults.advance_clock(0.5)
            add(recorder, batch)

        add = PollRecorder.record_batch
        self.polled_at = self.oracle.now
        with (
            mock.patch.object(PollRecorder, "record_batch", add_after_delay),
            mock.patch.object(scheduler, "run_assessment", next(self.assessments)),
            self.oracle.monitoring.capture_samples() as samples,
        ):
            is_complete = self.run_action(run_poll) is not None
        if is_complete and not is_overtaken:
            self.oracle.monitoring.record_poll(samples)
        return is_complete

    def run_for_duration(self, seconds):
        """Polls are slow to simulate, so most are skipped, but not so many that an active volume becomes unknown."""
        self.faults.advance_clock(max(seconds, 0))
        if self.oracle.now - self.polled_at > timedelta(minutes=self.random.choice([1, 7, 7])):
            self.poll()
