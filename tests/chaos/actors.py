"""An operator, two approvers and an admin.

They usually accept a risk only if it matches what they know. Sometimes they refuse every risk, or accept any.
"""

from contextlib import contextmanager
from datetime import timedelta

from django.utils import timezone

from replication.accounts.models import User
from replication.drills.domain import DrillResult, filter_resumable_pairs
from replication.drills.selectors import get_steps_awaiting_tester
from replication.drills.services.completion import StaleResumePlanError, end_drill, run_resume_checks
from replication.failover.services.approvals import approve_request, commit_request
from replication.failover.services.break_glass import use_break_glass
from replication.failover.services.drafts import (
    accept_checks,
    accept_review,
    choose_draft_action,
    create_draft,
    submit_draft,
)
from replication.failover.services.follow_ups import retry_job
from replication.groups.domain.waves import WaveRule
from replication.groups.models import Group
from replication.groups.selectors.label_changes import list_label_changes
from replication.groups.services.groups import save_group
from replication.groups.services.label_confirmation import confirm_label_changes
from replication.groups.services.locks import set_lock
from replication.inventory.selectors.pairs import get_pair_states
from replication.jobs.domain.prompts import PromptResponse, get_prompt_options
from replication.jobs.domain.step import Prompt
from replication.jobs.models import Job
from replication.jobs.selectors.jobs import count_steps, get_jobs, get_next_stage, get_steps
from replication.jobs.services.controls import cancel_job, respond_to_prompt, start_next_stage
from replication.plans.domain.actions import ACTIONS, DRILL, PAUSE, PROMOTE, RESUME, REVERSE_RESUME, SWITCHOVER, SYNC
from replication.plans.domain.confirmation import get_confirmation_text
from replication.plans.domain.plan import MaintenanceWindow, PlanOptions
from replication.plans.models import FailoverRequest, Policy
from tests.chaos.approval_model import CHECKS_TTL, StartTrigger
from tests.chaos.data_loss import OBSERVATION_GAP, TEST_WRITES, WRITES
from tests.chaos.oracle import TEST_DATA
from tests.support.harness import DECLARE_ACTIVE_VOLUME, DISCARD_PROMOTED_DATA

# Accepting one of these states that the overwritten volume is not the active one.
_ACTIVE_VOLUME_RISKS = (DECLARE_ACTIVE_VOLUME, DISCARD_PROMOTED_DATA, OBSERVATION_GAP, WRITES, TEST_WRITES)
_RISK_REJECTION_RATE = 0.05


