"""The Celery application: polls and jobs have separate queues, so that a poll never delays a job."""

import os
import time
import warnings
from contextlib import suppress
from datetime import UTC, datetime

from celery import Celery, Task, signals
from celery.exceptions import SecurityWarning
from celery.schedules import schedule
from django.conf import settings
from structlog.contextvars import bind_contextvars, clear_contextvars

from dashboard.broker import TLS_DEFAULTS, FixedRetryConnection
from dashboard.garbage_collection import configure_garbage_collector
from replication.common.runtime.names import JOBS_QUEUE, POLLS_QUEUE

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")
# The warning is about running pickled messages as root, and these messages are JSON.
warnings.filterwarnings("ignore", "You're running the worker with superuser", SecurityWarning)


def _get_monotonic_time() -> datetime:
    """Return the monotonic clock as a datetime. With the host's clock, beat would stall for as long as any setback."""
    return datetime.fromtimestamp(time.monotonic(), UTC)


app = Celery("mirrordeck")
app.set_default()
app.conf.update(
    beat_schedule={
        task: {
            "task": task,
            "schedule": schedule(interval_seconds, nowfun=_get_monotonic_time),
            "options": {"queue": queue, "expires": 10},
        }
        for task, queue, interval_seconds in [
            ("poll", POLLS_QUEUE, 1),
            ("wake", JOBS_QUEUE, 1),
            ("seal", POLLS_QUEUE, 5),
            ("remind", POLLS_QUEUE, 60),
            ("permissions", POLLS_QUEUE, 60),
        ]
    },
    beat_scheduler="celery.beat:Scheduler",
    task_ignore_result=True,
    # Otherwise Celery adds a cleanup entry to the schedule, which uses the host's clock.
    result_expires=None,
    task_publish_retry=False,
    broker_connection_max_retries=None,
    # It cancels only tasks that acknowledge late, and these do not. If unset, each lost connection logs a long warning.
    worker_cancel_long_running_tasks_on_connection_loss=True,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_pool="threads",
    # With a limit, the thread pool acknowledges late and stalls for seconds between messages.
    worker_prefetch_multiplier=0,
)
if settings.REDIS_URL:
    app.amqp.Connection = FixedRetryConnection
    app.conf.update(
        broker_url=settings.REDIS_URL,
        broker_use_ssl=TLS_DEFAULTS if settings.REDIS_URL.lower().startswith("rediss:") else False,
        # `max_retries` is for sending, which fails immediately. Workers and beat reconnect indefinitely.
        broker_transport_options={"socket_connect_timeout": 2, "socket_timeout": 5, "max_retries": 0},
    )
else:
    _broker_directory = settings.DATA_DIR / "broker"
    # `doctor` reports this failure, and it does not affect a command that sends no message.
    with suppress(OSError):
        _broker_directory.mkdir()
    app.conf.update(
        broker_url="filesystem://localhost",
        broker_transport="dashboard.broker:AtomicWriteTransport",
        broker_transport_options={
            **dict.fromkeys(["data_folder_in", "data_folder_out", "control_folder"], str(_broker_directory)),
            "polling_interval": 0.05,
        },
    )


@signals.celeryd_init.connect
def _configure_worker_process(**_: object) -> None:
    configure_garbage_collector()


@signals.task_prerun.connect
def _bind_task_log_context(task: Task[..., object], **_: object) -> None:
    clear_contextvars()
    bind_contextvars(task=task.name)
