"""Every internal name of the current code that the upgrade tests use. After a rename, only this module changes."""

from unittest import mock

from celery.schedules import maybe_schedule
from django.db import connection
from django.utils import timezone

from dashboard.celery import app
from replication.emulator.cloud import Cloud
from replication.jobs.services.worker import get_due_partitions
from replication.notifications.selectors import get_due_channel_ids
from replication.notifications.services.delivery import send_due_deliveries
from replication.tasks import run_steps_task

_RENAMED_CLOUD_METHODS = {"add_hybrid": "add_hybrid_replication"}
AUDIT_TABLE = "replication_auditentry"
# The queries in `fixtures.RELEASE_PLAN_QUERIES`, for the current schema.
PLAN_QUERIES = (
    "SELECT id, CAST(plan_json AS text), digest, approved_digest FROM replication_failoverrequest ORDER BY id",
    "SELECT job_id, plan_text FROM replication_drillresumeplan ORDER BY job_id",
    "SELECT id, checked_plan_json, plan_json FROM replication_draft ORDER BY id",
)


def fetch_rows(query):
    with connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetchall()


def disable_broker():
    """Return a context manager that discards task messages. `run_due_steps` reads the work from the database."""
    return mock.patch.object(app, "send_task")


def run_periodic_tasks(*, elapsed_seconds, interval_seconds):
    """Run each scheduled task that became due in the `interval_seconds` up to `elapsed_seconds` after startup."""
    for entry in app.conf.beat_schedule.values():
        if elapsed_seconds % maybe_schedule(entry["schedule"]).seconds < interval_seconds:
            app.tasks[entry["task"]]()


def run_due_steps():
    for job_id, partition_key in sorted(get_due_partitions()):
        run_steps_task(job_id, partition_key)


def deliver_notifications():
    for channel_id in sorted(get_due_channel_ids(timezone.now())):
        send_due_deliveries(channel_id)


class Emulator:
    """Replaces the state of the emulator's `server` with an empty one."""

    def __init__(self, server):
        self.grpc_address = server.grpc_address
        self._cloud = server.cloud = Cloud()

    def apply_event(self, event):
        """Apply one `event` of `emulator.jsonl`. Its `type` is the name of a `Cloud` method in release 0.1.0."""
        if event["type"] == "set_behaviour":
            for name, value in event["options"].items():
                setattr(self._cloud.behaviour, name, value)
        else:
            method_name = _RENAMED_CLOUD_METHODS.get(event["type"], event["type"])
            getattr(self._cloud, method_name)(*event["arguments"], **event["options"])

    def set_operation_id_suffix(self, suffix):
        """Return a context manager in which the random part of each new operation's id is `suffix`."""
        return mock.patch("uuid.uuid4", return_value=mock.Mock(hex=suffix))

    def get_contents(self, volume_name):
        return self._cloud.contents(volume_name)

    def get_backup_contents(self):
        return list(self._cloud.backups().values())

    def get_mirror_state(self, volume_name):
        """Return the state and the source volume of the replication that `volume_name` belongs to."""
        mirror = self._cloud.mirror(volume_name)
        return mirror.state, mirror.source

    def get_accepted_calls(self):
        """Return the method and the resource name of each accepted call that changes a resource."""
        return [(call.method, call.name) for call in self._cloud.calls if call.accepted]
