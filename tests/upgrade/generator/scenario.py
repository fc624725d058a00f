"""Use release 0.1.0 until it has stored every kind of row. Each pair is named for the state that it ends in."""

import json
from collections import Counter
from datetime import timedelta

import administration
from django.test import Client
from django.utils import timezone
from recording import EmulatorRecorder

from replication.actions import (
    alerts,
    approvals,
    auditing,
    break_glass,
    checkpoints,
    drafts,
    drills,
    execution,
    groups,
    permissions,
    supervising,
    workers,
)
from replication.core import evidence
from replication.core.confirmation import phrase
from replication.core.drills import Result, resumable
from replication.core.names import VolumeName, pair_key
from replication.core.plans import Window
from replication.core.seals import spelled
from replication.core.steps import Phase
from replication.models import AuditHead, Group, Job, Request, Step
from replication.models.groups import WaveRule
from replication.selectors import seals
from tests.support import api
from tests.support.desk import BACKUP, STOP, Desk

FAILED_OVER_PAIRS = ("done", "asking", "sending", "confirming", "pending-override")
STOPPED_PAIRS = ("unknown", "running", "waiting-resume", "held")
MIRRORED_PAIRS = (
    *("failed", "cancelled", "break-glass", "drill-ended", "drill-open", "switchover"),
    *("waiting-promote", "pending-api", "draft", "locked", "deleted"),
)
WAVE_PAIRS = ("wave-1", "wave-2")
# Longer than the downtime in the upgrade tests, so these operations are still running after it.
SLOW_OPERATION_SECONDS = 360


def get_source(name):
    return VolumeName(f"projects/shop/locations/us-east4/volumes/{name}")


def get_destination(name):
    return VolumeName(f"projects/shop/locations/us-central1/volumes/{name}")


def get_key(name):
    return pair_key(get_source(name), get_destination(name))


def keep_source(*names):
    return {get_key(name): get_source(name) for name in names}


def keep_destination(*names):
    return {get_key(name): get_destination(name) for name in names}


