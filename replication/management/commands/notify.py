import signal
import threading

from replication.management.base import DatabaseCommand
from replication.system.services.notifier import run_notifier


class Command(DatabaseCommand):
    help = "Send notifications and raise alerts until stopped. `mirrordeck serve` runs this."

    def handle(self, **options: object) -> None:
        stop_event = threading.Event()
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, lambda *_: stop_event.set())
        run_notifier(stop_event)
