"""Judges a history by the emulator's state and the data of the approved plans.

It never runs the product's checks, reads its messages, or asks it which volume is active. Every time is on the
emulator's clock, which never jumps.
"""

from collections import Counter, defaultdict
from datetime import timedelta

from django.utils import timezone

from replication.audit.models import AuditEntry
from replication.audit.services.verification import verify_audit_log
from replication.integrations.netapp.names import VolumeName, compute_pair_key
from replication.inventory.models.pairs import Pair
from replication.jobs.models import OPEN_PHASES, Job, JobPair, Step
from replication.jobs.selectors.jobs import count_steps, get_next_stage, get_steps
from tests.chaos.approval_model import CHECKS_TTL, NEVER, ApprovalModel, PairApproval, StartTrigger
from tests.chaos.data_loss import TEST_WRITES, ExpectedPairState, InFlightCall, Violation, find_unapproved_losses
from tests.chaos.monitoring_log import MonitoringLog
from tests.chaos.step_timers import StepTimers
from tests.support.harness import BACKUP, RESUME, REVERSE, STOP, SYNC

CALL_NAMES = {STOP: "stop", RESUME: "resume", REVERSE: "reverseDirection", SYNC: "sync", BACKUP: "createBackup"}
# A call that is sent later than this after its last read is responsible for what that read missed.
MAX_READ_AGE = timedelta(seconds=45)
TEST_DATA = "a test write"


