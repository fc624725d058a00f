"""Runs the application in the test's process, against the emulator over gRPC. Workers run only when a test says so."""

import os
from datetime import timedelta
from unittest import mock

from django.test import Client
from django.utils import timezone

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.audit.models import AuditEntry
from replication.audit.transaction import record_activity
from replication.authentication.users.services import add_user
from replication.common.runtime.models import Continuity
from replication.common.runtime.process_lock import register_process
from replication.emulator.cloud import Cloud
from replication.failover.services.approvals import approve_request
from replication.failover.services.drafts import (
    accept_checks,
    accept_review,
    choose_draft_action,
    create_draft,
    submit_draft,
)
from replication.failover.services.policies import set_policy
from replication.groups.models import Group
from replication.groups.services.groups import save_group
from replication.integrations.netapp.names import VolumeName, compute_pair_key
from replication.inventory.models.pairs import Pair
from replication.jobs.models import Step
from replication.jobs.selectors.jobs import count_steps, get_next_stage
from replication.jobs.selectors.progress import list_pair_progress
from replication.jobs.services.controls import respond_to_prompt, start_next_stage
from replication.jobs.services.worker import (
    acquire_lease,
    commit_decisions,
    fetch_step_observations,
    record_responses,
    run_due_steps,
    send_request,
)
from replication.notifications.models import Notification
from replication.plans.domain.actions import ACTIONS
from replication.plans.domain.confirmation import get_confirmation_text
from replication.plans.domain.plan import PlanOptions
from replication.plans.domain.policy import ApprovalRequirement
from replication.polling.services import scheduler
from replication.polling.services.scheduler import run_poll
from tests.support.live_server import DATABASE_LOCK

SOURCE = VolumeName("projects/shop/locations/us-east4/volumes/orders")
DESTINATION = VolumeName("projects/shop/locations/us-central1/volumes/orders")
PAIR_KEY = compute_pair_key(SOURCE, DESTINATION)

# RPC method names.
STOP = "StopReplication"
RESUME = "ResumeReplication"
REVERSE = "ReverseReplicationDirection"
SYNC = "SyncReplication"
BACKUP = "CreateBackup"

# Check ids.
DECLARE_ACTIVE_VOLUME = "declare-live-side"
DISCARD_PROMOTED_DATA = "give-up-promoted-data"


def build_single_pair_cloud():
    cloud = Cloud()
    cloud.add_pair(SOURCE, DESTINATION, schedule="DAILY")
    return cloud


def seed_database():
    """Create one user per role, and run the first poll."""
    for role in Role:
        add_user(role, [role], "secret", actor="test")
    run_poll()


def get_accepted_calls(cloud, method):
    return [call for call in cloud.calls if call.method == method and call.accepted]


def mark_running_until_now():
    """Record that processes were running until now, so that the time since the last activity is no interruption."""
    now = timezone.now()
    Continuity.objects.filter(active_at__lt=now).update(active_at=now)