class SimulatedUsers:
    def __init__(self, fault_injector, theme, delay_user):
        """`delay_user(seconds)` passes time, and returns False if the database was restored meanwhile."""
        self.random = fault_injector.random
        self.oracle = fault_injector.oracle
        self.try_write = fault_injector.try_write
        self.delay_user = delay_user
        self.mistake_rate = 0.7 if theme == "mistakes" else 0.2
        self.careless_rate = 0.7 if theme == "mistakes" else 0.3
        self.hold_rate = 0.8 if theme == "holds" else 0.08
        self.running_mirror_actions = [
            *[PROMOTE] * 5,
            *[PAUSE] * 3,
            *[SWITCHOVER] * (12 if theme == "clocks" else 3),
            *[DRILL] * (60 if theme == "drills" else 2),
            SYNC,
        ]
        users = User.objects.in_bulk(field_name="username")
        self.operator = users["operator"]
        self.admin = users["admin"]
        self.approvers = [users["approver"], users["deputy"]]
        self._create_safeguards(self.oracle.safeguards)

    def _create_safeguards(self, safeguards):
        approver_counts = {Policy.EVERYTHING: safeguards.default_approver_count}
        if safeguards.protected_keys:
            approver_counts["label:env=prod"] = safeguards.default_approver_count + 1
        Policy.objects.bulk_create(
            Policy(action_name=name, scope=scope, approver_count=count, requires_ticket=False)
            for name in ACTIONS
            for scope, count in approver_counts.items()
        )
        if safeguards.is_locked:
            waves = [WaveRule("All", labels=("env=prod",))]
            save_group(group := Group(), user=self.admin, name="Production", notes="", waves=waves)
            set_lock(group.scope, user=self.admin, reason="Chaos")

    # Requests.

    def create_draft(self, action=None):
        random = self.random
        pairs = list(get_pair_states(self.oracle.pairs).values())
        if not pairs:
            return None
        first = random.choice(pairs)
        pairs = [
            pair for pair in pairs if pair is first or (pair.is_stopped == first.is_stopped and random.random() < 0.8)
        ]
        group = Group() if len(pairs) > 1 and random.random() < 0.6 else None
        if group:
            waves = [
                WaveRule(pair.key, pair_keys=(pair.key,), requires_manual_start=random.random() < 0.3) for pair in pairs
            ]
            save_group(group, user=self.operator, name=str(self.oracle.now), notes="", waves=waves)
        draft = self._run_checks(action or self._choose_action(first), pairs, group)
        options = self._review_checks(draft.plan)
        if len(options.exclusions) == len(pairs) and not draft.plan.is_blocked:
            self.oracle.log_event("the operator refuses a risk, and discards the draft")
            return None
        return self._accept_draft(draft, options)

    def submit_request(self, draft):
        hold = self.random.random() < self.hold_rate
        window = None
        if hold and self.random.random() < 0.5:
            start = timezone.now() + timedelta(minutes=self.random.choice([0, 0, 5, 60]))
            window = MaintenanceWindow(start, start + timedelta(minutes=self.random.choice([8, 240, 240])))
        return self._submit_draft(draft, hold, window)

    def review_request(self, request):
        """Usually an approver approves. Sometimes the requester tries to, or uses break-glass, whatever the action."""
        if self.random.random() < self.hold_rate / 4:  # no approver is available
            return request
        if self.random.random() < (0.25 if request.plan.action.is_emergency else 0.03):
            with self._detect_job_start(request.plan, StartTrigger.BREAK_GLASS):
                use_break_glass(request, user=self.operator, digest=request.digest, reason="Chaos")
            self.oracle.counts["break_glass_uses"] += request.status == "approved"
        elif self.random.random() < 0.02:
            with self._detect_job_start(request.plan, StartTrigger.APPROVAL):
                approve_request(request, user=self.operator, digest=request.digest, comment="")
        else:
            self._approve_request(request)
        return request

    def commit_request(self, request):
        """Commit regardless of the time and the approvals."""
        with self._detect_job_start(request.plan, StartTrigger.COMMIT):
            commit_request(request, user=self.operator, digest=request.digest)
        self.oracle.counts["holds"] += request.status == "approved" and request.requires_manual_start
        return request

    def commit_oldest_request(self):
        if request := FailoverRequest.objects.filter(status="pending").first():
            self.commit_request(request)

    def start_promote(self, key):
        """Request and approve a promote of the pair `key`, with no mistake."""
        draft = self._run_checks(PROMOTE, get_pair_states([key]).values(), group=None)
        request = self._submit_draft(self._accept_draft(draft, PlanOptions()), hold=False, window=None)
        while request.status == "pending":
            self._approve_request(request)

    def confirm_label_changes(self):
        if digests := {change.pair_key: change.digest for change in list_label_changes()}:
            self.oracle.log_event("the admin confirms the label changes")
            self.oracle.safeguards.protected_keys -= digests.keys()
            confirm_label_changes(digests, user=self.admin)

    def _choose_action(self, pair):
        if self.random.random() < 0.05:
            return self.random.choice(list(ACTIONS.values()))
        if not pair.is_stopped:
            return self.random.choice(self.running_mirror_actions)
        is_source_active = self.oracle.pairs[pair.key].active_volume == pair.source
        return RESUME if is_source_active != (self.random.random() < self.mistake_rate) else REVERSE_RESUME

    def _run_checks(self, action, pairs, group):
        kept_volumes = {pair.key: action.get_kept_volume(pair) for pair in pairs}
        self.oracle.log_event(
            f"draft: {action.name}, keeping {', '.join(volume.short_name for volume in kept_volumes.values())}"
        )
        draft = create_draft(user=self.operator, pair_keys=list(kept_volumes), group=group)
        choose_draft_action(draft, user=self.operator, goal=action.goal, kept_volumes=kept_volumes)
        return draft

    def _review_checks(self, plan):
        """Exclude each pair that has a refused risk or a block that cannot be overridden, and override the rest."""
        overrides = set()
        excluded_keys = set()
        for entry in plan.pairs:
            blocking_findings = plan.get_blocking_findings(entry.key)
            risks = filter(None, (finding.risk for finding in entry.findings))
            if all(finding.risk for finding in blocking_findings) and self._accepts_risks(plan, entry, list(risks)):
                overrides.update(finding.check_id for finding in blocking_findings)
            else:
                excluded_keys.add(entry.key)
        return PlanOptions(
            overrides,
            excluded_keys,
            should_force_stop=self.random.random() < 0.9,
            should_back_up=self.random.random() < 0.7,
            vaults=self.random.choice([(), ("main",), ("main",), ("aux",)]),
        )

    def _accepts_risks(self, plan, entry, risks):
        if not (risks and plan.action.is_destructive) or self.random.random() < self.careless_rate:
            return True
        is_active = self.oracle.pairs[entry.key].active_volume == entry.peer_volume and plan.action is not SWITCHOVER
        if is_active and any(risk.check_id in _ACTIVE_VOLUME_RISKS for risk in risks):
            return False
        return self.random.random() >= _RISK_REJECTION_RATE

    def _accept_draft(self, draft, options):
        accept_checks(draft, user=self.operator, digest=draft.digest, options=options)
        accept_review(draft, user=self.operator, digest=draft.digest)
        self.oracle.record_plan(draft.plan)
        return draft

    def _submit_draft(self, draft, hold, window):
        approval = self.oracle.get_approval(draft.plan)
        approval.hold = hold
        approval.window = window
        form = {
            "reason": "Chaos",
            "ticket": "",
            "confirmation_text": get_confirmation_text(draft.plan),
            "requires_manual_start": hold,
            "window": window,
        }
        with self._detect_job_start(draft.plan, StartTrigger.SUBMISSION):
            return submit_draft(draft, user=self.operator, digest=draft.digest, **form)

    def _approve_request(self, request):
        approval = self.oracle.get_approval(request.plan)
        user = self.approvers[approval.approval_attempt_count % len(self.approvers)]
        approval.approval_attempt_count += 1
        approval.approval_times[user.username] = self.oracle.now
        with self._detect_job_start(request.plan, StartTrigger.APPROVAL):
            approve_request(request, user=user, digest=request.digest, comment="")

    @contextmanager
    def _detect_job_start(self, plan, trigger):
        job_count = Job.objects.count()
        try:
            yield
        finally:  # a process can die just after its commit
            if Job.objects.count() > job_count:
                self.oracle.record_job_start(plan, trigger)

    # Jobs.

    def respond_to_prompts(self):
        """Respond to one prompt of each job that has any, and return whether there was such a job."""
        stuck_jobs = list(get_jobs().filter(status=Job.Status.STUCK))
        for job in stuck_jobs:
            if step := get_steps(job).exclude(prompt=None).first():
                if not self._respond_to_prompt(job, step):
                    break
            elif (next_stage := get_next_stage(job, count_steps(job))) and next_stage.requires_operator:
                self._start_next_stage(job, next_stage)
        return bool(stuck_jobs)

    def cancel_job(self, job=None):
        """Cancel `job`, or else one that has not ended."""
        if job := job or Job.objects.filter(ended_at=None).last():
            self.oracle.log_event(f"cancel job {job.pk}")
            cancel_job(job, user=self.operator)
            for approval in self.oracle.get_approval(job.request.plan).pairs.values():
                approval.cancelled_at = self.oracle.now

    def retry_job(self):
        if job := Job.objects.filter(steps__phase="failed").last():
            self.oracle.log_event(f"retry job {job.pk}")
            retry_job(job, user=self.operator)

    def _respond_to_prompt(self, job, step):
        """Return False if the database was restored meanwhile."""
        prompt = step.prompt
        resolvable_at = step.state.resolvable_at
        if resolvable_at and timezone.now() < resolvable_at and self.random.random() < 0.8:
            return True
        if prompt == Prompt.TESTING:
            return self._run_drill(job)
        prompt_options = get_prompt_options(prompt)
        option = self.random.choice([prompt_options[0], *prompt_options])
        if option.response == PromptResponse.CONFIRM:
            return self._confirm_checks(job, step)
        self._send_response(
            job, step, option.response, self.approvers[0] if option.role == "approver" else self.operator
        )
        return True

    def _confirm_checks(self, job, step):
        plan = job.request.plan
        key = step.job_pair.pair_id
        approval = self.oracle.get_approval(plan).pairs[key]
        displayed_checks_at = approval.last_read_at
        if self.random.random() < 0.2 and not self.delay_user(1000):  # the page stays open until its checks are stale
            return False
        remembers_cancel = approval.cancelled_at > approval.confirmed_at and self.random.random() >= self.careless_rate
        if remembers_cancel or not self._accepts_risks(plan, plan.pairs_by_key[key], approval.risks):
            self.cancel_job(job)
            return True
        if self.oracle.now - displayed_checks_at <= CHECKS_TTL:
            approval.confirmed_at = self.oracle.now
        self._send_response(job, step, PromptResponse.CONFIRM, self.operator)
        return True

    def _send_response(self, job, step, response, user):
        self.oracle.log_event(f"job {job.pk} prompts {step.prompt}: {response}")
        self.oracle.timers.reset_timers([step.id])
        respond_to_prompt(
            job,
            user=user,
            prompt=step.prompt,
            response=response,
            comment="Chaos",
            pair_keys=[step.job_pair.pair_id],
            displayed_checks_at=step.checked_at,
        )

    def _run_drill(self, job):
        """Write test data, run the checks and confirm them. Return False if the database was restored meanwhile."""
        for key in get_steps_awaiting_tester(job).values_list("job_pair__pair", flat=True):
            self.try_write(job.request.plan.pairs_by_key[key].peer_volume, TEST_DATA)
        if not self.delay_user(self.random.choice([5, 60, 400])):
            return False
        resume_plan = run_resume_checks(job, user=self.operator)
        checked_at = self.oracle.now
        if not self.delay_user(self.random.choice([5, 60, 400])):
            return False
        try:
            self._end_drill(job, resume_plan, checked_at)
        except StaleResumePlanError:  # the page then shows fresh checks
            self._end_drill(job, run_resume_checks(job, user=self.operator), self.oracle.now)
        return True

    def _end_drill(self, job, resume_plan, checked_at):
        plan = filter_resumable_pairs(resume_plan.plan)
        risks = {entry.kept_volume.short_name: [risk.check_id for risk in entry.accepted_risks] for entry in plan.pairs}
        self.oracle.log_event(f"job {job.pk} ends its drill, with risks {risks}")
        end_drill(
            job,
            user=self.operator,
            digest=resume_plan.digest,
            confirmation_text=get_confirmation_text(plan) if plan.pairs else "",
            result=self.random.choice(list(DrillResult)),
            notes="Chaos",
            is_attested=all(self._accepts_risks(plan, entry, entry.accepted_risks) for entry in plan.pairs),
        )
        for entry in plan.pairs:
            approval = self.oracle.get_approval(job.request.plan).pairs[entry.key]
            approval.risks = entry.accepted_risks
            approval.checked_at = checked_at
            approval.confirmed_at = self.oracle.now

    def _start_next_stage(self, job, next_stage):
        self.oracle.log_event(f"job {job.pk} continues with {next_stage.name}")
        start_next_stage(
            job, user=self.operator, stage=next_stage.stage, failure_count=next_stage.failure_count, is_attested=True
        )
        for key, approval in (
            self.oracle.get_approval(job.request.plan).pairs.items() if next_stage.requires_attestation else ()
        ):
            approval.attested_at = self.oracle.now
            self.oracle.pairs[key].are_clients_stopped = True
