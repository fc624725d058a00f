from http.client import HTTPConnection

from django.core.management import CommandError, CommandParser
from django.utils import timezone

from replication.common.runtime.names import JOBS_QUEUE, POLLS_QUEUE, PROCESS_NAMES
from replication.common.runtime.selectors import get_unresponsive_queues
from replication.management.base import DatabaseCommand
from replication.notifications.selectors import get_stale_notifier_heartbeat
from replication.system.selectors.heartbeats import get_queues_with_future_heartbeat


class Command(DatabaseCommand):
    help = "A container's health check: exit 0 if that process is doing its work, and 1 if not."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", choices=PROCESS_NAMES)
        parser.add_argument("--port", type=int, default=8000, help="the web server's, on loopback")

    def handle(self, *, name: str, port: int, **options: object) -> None:
        if name == "web":
            is_alive = _is_web_server_responding(port)
        else:
            is_alive = self.has_tables() and _has_recent_heartbeat(name)
        if not is_alive:
            raise CommandError(f"The {name} process is not answering.")


def _is_web_server_responding(port: int) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200
    except OSError:
        return False


def _has_recent_heartbeat(name: str) -> bool:
    now = timezone.now()
    unresponsive_queues = get_queues_with_future_heartbeat(now)
    if name == "notices":
        return name not in unresponsive_queues and not get_stale_notifier_heartbeat(now)
    unresponsive_queues.update(get_unresponsive_queues(now))
    if name == "beat":
        # A worker records a heartbeat only for a scheduled message, so either heartbeat proves that beat is running.
        return not {POLLS_QUEUE, JOBS_QUEUE} <= unresponsive_queues
    return name not in unresponsive_queues