class Oracle:
    def __init__(self, cloud, volume_pairs, safeguards):
        self.cloud = cloud
        self.cloud_state = cloud._state
        self.safeguards = safeguards
        self.pairs = {
            compute_pair_key(*volumes): ExpectedPairState(
                volumes, volumes[0], stopped_at=cloud.mirror(volumes[0]).started_at
            )
            for volumes in volume_pairs
        }
        self.monitoring = MonitoringLog([volume for volumes in volume_pairs for volume in volumes])
        self.timers = StepTimers()
        self.counts = Counter()
        self.trace = []
        self.violations = []
        # The call that a worker is making now.
        self.current_call = None
        self.interrupted_at = NEVER
        # The intervals that in-place restores have removed from the database, and that no admin has declared.
        self._lost_intervals = []
        self._restored_at = NEVER
        self._approvals = {}
        self._sent_calls = []
        # By pair key, then by (source, is stopped): when the mirror last left that state.
        self._state_end_times = defaultdict(dict)
        self._run_operation = self.cloud_state.start_operation
        self.cloud_state.start_operation = self._run_observed_operation
        self.cloud_state.log_call = self._check_call

    @property
    def now(self):
        return self.cloud.now()

    def log_event(self, message):
        self.trace.append(f"{self.now:%d %X} {message}")

    def record_fault(self, message):
        self.counts["faults"] += 1
        self.log_event(f"fault: {message}")

    def record_violation(self, code, message):
        self.violations.append(Violation(code, message))
        self.log_event(f"VIOLATION {code}: {message}")

    # What users do.

    def move_clients(self, state, volume, *, during_outage=False):
        """Make `volume` the active one and return True, unless it is read-only."""
        mirror = self.cloud.mirror(volume)
        if mirror.state != "STOPPED" and volume != mirror.source:
            return False
        state.set_active_volume(volume, self.now, during_outage=during_outage)
        self.log_event(f"clients use {volume.short_name}")
        return True

    def record_plan(self, plan):
        """Record a plan whose checks have just been run."""
        pairs = {entry.key: PairApproval(entry.accepted_risks, self.now) for entry in plan.pairs}
        self._approvals[plan.pairs[0].checked_at] = ApprovalModel(pairs)

    def get_approval(self, plan):
        return self._approvals[plan.pairs[0].checked_at]

    def record_job_start(self, plan, trigger):
        approval = self.get_approval(plan)
        risks = [[f"{risk.check_id}:{risk.status}" for risk in entry.accepted_risks] for entry in plan.pairs]
        self.log_event(f"a job starts: {plan.title}, with risks {risks}")
        required_count = self.safeguards.get_required_approver_count(plan.pairs_by_key)
        if plan.action.is_emergency and trigger is StartTrigger.BREAK_GLASS:
            required_count = 0
        elif condition := approval.find_unmet_condition(trigger, required_count, self.now, timezone.now()):
            self.record_violation("unapproved-start", f"the job started without {condition}")
        approval.record_start(required_count, self.now)
        for entry in plan.pairs if plan.action.is_emergency else ():
            self.pairs[entry.key].promote_started_at = self.now
            self._check_test_writes(entry, approval.pairs[entry.key])
        self.check_pair_holds()

    def record_restore(self, snapshot_time, *, is_known):
        """`is_known` is whether the product can detect the restore, or an admin has declared it."""
        self.interrupted_at = self._restored_at = self.now
        self.timers.reset_timers()
        self.monitoring.polled_write_samples.clear()
        if not is_known:
            self._lost_intervals.append((snapshot_time, self.now))

    # What workers do.

    def check_decisions(self, plan, step_ids, read_at):
        """Check the steps on which a worker has just decided."""
        approval = self.get_approval(plan)
        for step in Step.objects.filter(id__in=step_ids).select_related("job_pair").order_by("id"):
            entry = plan.pairs_by_key[step.job_pair.pair_id]
            approval.pairs[entry.key].last_read_at = read_at
            stopped_at = max(
                self._get_last_time_in_state(entry, volume, is_stopped=True)
                for volume in (entry.kept_volume, entry.peer_volume)
            )
            if violation := self.timers.check_step(step, stopped_at, self.now):
                self.record_violation(*violation)
            if step.phase != "done" or not step.step_type.changes_mirror:
                continue
            running_at = self._get_last_time_in_state(entry, entry.kept_volume, is_stopped=False)
            if (stopped_at if step.type_name == "stop" else running_at) < approval.started_at:
                self.record_violation(
                    "false-success", f"job {step.job_id}'s {step.type_name} is done, and had no effect"
                )
            state = self.pairs[entry.key]
            if plan.action.is_emergency and self.move_clients(state, entry.kept_volume):
                state.promoted_volume = entry.kept_volume

    def check_commit(self, job_id, plan, entry, *, overwrites, read_at, samples):
        """Check a call that a worker has just committed, and return it as an `InFlightCall`."""
        approval = self.get_approval(plan)
        if approval.started_at is None:
            self.record_violation("unapproved-start", f"no user started job {job_id}")
        elif overwrites:
            self._check_overwrite_approval(job_id, plan, entry.key, approval)
        polled_samples = frozenset(self.monitoring.polled_write_samples[entry.peer_volume])
        pair_approval = approval.pairs[entry.key]
        return InFlightCall(
            job_id, plan, entry, pair_approval, read_at, samples[entry.peer_volume], polled_samples, self.now
        )

    def check_pair_holds(self):
        open_pairs = set(Step.objects.filter(phase__in=OPEN_PHASES).values_list("job_pair__pair", "job"))
        keys = [key for key, _ in open_pairs]
        if len(keys) > len(set(keys)):
            self.record_violation("concurrent-jobs", "two jobs have open steps for one pair")
        if set(JobPair.objects.filter(is_active=True).values_list("pair", "job")) != open_pairs:
            self.record_violation("wrong-holds", "the held pairs are not those with open steps")
        if any(sent and key not in keys for key, sent in Pair.objects.values_list("key", "in_flight_call")):
            self.record_violation("wrong-holds", "a pair has an in-flight call of a job that has ended")

    def check_final_state(self):
        self.check_pair_holds()
        for job in Job.objects.filter(ended_at=None):
            next_stage = get_next_stage(job, count_steps(job))
            can_continue = next_stage and next_stage.requires_operator and not job.is_cancelled
            if job.status != Job.Status.STUCK or not (can_continue or job.steps.exclude(prompt=None).exists()):
                steps = list(get_steps(job).current().values_list("phase", "status_message"))
                self.record_violation("job-hangs", f"job {job.pk} neither ends nor prompts an operator: {steps}")
        overwrites = Counter(
            call.entry for logged, call in self._sent_calls if logged.accepted and logged.method in (RESUME, REVERSE)
        )
        self.counts["overwrites"] = overwrites.total()
        for entry in (entry for entry, count in overwrites.items() if count > 1):
            self.record_violation(
                "duplicate-overwrite", f"the overwrite of {entry.peer_volume.short_name} was accepted twice"
            )
        if error := verify_audit_log().error:
            self.record_violation("audit-log-broken", str(error))

    def _check_test_writes(self, entry, approval):
        """A promote must disclose test writes that the source lacks, since it adds them to the production data."""
        writes = set(self.cloud_state.get_volume(entry.kept_volume).writes) - set(
            self.cloud_state.get_volume(entry.peer_volume).writes
        )
        has_test_data = any(write.data == TEST_DATA and write.written_at < approval.checked_at for write in writes)
        if has_test_data and not approval.get_risks(TEST_WRITES) and not self._lost_intervals:
            self.record_violation(
                "undisclosed-test-writes", f"the promote of {entry.kept_volume.short_name} lacks that risk"
            )

    def _check_overwrite_approval(self, job_id, plan, key, approval):
        pair = approval.pairs[key]
        is_drill = plan.action_name == "drill"
        self.counts["drills"] += is_drill
        if self.safeguards.is_pair_locked(key):
            self.record_violation("lock-ignored", f"job {job_id} overwrites a pair in a locked group")
        if pair.cancelled_at > pair.confirmed_at:
            self.record_violation("cancelled-overwrite", f"job {job_id} was cancelled, and not confirmed since")
        elif self.interrupted_at > max(pair.checked_at, pair.confirmed_at):
            self.record_violation("unconfirmed-overwrite", f"job {job_id} was not confirmed after an interruption")
        elif (is_drill or approval.is_expired(self.now, timezone.now())) and self.now - pair.confirmed_at > CHECKS_TTL:
            self.record_violation("unconfirmed-overwrite", f"job {job_id} has no valid approval or confirmation")

    def _get_last_time_in_state(self, entry, source, *, is_stopped):
        mirror = self.cloud.mirror(source)
        if (mirror.source, mirror.state == "STOPPED") == (source, is_stopped):
            return self.now
        return self._state_end_times[entry.key].get((source, is_stopped), NEVER)

    # What the emulator receives and applies.

    def _check_call(self, logged):
        """Every mutation is in its plan, and has its own audit entry that was committed before it was sent."""
        if logged.method not in CALL_NAMES:
            return
        self.log_event(f"{logged.method}{' with force' * logged.force} {logged.name.split('/', 3)[3]}")
        if (call := self.current_call) is None:
            self.record_violation("unplanned-call", f"{logged.method} was called outside any job")
            return
        call.sent_at = self.now
        self._sent_calls.append((logged, call))
        name = CALL_NAMES[logged.method]
        entry = call.entry
        if logged.method == BACKUP:
            has_planned_target = entry.vault and logged.name == entry.vault.name
        else:
            has_planned_target = VolumeName.from_resource_name(logged.name) in self.pairs[entry.key].volumes
        if not (has_planned_target and name in entry.calls and (call.plan.should_force_stop or not logged.force)):
            self.record_violation("unplanned-call", f"job {call.job_id} made a {name} call that is not in its plan")
        entries = AuditEntry.objects.filter(request_id=call.job_id, pair_key=entry.key, event="step.sending")
        audited_count = sum(details["call"] == name for details in entries.values_list("details", flat=True))
        sent_count = sum(
            (other_logged.method, other.entry) == (logged.method, entry) and other.committed_at > self._restored_at
            for other_logged, other in self._sent_calls
        )
        if audited_count < sent_count:
            self.record_violation("unaudited-call", f"job {call.job_id} made a {name} call that has no audit entry")

    def _run_observed_operation(self, project_location, verb, target, seconds, outcome):
        """Wrap `outcome`, which applies the operation when it ends."""

        def apply_operation():
            pair = self.cloud_state.get_pair(VolumeName.from_resource_name(target))
            mirror = pair.mirror
            writes_by_volume = {volume: volume.writes for volume in (pair.source, pair.destination)}
            result = outcome()
            erased_writes = set(writes_by_volume[pair.destination]) - set(pair.destination.writes)
            call = next((call for logged, call in self._sent_calls if logged.operation == operation.name), None)
            self._record_transition(call, mirror, pair.mirror, sorted(write.written_at for write in erased_writes))
            return result

        is_replication = "/replications/" in target
        operation = self._run_operation(
            project_location, verb, target, seconds, apply_operation if is_replication else outcome
        )
        return operation

    def _record_transition(self, call, before, after, erased_write_times):
        was_stopped = before.state == "STOPPED"
        is_stopped = after.state == "STOPPED"
        if (before.source, was_stopped) == (after.source, is_stopped):
            return
        source = VolumeName(after.source)
        destination = VolumeName(after.destination)
        key = compute_pair_key(source, destination)
        now = self.cloud_state.now
        state = self.pairs[key]
        self._state_end_times[key][before.source, was_stopped] = now
        actor = f"job {call.job_id}" if call else "someone else"
        self.log_event(f"at {now:%X}, {actor} left {source.short_name} {after.state}: {len(erased_write_times)} erased")
        if call and erased_write_times:
            period = timedelta(seconds=self.cloud.behaviour.monitoring_period)
            for violation in find_unapproved_losses(call, state, destination, erased_write_times, period):
                self._attribute_loss(call, state, destination, violation)
        if not call:
            state.out_of_band_change_at = state.chosen_at = now
        if not is_stopped:
            state.set_active_volume(source, state.chosen_at)
            state.promoted_volume = None
        elif not was_stopped:
            state.stopped_at = now
            if call and call.plan.action.is_emergency:
                state.set_active_volume(call.entry.kept_volume, now)
                state.promoted_volume = call.entry.kept_volume

    def _attribute_loss(self, call, state, volume, violation):
        """Count a loss that docs/safety.md lists under Limits, and record any other as a violation."""
        is_read_fresh = call.sent_at - call.read_at <= MAX_READ_AGE
        is_choice_lost = any(start <= state.chosen_at <= end for start, end in self._lost_intervals)
        if is_read_fresh and state.out_of_band_change_at > call.read_at:
            limit = "out_of_band_races"
        elif is_read_fresh and state.promote_started_at > call.committed_at and state.promoted_volume == volume:
            limit = "promote_races"
        elif is_choice_lost and violation.code in ("active-volume-erased", "moved-after-checks", "moved-during-outage"):
            limit = "undeclared_restore_losses"
        else:
            self.record_violation(violation.code, f"job {call.job_id} erased {volume.short_name}: {violation.message}")
            return
        self.counts[limit] += not call.is_loss_counted
        call.is_loss_counted = True
        self.log_event(f"known limit ({limit}): job {call.job_id} erased {volume.short_name}: {violation.message}")