class Scenario:
    def __init__(self, server, clock):
        administration.create_users()
        self.desk = Desk(server.cloud, clock)
        self.emulator = EmulatorRecorder(server.cloud)
        self.request_ids = {}
        self.manifest = {"request_ids": self.request_ids}

    def run(self):
        """Return the contents of the fixture's files by relative path, except the database and data directory."""
        self.create_fleet()
        self.run_ended_jobs()
        self.desk.wait(minutes=20)
        self.emulator.call("write", get_source("pending-override"), "written to the old source")
        self.desk.wait(minutes=12)
        self.start_jobs_that_await_input()
        self.manifest |= administration.create_credentials(self.desk)
        self.submit_requests()
        administration.create_settings(self.desk, locked_key=get_key("locked"), terraform_key=get_key("break-glass"))
        files = self.export_evidence()
        self.start_jobs_in_progress()
        alerts.review()
        workers.beat(workers.POLLS)
        workers.beat(workers.JOBS)
        checkpoints.seal()

        phases = Counter(Step.objects.values_list("phase", flat=True))
        assert phases.keys() == set(Phase), f"Step phases: {phases}"
        assert set(Job.objects.values_list("status", flat=True)) == set(Job.Status)
        assert set(Request.objects.values_list("status", flat=True)) == set(Request.Status)
        self.manifest |= {
            "stopped_at": timezone.now().isoformat(),
            "public_key": spelled(seals.signing_key().public_key()),
            "audit_entry_count": AuditHead.objects.get().seq,
            "job_statuses": dict(Job.objects.order_by("pk").values_list("pk", "status")),
            "volume_contents": {name: self.desk.cloud.contents(name) for name in self.desk.cloud._world.volumes},
        }
        files["manifest.json"] = json.dumps(self.manifest, indent=1) + "\n"
        files["emulator.jsonl"] = "".join(json.dumps(event) + "\n" for event in self.emulator.get_events())
        return files

    def create_fleet(self):
        for name in (*FAILED_OVER_PAIRS, *STOPPED_PAIRS, *MIRRORED_PAIRS, *WAVE_PAIRS):
            labels = {"tier": name} if name in WAVE_PAIRS else {}
            self.emulator.call("add_pair", get_source(name), get_destination(name), schedule="DAILY", labels=labels)
            self.emulator.call("write", get_source(name), "initial")
            self.emulator.call("transfer", get_source(name))
        self.emulator.call("add_pair", get_source("history"), get_destination("history"))
        self.emulator.call("add_volume", get_source("unreplicated"))
        self.emulator.call("add_hybrid", get_source("hybrid"))
        self.emulator.call("add_vault", "projects/shop/locations/us-east4/backupVaults/safety")
        self.desk.sweep()
        self.emulator.call("delete_pair", get_source("deleted"))
        self.desk.wait(minutes=2)

    def run_ended_jobs(self):
        desk = self.desk
        desk.ask("pause", keep_source("done"))  # the promote makes this request void
        assert desk.run("promote", keep_destination(*FAILED_OVER_PAIRS)).status == "done"
        assert desk.run("pause", keep_source(*STOPPED_PAIRS)).status == "done"
        for name in FAILED_OVER_PAIRS:
            self.emulator.call("write", get_destination(name), "after failover")
        for name in STOPPED_PAIRS:
            self.emulator.call("write", get_source(name), "after stop")
        desk.wait(minutes=7)
        self.start_job("done", "reverse-resume", keep_destination("done"), backup=True)
        desk.work()

        desk.cloud.inject(STOP, "reject", code=7)
        self.start_job("failed", "drill", keep_source("failed"))
        desk.work()
        supervising.cancel(self.start_job("cancelled", "pause", keep_source("cancelled")), user=desk.operator)

        request = desk.ask("promote", keep_destination("break-glass"))
        break_glass.use(request, user=desk.operator, digest=request.digest, reason="No approver is reachable")
        self.request_ids["break-glass"] = request.pk
        job = self.start_job("drill-ended", "drill", keep_source("drill-ended"))
        desk.wait(minutes=7)
        ending = drills.check(job, user=desk.operator)
        typed = phrase(resumable(ending.plan))
        drills.end(job, user=desk.operator, digest=ending.digest, typed=typed, result=Result.PASSED, unmoved=True)

        approvals.reject(desk.ask("pause", keep_source("draft")), user=desk.approver, comment="Not today")
        approvals.withdraw(desk.ask("pause", keep_source("draft")), user=desk.operator)

    def start_jobs_that_await_input(self):
        desk = self.desk
        drill_job = self.start_job("drill-open", "drill", keep_source("drill-open"))
        self.start_job("switchover", "switchover", keep_destination("switchover"), backup=False)
        group = Group()
        waves = [WaveRule("Databases", ("tier=wave-1",), pause=True), WaveRule("Web", ("tier=wave-2",), pause=True)]
        groups.save_group(group, user=desk.operator, name="By label", notes="Databases first", waves=waves)
        self.start_job("waves", "promote", keep_destination(*WAVE_PAIRS), group=group)
        desk.cloud.inject(BACKUP, "reject", code=9)
        self.start_job("asking", "reverse-resume", keep_destination("asking"), backup=True)
        desk.work()
        self.commit_without_sending(self.start_job("unknown", "resume", keep_source("unknown")))
        self.emulator.call("write", get_source("drill-open"), "production")
        self.emulator.call("write", get_destination("drill-open"), "test")
        desk.wait(minutes=3)
        self.emulator.call("write", get_source("switchover"), "before attestation")
        drills.check(drill_job, user=desk.operator)

    def submit_requests(self):
        desk = self.desk
        request = desk.ask("reverse-resume", keep_destination("pending-override"), "writes", backup=False)
        assert request.plan.overrides
        self.request_ids["pending-override"] = request.pk

        window = Window(timezone.now(), timezone.now() + timedelta(hours=4))
        request = desk.submit(desk.reviewed("resume", keep_source("held")), ticket="CHG-1", hold=True, window=window)
        desk.approve(request)
        self.request_ids["held"] = request.pk

        body = api.wish("promote", get_destination("pending-api"), reason="Outage", ticket="INC-1", hold=True)
        client = Client(headers={"Authorization": f"Bearer {self.manifest['token']}"})
        response = api.file(client, body, "pipeline-run-1")
        assert response.status_code == 201, response.json()
        self.request_ids["pending-api"] = response.json()["id"]
        self.manifest["idempotent_request"] = {"key": "pipeline-run-1", "body": body}

        self.manifest["draft_paths"] = {
            "intent": drafts.start(user=desk.operator, keys=[get_key("draft")]).get_absolute_url(),
            "checks": desk.checked("pause", keep_source("draft")).get_absolute_url(),
            "confirm": desk.reviewed("promote", keep_destination("draft")).get_absolute_url(),
        }

    def export_evidence(self):
        now = timezone.now()
        scopes = {
            "job": evidence.Job(self.request_ids["done"]),
            "period": evidence.Period(now - timedelta(minutes=1), now),
        }
        auditing.mark_reviewed(scopes["period"], user=self.desk.users["auditor"], note="No findings")
        return {
            f"evidence/{name}.jsonl": "".join(
                line.rstrip("\n") + "\n" for line in auditing.evidence_file(scope, actor="auditor")
            )
            for name, scope in scopes.items()
        }

    def start_jobs_in_progress(self):
        desk = self.desk
        self.emulator.set_behaviour(operation_seconds=SLOW_OPERATION_SECONDS, backup_seconds=SLOW_OPERATION_SECONDS)
        self.start_job("running", "resume", keep_source("running"))
        self.start_job("confirming", "reverse-resume", keep_destination("confirming"), backup=True)
        desk.work(seconds=2)
        self.emulator.set_behaviour(operation_seconds=0, backup_seconds=0)

        job = self.start_job("sending", "reverse-resume", keep_destination("sending"), backup=False)
        execution.send(self.commit_without_sending(job))  # Google accepts the call, and the reply is not stored
        self.start_job("waiting-resume", "resume", keep_source("waiting-resume"))
        self.start_job("waiting-promote", "promote", keep_destination("waiting-promote"))

        desk.cloud.grant(
            "shop", ["netapp.volumes.list"]
        )  # not recorded: the others are granted again during the upgrade
        permissions.refresh()

        for name in ("waiting", "sending", "unknown", "running", "confirming", "asking"):
            request_id = self.request_ids["waiting-resume" if name == "waiting" else name]
            assert Step.objects.filter(job=request_id, phase=name).exists(), f"No step is in phase {name}"

    def start_job(self, name, *arguments, **options):
        job = self.desk.begin(*arguments, **options)
        self.request_ids[name] = job.pk
        return job

    def commit_without_sending(self, job):
        """Commit the first step of `job` as `sending`, and return the call that a worker would send next."""
        lease = execution.claim(job.pk, job.steps.first().site)
        (sending,) = execution.decide(job.pk, lease, execution.read(job.pk, lease))
        return sending
