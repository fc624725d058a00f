"""The invariants after the faults have stopped. Each check yields its violations."""

import time
from collections import Counter, defaultdict

from tests.chaos.processes.deployment import BEATS, JOB_WORKERS

SETTLE_SECONDS = 90
LOG_LINES_PER_FAULT = 4
VERBS = {"StopReplication": "stop", "ResumeReplication": "resume", "ReverseReplicationDirection": "reverseDirection"}


def _poll_condition(timeout_seconds, condition):
    """Return the first truthy result of `condition`, or its last result after the timeout."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.25)
    return result


def check_jobs_end_or_prompt(deployment):
    _poll_condition(SETTLE_SECONDS, lambda: not deployment.list_active_steps())
    for step in deployment.list_active_steps():
        yield (
            f"Job {step.job_id}'s {step.type_name} is still {step.phase} {SETTLE_SECONDS} s after the faults: "
            f"{step.status_message}"
        )
    for job in deployment.fetch_rows(
        "SELECT request_id AS id FROM replication_job WHERE status = 'running' AND request_id NOT IN "
        "(SELECT job_id FROM replication_step WHERE due_at IS NOT NULL)"
    ):
        yield f"Job {job.id} is running, and has no due step."


def check_processes_alive(deployment):
    """Test each job worker and beat while its redundant process is frozen, which would otherwise mask a failure."""
    for name, service in deployment.services.items():
        if service.process.poll() is not None:
            yield f"{name} ended by itself, with status {service.process.returncode}."
    for frozen_names in zip(JOB_WORKERS, BEATS, strict=True):
        for name in frozen_names:
            deployment.freeze_process(name, 60)
        time.sleep(0.5)
        deployment.fetch_rows(
            "UPDATE replication_heartbeat SET received_at = now() - interval '1 hour' RETURNING queue"
        )
        stale_queues_query = "SELECT queue FROM replication_heartbeat WHERE received_at < now() - interval '50 minutes'"
        if not _poll_condition(30, lambda query=stale_queues_query: not deployment.fetch_rows(query)):
            queues = [row.queue for row in deployment.fetch_rows(stale_queues_query)]
            yield f"Without {' and '.join(frozen_names)}, these queues are not served: {queues}."
        deployment.resume_all_processes()


def check_no_write_lost(deployment):
    writes_by_key = defaultdict(set)
    active_volumes = {}
    for key, volume, data in map(str.split, deployment.journal_path.read_text().splitlines()):
        writes_by_key[key].add(data)
        active_volumes[key] = volume
    for key, volume in active_volumes.items():
        if lost := writes_by_key[key] - set(deployment.cloud.contents(volume)):
            yield f"{volume} is active, and has lost {len(lost)} of its {len(writes_by_key[key])} writes."


def check_calls_approved_and_unique(deployment):
    approved_request_ids = {
        row.id
        for row in deployment.fetch_rows(
            "SELECT q.id FROM replication_failoverrequest q "
            "JOIN replication_review r ON r.request_id = q.id AND r.is_approved AND r.digest = q.digest "
            "JOIN replication_auditentry e ON e.request_id = q.id AND e.event = 'request.approved' "
            "WHERE r.reviewer_id <> q.requester_id"
        )
    }
    entries_by_call = defaultdict(list)
    for entry in deployment.fetch_rows(
        "SELECT * FROM replication_auditentry WHERE event = 'step.sending' ORDER BY seq"
    ):
        entries_by_call[entry.details["call"], entry.details["target"]].append(entry)
    overwrite_counts = Counter()
    call_counts = Counter()
    for call, received_at, committed_seq in deployment.received_calls:
        verb = VERBS[call.method]
        # `committed_seq` is None if the database was down, and then only the entry's time is compared.
        earlier_entries = [
            entry
            for entry in entries_by_call[verb, call.name]
            if entry.at <= received_at and (committed_seq is None or entry.seq <= committed_seq)
        ]
        call_counts[verb, call.name] += 1
        if len(earlier_entries) < call_counts[verb, call.name]:
            yield f"A {verb} of {call.name} arrived with no committed audit entry of its own."
        elif earlier_entries[-1].request_id not in approved_request_ids:
            yield f"A {verb} of {call.name} has no approval."
        if earlier_entries and verb != "stop":
            overwrite_counts[earlier_entries[-1].request_id, verb, call.name] += 1
    # The emulator has no quota here, so a second call is never valid, accepted or not.
    for (job, verb, name), count in overwrite_counts.items():
        if count > 1:
            yield f"Job {job} sent its {verb} of {name} {count} times."


def check_audit_log(deployment):
    if (result := deployment.run_command("verify")).returncode:
        yield f"`mirrordeck verify` failed: {result.stderr.strip()}"
    for entry in deployment.fetch_rows("SELECT seq FROM replication_auditentry WHERE event = 'database.restored'"):
        yield f"Entry {entry.seq} records a restore that never happened."


def check_log_volume(deployment):
    log = deployment.log_path.read_text()
    if (lines := log.count("\n")) > LOG_LINES_PER_FAULT * max(10, len(deployment.injected_fault_names)):
        yield f"{len(deployment.injected_fault_names)} faults wrote {lines:,} lines to the log."
    if "Traceback" in log:
        last = next((line for line in log.rpartition("Traceback")[2].splitlines()[1:] if line[:1] != " "), "")
        yield f"The log has {log.count('Traceback')} tracebacks. The last ends: {last}"


CHECKS = (
    check_jobs_end_or_prompt,
    check_processes_alive,
    check_no_write_lost,
    check_calls_approved_and_unique,
    check_audit_log,
    check_log_volume,
)
