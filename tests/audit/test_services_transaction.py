"""Every change commits with its entry, and entries are append-only (rule 11)."""

from io import StringIO
from unittest.mock import Mock

import pytest
from django.core.management import call_command
from django.db import DatabaseError, connection, transaction

from replication.audit.domain.events import AuditEvent
from replication.audit.models import AuditEntry
from replication.audit.writer import AuditTransaction
from replication.jobs.domain.step import StepPhase
from replication.jobs.models import Job
from replication.plans.models import FailoverRequest
from tests.support.harness import DESTINATION, SOURCE, STOP


@pytest.mark.slow
def test_promote_entries_have_actor_reason_snapshots_and_operation(harness):
    harness.promote_and_write()
    entries = list(AuditEntry.objects.exclude(request_id=None).order_by("seq"))
    assert [(entry.event, entry.actor) for entry in entries[:4]] == [
        ("request.submitted", "operator"),
        ("request.reviewed", "approver"),
        ("request.approved", "approver"),
        ("step.sending", "(Mirrordeck)"),
    ]
    last_entry = entries[-1]
    assert last_entry.event == "step.done"
    assert last_entry.reason == "Outage"
    assert last_entry.operation == harness.get_calls(STOP)[0].operation
    assert last_entry.details["before"]["live_side"] == SOURCE
    assert last_entry.details["after"]["live_side"] == DESTINATION
    output = StringIO()
    call_command("verify", stdout=output)
    assert f"intact: {last_entry.seq} entries" in output.getvalue()


def test_change_is_rolled_back_if_its_entry_cannot_be_written(harness, monkeypatch):
    request = harness.submit_request("promote", DESTINATION)
    monkeypatch.setattr(AuditTransaction, "flush_entries", Mock(side_effect=DatabaseError))
    with pytest.raises(DatabaseError):
        harness.approve_request(request)
    request.refresh_from_db()
    assert request.status == "pending"
    assert Job.objects.count() == 0


def test_database_rejects_update_deletion_and_replacement_of_entries(harness):
    table = AuditEntry._meta.db_table
    vendor_statement = (
        f"INSERT OR REPLACE INTO {table} SELECT * FROM {table}"
        if connection.vendor == "sqlite"
        else f"TRUNCATE {table}"
    )
    for statement in (f"UPDATE {table} SET actor = 'x'", f"DELETE FROM {table}", vendor_statement):
        with pytest.raises(DatabaseError, match="append-only"), transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(statement)


def test_every_step_phase_and_closed_request_status_has_an_event():
    closed_statuses = set(FailoverRequest.Status) - {FailoverRequest.Status.PENDING}
    expected_events = {f"step.{phase}" for phase in StepPhase} | {f"request.{status}" for status in closed_statuses}
    assert expected_events <= set(AuditEvent)
