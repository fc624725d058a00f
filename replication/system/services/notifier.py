"""The notifier's loop. It needs only the database, so it can report a failed worker, scheduler or broker."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial

from django.db import connection
from django.utils import timezone

from replication.audit.transaction import record_activity
from replication.common.runtime.activity import record_heartbeat
from replication.monitoring.services.alerts import evaluate_alerts
from replication.notifications.selectors import NOTIFIER_QUEUE, get_due_channel_ids
from replication.notifications.services.delivery import prune_notifications, send_due_deliveries

_POLL_INTERVAL_SECONDS = 0.5
_PERIODIC_TASK_INTERVAL_SECONDS = 20
_SHUTDOWN_TIMEOUT_SECONDS = 5


def run_notifier(stop_event: threading.Event) -> None:
    """Send due notifications and evaluate alerts until `stop_event` is set.

    Each channel has its own thread, as does alert evaluation, so that one that hangs delays no other.
    """
    threads: dict[int | str, threading.Thread] = {}

    def start_thread_if_idle(thread_key: int | str, task: Callable[[], None]) -> None:
        if thread_key not in threads or not threads[thread_key].is_alive():
            threads[thread_key] = threading.Thread(target=_run_and_log_errors, args=[task], daemon=True)
            threads[thread_key].start()

    def start_due_deliveries() -> None:
        record_activity()
        for channel_id in get_due_channel_ids(timezone.now()):
            start_thread_if_idle(channel_id, partial(send_due_deliveries, channel_id))

    periodic_tasks_started_at = float("-inf")
    while not stop_event.wait(_POLL_INTERVAL_SECONDS):
        _run_and_log_errors(start_due_deliveries, keep_connection=True)
        if time.monotonic() - periodic_tasks_started_at >= _PERIODIC_TASK_INTERVAL_SECONDS:
            periodic_tasks_started_at = time.monotonic()
            start_thread_if_idle("periodic", _run_periodic_tasks)
    deadline = time.monotonic() + _SHUTDOWN_TIMEOUT_SECONDS
    for thread in threads.values():
        thread.join(deadline - time.monotonic())


def _run_periodic_tasks() -> None:
    evaluate_alerts()
    prune_notifications(timezone.now())
    # Last, so that a notifier that fails at either task is reported as unresponsive.
    record_heartbeat(NOTIFIER_QUEUE)


def _run_and_log_errors(task: Callable[[], None], *, keep_connection: bool = False) -> None:
    try:
        task()
    except Exception:
        logging.getLogger(__name__).exception("The notifier failed, and will try again.")
        keep_connection = False
    if not keep_connection:
        connection.close()
