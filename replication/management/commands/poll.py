import time
from collections import Counter
from json import dumps

from django.conf import settings
from django.core.management import CommandError, CommandParser
from django.utils import timezone

from replication.common.formatting import format_count
from replication.inventory.models.pairs import Pair
from replication.inventory.selectors.overview import list_read_failures
from replication.management.base import DatabaseCommand
from replication.monitoring.services.assessments import run_assessment
from replication.polling.services.scheduler import poll_all_pairs


class Command(DatabaseCommand):
    help = "Read every project once, without a worker. Exits 0 even if some locations were unreachable."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--json", action="store_true", help="print every pair, for a script")

    def handle(self, *, json: bool, **options: object) -> None:
        if not settings.PROJECTS:
            raise CommandError("Set MIRRORDECK_PROJECTS to the ids of the projects to read, separated by commas.")
        self.prepare_database()
        started_at = time.monotonic()
        poll_all_pairs(on_quota_wait=self._report_quota_wait)
        duration_seconds = round(time.monotonic() - started_at, 3)
        run_assessment()
        pairs = list(Pair.objects.monitored().with_effective_health(timezone.now()).order_by("source", "destination"))
        failures = list_read_failures()
        if json:
            report = {
                "seconds": duration_seconds,
                "unreachable": [failure.name for failure in failures],
                "pairs": [_serialize_pair(pair) for pair in pairs],
            }
            self.stdout.write(dumps(report))
            return
        health_counts = Counter(pair.effective_health for pair in pairs)
        summary = "".join(f", {count} {health}" for health, count in health_counts.most_common())
        self.stdout.write(f"Swept in {duration_seconds} s: {format_count(len(pairs), 'pair')}{summary}.")
        for failure in failures:
            self.stdout.write(f"Not read: {failure.name}: {failure.message}")

    def _report_quota_wait(self, read_count: int) -> None:
        self.stderr.write(f"Waiting a minute to stay within half of Google's quota; {read_count:,} reads to go.")


def _serialize_pair(pair: Pair) -> dict[str, object]:
    """Return one item of `poll --json`, whose keys are public."""
    return {
        "source": pair.source or None,
        "destination": pair.destination or None,
        "live_side": pair.state.active_volume,
        "mirror_state": pair.mirror_state,
        "recovery_point": pair.recovery_point.isoformat() if pair.recovery_point else None,
        "health": pair.effective_health,
        "read_at": pair.read_at.isoformat(),
    }
