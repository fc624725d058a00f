"""The faults. Each takes the deployment and a `Random`. A frozen process resumes later, so faults overlap."""

import signal
import time
from contextlib import contextmanager, suppress

from redis import Redis

from replication.emulator.api import HANDLERS_BY_METHOD
from replication.integrations.netapp.names import compute_pair_key
from tests.chaos.processes.deployment import BEATS, JOB_WORKERS
from tests.support.installation import is_listening, wait_until

STOP_METHODS = ["StopReplication"]
OVERWRITE_METHODS = ["ResumeReplication", "ReverseReplicationDirection"]
# Shorter than a call's deadline, longer than that, and longer than a lease.
FREEZE_SECONDS = (1, 4, 11)
MAX_PAGE_SECONDS = 4
# Ten for PostgreSQL to end the frozen transaction, and the rest for the promote itself on a busy machine.
MAX_PROMOTE_SECONDS = 18


def kill_job_worker(deployment, rng):
    deployment.kill_and_restart(rng.choice(JOB_WORKERS))


def freeze_job_worker(deployment, rng):
    deployment.freeze_process(rng.choice(JOB_WORKERS), rng.choice(FREEZE_SECONDS))


def kill_job_worker_mid_call(deployment, rng):
    fallback_name = rng.choice(JOB_WORKERS)
    with _intercept_job_call(deployment, rng) as name:
        deployment.kill_and_restart(name or fallback_name)


def kill_job_worker_and_lose_its_call(deployment, rng):
    """The call's outcome cannot be determined, so its job must prompt an operator."""
    fallback_name = rng.choice(JOB_WORKERS)
    with deployment.intercept_call(JOB_WORKERS, OVERWRITE_METHODS, timeout_seconds=8, outcome="lost") as name:
        deployment.kill_and_restart(name or fallback_name)


def freeze_job_worker_mid_call(deployment, rng):
    fallback_name = rng.choice(JOB_WORKERS)
    with _intercept_job_call(deployment, rng) as name:
        deployment.freeze_process(name or fallback_name, rng.choice(FREEZE_SECONDS))


def kill_poll_worker(deployment, rng):
    with _intercept_poll_call(deployment):
        deployment.kill_and_restart("polls")


def freeze_poll_worker(deployment, rng):
    with _intercept_poll_call(deployment):
        deployment.freeze_process("polls", rng.choice(FREEZE_SECONDS))


def kill_beat(deployment, rng):
    deployment.kill_and_restart(rng.choice(BEATS))


def restart_all_processes(deployment, rng):
    """An overwrite that was approved before a full restart is sent only after an operator has confirmed it."""
    unsent_steps_query = (
        "SELECT id, job_id FROM replication_step "
        "WHERE type_name IN ('resume', 'reverseDirection') AND phase IN ('waiting', 'asking')"
    )
    deployment.resume_all_processes()
    for service in reversed(deployment.services.values()):
        service.terminate()
    with suppress(AssertionError):  # the driver may have no stopped pair to resume
        wait_until(lambda: deployment.fetch_rows(unsent_steps_query), 5)
    unsent_steps = set(deployment.fetch_rows(unsent_steps_query))
    last_seq = deployment.get_head_seq()
    for service in deployment.services.values():
        service.start()
    wait_until(lambda: is_listening(deployment.port))
    wait_until(lambda: unsent_steps.isdisjoint(deployment.fetch_rows(unsent_steps_query)), 90)
    entries = deployment.fetch_rows(
        f"SELECT request_id, event FROM replication_auditentry WHERE seq > {last_seq} ORDER BY seq"
    )
    for job_id in {step.job_id for step in unsent_steps}:
        events = [
            entry.event
            for entry in entries
            if entry.request_id == job_id and entry.event in ("job.answered", "step.sending")
        ]
        if events[:1] == ["step.sending"]:
            deployment.violations.append(f"Job {job_id} sent an overwrite after a full restart with no confirmation.")


def flush_redis(deployment, rng):
    with Redis.from_url(deployment.redis.url) as redis:
        for _ in range(10):
            redis.flushall()
            time.sleep(0.05)


def duplicate_messages(deployment, rng):
    copies = rng.randint(2, 6)
    with Redis.from_url(deployment.redis.url) as redis:
        for queue, message in filter(None, [redis.brpop(["jobs", "polls"], 1) for _ in range(4)]):
            redis.lpush(queue, *[message] * copies)


def restart_redis(deployment, rng):
    deployment.redis.terminate(signal.SIGKILL)
    time.sleep(rng.uniform(0, 2))
    deployment.redis.start()


