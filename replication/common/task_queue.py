"""Sending Celery messages after a commit. A lost message only delays work, because scheduled tasks also find it."""

import logging
import threading
from collections.abc import Collection

from django.conf import settings
from django.db import transaction
from django.utils.module_loading import import_string
lazy from celery import Celery

from replication.common.runtime.names import JOBS_QUEUE, POLLS_QUEUE

_MESSAGE_TTL_SECONDS = 60

_logger = logging.getLogger(__name__)


def enqueue_poll() -> None:
    enqueue_on_commit("poll", POLLS_QUEUE, [()])


def enqueue_step_partitions(partition_keys: set[tuple[int, str]]) -> None:
    """Ask the job worker to advance each partition, which is a job id and a project location."""
    enqueue_on_commit("advance", JOBS_QUEUE, partition_keys)


def enqueue_on_commit(task_name: str, queue: str, argument_tuples: Collection[tuple[object, ...]]) -> None:
    """Send one `task_name` message for each of `argument_tuples` when the current transaction commits.

    A thread sends them, so that an unresponsive broker blocks neither a page nor a call whose deadline is running.
    """

    def start_sending() -> None:
        # Imported on first use, because most commands send nothing and Celery takes 0.1 s to load.
        app = import_string(settings.CELERY_APP)
        threading.Thread(target=send_messages, args=[app], daemon=True).start()

    def send_messages(app: Celery) -> None:
        try:
            for arguments in argument_tuples:
                app.send_task(task_name, arguments, queue=queue, expires=_MESSAGE_TTL_SECONDS)
        except Exception:
            _logger.exception("Cannot enqueue the task %s. The worker's schedule will find the work.", task_name)

    if argument_tuples:
        transaction.on_commit(start_sending, robust=True)