class AppHarness:
    def __init__(self, cloud, clock):
        self.cloud = cloud
        self.clock = clock
        self.users = User.objects.in_bulk(field_name="username")
        self.operator = self.users["operator"]
        self.approver = self.users["approver"]
        self.admin = self.users["admin"]

    def get_pair_row(self, key=PAIR_KEY):
        return Pair.objects.with_effective_health(timezone.now()).get(key=key)

    @property
    def pair_state(self):
        return self.get_pair_row().state

    def create_client(self, role, **options):
        client = Client(**options)
        client.force_login(self.users[role])
        return client

    def poll(self):
        with DATABASE_LOCK:
            return run_poll()

    def simulate_downtime(self, **duration):
        """Advance the clock with no process running. Over a minute is an interruption; see also `restart_processes`."""
        self.clock.shift(timedelta(**duration))

    def advance_clock(self, **duration):
        """Advance the clock with the processes running, but run no step and no poll."""
        record_activity()
        self.clock.shift(timedelta(**duration))
        mark_running_until_now()

    def shift_host_clock(self, change):
        """Change the host's clock by the timedelta `change`. Google's clock is unaffected."""
        self.clock.shift(change)
        # `set_clock_offset` would take a jump forwards as elapsed time, and then rewind every stored timestamp.
        self.cloud._clock_offset -= change

    def restart_processes(self):
        """Stop every process and start again, with no time in between."""
        os.close(register_process())
        record_activity()

    def run_for_duration(self, minutes):
        """Run the workers for `minutes`. Poll every second minute, and at the end with a readiness assessment."""
        with mock.patch.object(scheduler, "run_assessment"):
            for minute in range(minutes - 1):
                self.run_workers(seconds=60, min_poll_interval_seconds=15 if minute < 2 else 30)
                if minute % 2 == 0:
                    self.poll()
        self.run_workers(seconds=60, min_poll_interval_seconds=15)
        self.poll()

    def run_workers(self, seconds=10, min_poll_interval_seconds=0):
        """Run each step when it is due, for `seconds`.

        A step that has been unchanged for `min_poll_interval_seconds` is read at most once per that interval.
        """
        end_time = timezone.now() + timedelta(seconds=seconds)
        min_poll_interval = timedelta(seconds=min_poll_interval_seconds)
        with DATABASE_LOCK:
            record_activity()
            while step := Step.objects.filter(due_at__lte=end_time).order_by("due_at").first():
                now = timezone.now()
                if now < step.due_at:
                    run_at = step.due_at
                    if now - step.changed_at > min_poll_interval and not step.state.failed_read_count:
                        run_at = max(run_at, now + min_poll_interval)
                    self.clock.shift(min(run_at, end_time) - now)
                    mark_running_until_now()
                run_due_steps(step.job_id, step.partition_key)
            self.clock.shift(max(end_time - timezone.now(), timedelta(0)))
            mark_running_until_now()

    def create_checked_draft(self, action, kept_volume, user=None, group=None):
        """`kept_volume` is a volume of the default pair, or a dictionary of volumes by pair key."""
        user = user or self.operator
        kept_volumes = kept_volume if isinstance(kept_volume, dict) else {PAIR_KEY: kept_volume}
        draft = create_draft(user=user, pair_keys=list(kept_volumes), group=group)
        choose_draft_action(draft, user=user, goal=ACTIONS[action].goal, kept_volumes=kept_volumes)
        assert draft.action_name == action
        return draft

    def get_blocking_check_ids(self, action, kept_volume):
        plan = self.create_checked_draft(action, kept_volume).plan
        return {finding.check_id for finding in plan.get_blocking_findings(PAIR_KEY)}

    def create_reviewed_draft(self, action, kept_volume, *overrides, user=None, group=None, **plan_options):
        user = user or self.operator
        draft = self.create_checked_draft(action, kept_volume, user, group)
        accept_checks(draft, user=user, digest=draft.digest, options=PlanOptions(overrides, **plan_options))
        accept_review(draft, user=user, digest=draft.digest)
        return draft

    def submit_draft(self, draft, confirmation_text=None, ticket="", **timing):
        confirmation_text = confirmation_text or get_confirmation_text(draft.plan)
        return submit_draft(
            draft,
            user=draft.owner,
            digest=draft.digest,
            reason="Outage",
            ticket=ticket,
            confirmation_text=confirmation_text,
            **timing,
        )

    def submit_request(self, *arguments, **options):
        return self.submit_draft(self.create_reviewed_draft(*arguments, **options))

    def approve_request(self, request, user=None):
        return approve_request(request, user=user or self.approver, digest=request.digest, comment="")

    def start_job(self, *arguments, **options):
        request = self.submit_request(*arguments, **options)
        return self.approve_request(request) if request.status == "pending" else request.job

    def run_job(self, *arguments, **options):
        job = self.start_job(*arguments, **options)
        self.run_workers()
        job.refresh_from_db()
        return job

    def promote_and_write(self):
        assert self.run_job("promote", DESTINATION).status == "done"
        self.cloud.write(DESTINATION, "on B")

    def pause_and_write(self):
        assert self.run_job("pause", SOURCE).status == "done"
        self.cloud.write(SOURCE, "on A")

    def commit_sending(self, job):
        """Run a worker up to the commit that precedes the call, and return the call that it would send."""
        (sending,) = commit_decisions(job.pk, *self.lease_and_read(job))
        return sending

    def lease_and_read(self, job):
        lease = acquire_lease(job.pk, self.get_current_step(job).partition_key)
        return lease, fetch_step_observations(job.pk, lease)

    def send_and_record(self, job, sending):
        record_responses(job.pk, [(sending, send_request(sending))])

    def answer_prompt(self, job, response, user=None, comment="Because"):
        step = self.get_current_step(job)
        respond_to_prompt(
            job,
            user=user or self.operator,
            prompt=step.prompt,
            response=response,
            comment=comment,
            pair_keys=[step.job_pair.pair_id],
        )

    def start_next_stage(self, job, **options):
        job.refresh_from_db()
        next_stage = get_next_stage(job, count_steps(job))
        start_next_stage(
            job, user=self.operator, stage=next_stage.stage, failure_count=next_stage.failure_count, **options
        )

    def get_current_step(self, job, key=PAIR_KEY):
        return list_pair_progress(job, [key])[0].current_step

    def create_user(self, name, *roles):
        self.users[name] = add_user(name, roles, "secret", actor="test")
        return self.users[name]

    def set_policy(self, action, approvers, scope="everything", ticket=False):
        return set_policy(
            user=self.admin, action_names=[action], scope=scope, requirement=ApprovalRequirement(approvers, ticket)
        )

    def get_notifications(self, topic):
        return list(Notification.objects.filter(topic=topic).order_by("id"))

    def create_group(self, *waves):
        group = Group()
        save_group(group, user=self.operator, name="Shop", notes="", waves=waves)
        return group

    def add_pairs(self, *names, **options):
        """Add pairs on the default pair's route and poll. Return the key, source and destination of each."""
        volume_pairs = [(VolumeName(f"{SOURCE}-{name}"), VolumeName(f"{DESTINATION}-{name}")) for name in names]
        for source, destination in volume_pairs:
            self.cloud.add_pair(source, destination, **{"schedule": "DAILY", **options})
        self.poll()
        return [(compute_pair_key(*pair), *pair) for pair in volume_pairs]

    def get_job_status(self, job):
        job.refresh_from_db()
        return job.status

    def get_calls(self, *methods):
        return [call for call in self.cloud.calls if call.method in methods]

    def get_audit_events(self, prefix=""):
        return list(AuditEntry.objects.filter(event__startswith=prefix).order_by("seq").values_list("event", flat=True))