def restart_database(deployment, rng):
    with _intercept_job_call(deployment, rng):
        deployment.postgres.terminate(rng.choice([signal.SIGINT, signal.SIGQUIT]))  # the second is a crash
    time.sleep(rng.uniform(0, 2))
    deployment.postgres.start()


def approve_with_redis_down(deployment, rng):
    with _check_response_times(deployment, "down") as approve_and_browse:
        deployment.redis.terminate(signal.SIGKILL)
        approve_and_browse()
        deployment.redis.start()


def approve_with_redis_frozen(deployment, rng):
    with _check_response_times(deployment, "frozen") as approve_and_browse:
        deployment.redis.process.send_signal(signal.SIGSTOP)
        approve_and_browse()
        deployment.redis.process.send_signal(signal.SIGCONT)


def promote_past_a_frozen_transaction(deployment, rng):
    """Threads of a worker are made to queue for the write lock, and it is frozen just before they get it."""
    request, volume = _submit_promote(deployment)
    blocked_workers_query = (
        "SELECT application_name AS name, count(*) FROM pg_stat_activity "
        "WHERE wait_event_type = 'Lock' AND application_name LIKE 'jobs-%' GROUP BY 1 ORDER BY 2 DESC"
    )
    wait_until(deployment.list_active_steps)
    with deployment.connect() as database:
        database.execute("SELECT FROM replication_audithead FOR UPDATE")
        time.sleep(2)
        name = next((row.name for row in deployment.fetch_rows(blocked_workers_query)), JOB_WORKERS[0])
        deployment.freeze_process(name, 3 * MAX_PROMOTE_SECONDS)
    start_time = time.monotonic()
    deployment.approver.approve_request(request)
    wait_until(lambda: any(call.name.startswith(f"{volume}/") for call, _, _ in deployment.received_calls), 90)
    if (seconds := time.monotonic() - start_time) > MAX_PROMOTE_SECONDS:
        deployment.violations.append(f"A worker frozen in a transaction held up a promote for {seconds:.0f} s.")
    deployment.resume_process(name)


def _intercept_job_call(deployment, rng):
    return deployment.intercept_call(
        JOB_WORKERS, rng.choice([OVERWRITE_METHODS, OVERWRITE_METHODS + STOP_METHODS]), timeout_seconds=4
    )


def _intercept_poll_call(deployment):
    deployment.fetch_rows("UPDATE replication_poller SET due_at = now() RETURNING id")
    return deployment.intercept_call(["polls"], HANDLERS_BY_METHOD, timeout_seconds=1.5)


def _submit_promote(deployment):
    """Submit a promote of a spare pair with no process frozen. Return the request's URL and the destination."""
    deployment.resume_all_processes()
    source, destination = deployment.spare_pairs.pop()
    return deployment.operator.submit_request(
        compute_pair_key(source, destination), f"serve:{destination}", destination.short_name
    ), destination


@contextmanager
def _check_response_times(deployment, state):
    request, _ = _submit_promote(deployment)
    deployment.approver.max_response_seconds = 0

    def approve_and_browse():
        deployment.approver.approve_request(request)
        for path in ("/", "/pairs/", "/jobs/"):
            deployment.approver.get(path)

    yield approve_and_browse
    if deployment.approver.max_response_seconds > MAX_PAGE_SECONDS:
        deployment.violations.append(
            f"With Redis {state}, a page or an approval took {deployment.approver.max_response_seconds:.0f} s."
        )


# Each of these promotes a spare pair.
PROMOTING_FAULTS = (approve_with_redis_down, approve_with_redis_frozen, promote_past_a_frozen_transaction)
WEIGHTS = {
    kill_job_worker: 4,
    freeze_job_worker: 12,
    kill_job_worker_mid_call: 10,
    kill_job_worker_and_lose_its_call: 4,
    freeze_job_worker_mid_call: 14,
    kill_poll_worker: 4,
    freeze_poll_worker: 8,
    kill_beat: 2,
    restart_all_processes: 2,
    flush_redis: 12,
    duplicate_messages: 12,
    **dict.fromkeys(PROMOTING_FAULTS, 0.5),
    restart_database: 6,
    restart_redis: 6,
}


def schedule_faults(fault_count, rng):
    """Return `fault_count` faults, with every kind if the count allows.

    The restarts come last, so that no later kill hides a failure to reconnect.
    """
    *kinds, database_restart, redis_restart = WEIGHTS
    faults = kinds + rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=max(0, fault_count - len(WEIGHTS)))
    rng.shuffle(faults)
    return [*faults, database_restart, redis_restart][:fault_count]
