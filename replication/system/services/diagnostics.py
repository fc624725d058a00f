"""The read-only checks of `mirrordeck doctor`. A failure of one component does not prevent checking the others."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

import redis
from django.conf import settings
from django.db import Error, connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder
from django.db.models.functions import Now
from django.utils import timezone

from replication.common.formatting import format_duration
from replication.common.runtime.models import Heartbeat
from replication.common.runtime.names import JOBS_QUEUE, POLLS_QUEUE
from replication.common.runtime.selectors import get_unresponsive_queues
from replication.integrations.netapp.diagnostic_types import ApiSample
from replication.integrations.netapp.diagnostics import probe_project
from replication.integrations.netapp.errors import sanitize_api_text
from replication.inventory.domain.timing import MAX_READ_AGE
from replication.inventory.models.poller import Poller
from replication.inventory.services.client import get_netapp_client
from replication.notifications.selectors import get_stale_notifier_heartbeat
from replication.plans.domain.checks.findings import CheckStatus, Finding
from replication.system.domain.diagnostics import check_clock_difference, check_disk_space, check_project_probes
from replication.system.selectors.data_directory import find_data_directory_mismatch

_WORKER_LABELS = {POLLS_QUEUE: "Polling worker", JOBS_QUEUE: "Job worker"}
_DISK_DEPENDENT_CHECKS = {"Database", *_WORKER_LABELS.values(), "Notifier", "Sweeps"}
_START_REMEDY = "Start `mirrordeck serve`. If it is running, check its log, the broker, beat and the database's disk."


def check_google_cloud() -> tuple[list[Finding], ApiSample]:
    """Probe every configured project, and return the findings and the combined sample of the API."""
    client = get_netapp_client()
    with ThreadPoolExecutor(16) as pool:
        probes = list(pool.map(partial(probe_project, client), settings.PROJECTS))
    findings = check_project_probes(probes, client.connection.service_account, settings.EMULATOR_HOST)
    return list(findings), sum((probe.api_sample for probe in probes), ApiSample())


def check_installation() -> Iterator[Finding]:
    """Yield the findings for the disk, the broker, the database and the workers."""
    disk_finding = _check_data_disk()
    yield disk_finding
    is_storage_full = disk_finding.status is CheckStatus.BLOCK and (
        connection.vendor == "sqlite" or not settings.REDIS_URL
    )
    for finding in _check_services():
        if is_storage_full and finding.status is CheckStatus.BLOCK and finding.check_id in _DISK_DEPENDENT_CHECKS:
            yield replace(finding, status=CheckStatus.UNKNOWN, remedy="The full disk can cause this. Free space first.")
        else:
            yield finding


def _check_data_disk() -> Finding:
    try:
        usage = os.statvfs(settings.DATA_DIR)
    except OSError as error:
        message = f"The free space of {settings.DATA_DIR} cannot be read: {error.strerror}."
        return Finding("Disk", CheckStatus.UNKNOWN, message, "Check MIRRORDECK_DATA_DIR.")
    # A file system that allocates inodes dynamically reports a total of 0.
    has_free_inodes = usage.f_favail > 0 or usage.f_files == 0
    return check_disk_space(str(settings.DATA_DIR), usage.f_bavail * usage.f_frsize, has_free_inodes=has_free_inodes)


def _check_services() -> Iterator[Finding]:
    yield check_broker()
    database_finding = _check_database()
    yield database_finding
    if database_finding.status is CheckStatus.PASS:
        yield from _check_stored_state()
    else:
        message = "Not checked, because they report through the database."
        yield Finding("Workers", CheckStatus.UNKNOWN, message, "Fix the database first.")


def check_broker() -> Finding:
    return _check_redis() if settings.REDIS_URL else _check_embedded_broker()


def _check_database() -> Finding:
    is_embedded = connection.vendor == "sqlite"
    name = connection.settings_dict["NAME"]
    description = f"SQLite at {name}" if is_embedded else f"PostgreSQL database {name}"
    migrate_remedy = (
        "`mirrordeck migrate` creates it. If there should be one, check DATABASE_URL and MIRRORDECK_DATA_DIR."
    )
    if isinstance(name, Path) and not name.exists():  # connecting would create it
        return Finding("Database", CheckStatus.BLOCK, f"There is no database at {name}.", migrate_remedy)
    try:
        executor = MigrationExecutor(connection)
    except Error as error:
        remedy = "Check the file's permissions, or restore it." if is_embedded else "Start it, or correct DATABASE_URL."
        return Finding(
            "Database", CheckStatus.BLOCK, f"{description} cannot be opened: {sanitize_api_text(str(error))}", remedy
        )
    if not executor.loader.applied_migrations:
        return Finding("Database", CheckStatus.BLOCK, f"{description} has no tables.", migrate_remedy)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        return Finding(
            "Database", CheckStatus.BLOCK, f"{description} is from an older version.", "Run `mirrordeck migrate`."
        )
    return Finding("Database", CheckStatus.PASS, f"{description} answers, and is up to date.")


def _check_stored_state() -> Iterator[Finding]:
    if mismatch := find_data_directory_mismatch():
        yield Finding("Signing key", CheckStatus.BLOCK, mismatch.message)
    poll_finished_at, database_time = Poller.objects.values_list("finished_at", Now()).get()
    now = timezone.now()
    if connection.vendor != "sqlite":
        yield check_clock_difference("the database's host", now - database_time)
    yield from _check_workers(now)
    if notifier_heartbeat := get_stale_notifier_heartbeat(now):
        message = f"It has been silent for {format_duration(now - notifier_heartbeat)}."
        yield Finding("Notifier", CheckStatus.BLOCK, message, _START_REMEDY)
    yield _check_last_poll(poll_finished_at, now)


def _check_workers(now: datetime) -> Iterator[Finding]:
    # A migration initializes the heartbeats, so that new workers raise no alert. Ignore those initial values.
    migrated_at = MigrationRecorder(connection).migration_qs.filter(app="replication").latest("applied").applied
    heartbeats = dict(Heartbeat.objects.filter(received_at__gt=migrated_at).values_list("queue", "received_at"))
    unresponsive_queues = get_unresponsive_queues(now)
    for queue, label in _WORKER_LABELS.items():
        if queue not in heartbeats:
            yield Finding(
                label, CheckStatus.BLOCK, "It has been silent since the database was migrated.", _START_REMEDY
            )
            continue
        age = format_duration(now - heartbeats[queue])
        if queue in unresponsive_queues:
            yield Finding(label, CheckStatus.BLOCK, f"It has been silent for {age}.", _START_REMEDY)
        else:
            yield Finding(label, CheckStatus.PASS, f"It took a scheduled message {age} ago.")


def _check_last_poll(finished_at: datetime | None, now: datetime) -> Finding:
    message = f"The last one ended {format_duration(now - finished_at)} ago." if finished_at else "None has ended yet."
    if finished_at and now - finished_at <= MAX_READ_AGE:
        return Finding("Sweeps", CheckStatus.PASS, message)
    remedy = "The polling worker makes them. `mirrordeck poll` tries one here."
    return Finding("Sweeps", CheckStatus.BLOCK, message, remedy)


def _check_embedded_broker() -> Finding:
    directory = settings.DATA_DIR / "broker"
    if os.access(directory if directory.exists() else directory.parent, os.R_OK | os.W_OK | os.X_OK):
        return Finding("Broker", CheckStatus.PASS, f"Embedded, in {directory}.")
    return Finding(
        "Broker", CheckStatus.BLOCK, f"{directory} is not writable.", "Give it to the user that runs Mirrordeck."
    )


def _check_redis() -> Finding:
    eviction_policy = "noeviction"
    try:
        with redis.Redis.from_url(settings.REDIS_URL, socket_connect_timeout=2, socket_timeout=2, retry=None) as client:
            client.ping()
            with suppress(redis.ResponseError):  # this user may not be allowed INFO
                eviction_policy = client.info("memory").get("maxmemory_policy", eviction_policy)
    except (redis.RedisError, ValueError) as error:
        remedy = "Start it, or correct REDIS_URL. Approved jobs wait until it answers."
        return Finding("Broker", CheckStatus.BLOCK, f"Redis does not answer: {sanitize_api_text(str(error))}", remedy)
    if eviction_policy != "noeviction":
        message = f"Redis answers, but may drop its queues when it is full ({eviction_policy})."
        return Finding("Broker", CheckStatus.WARN, message, "Set its maxmemory-policy to noeviction.")
    return Finding("Broker", CheckStatus.PASS, "Redis answers.")
