"""The disk space that a pair's full lag history uses."""

from collections.abc import Sequence

from django.db import connection

from benchmarks.deployment import create_deployment
from benchmarks.emulator import start_emulator
from benchmarks.fleets import add_pairs, build_project_ids
from benchmarks.probes import poll_all_pairs
from benchmarks.report import Report
from benchmarks.seeding import seed_lag_history
from replication.inventory.domain.timing import SCHEDULE_INTERVALS
from replication.inventory.models.pairs import Pair

PAIR_COUNT = 300
_SIZE_QUERIES = {
    "sqlite": "SELECT (page_count - freelist_count) * page_size "
    "FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
    "postgresql": "SELECT pg_database_size(current_database())",
}


def _get_database_size() -> int:
    with connection.cursor() as cursor:
        cursor.execute(_SIZE_QUERIES[connection.vendor])
        return int(cursor.fetchone()[0])


def _measure_bytes_per_pair(schedule: str) -> int:
    initial_size = _get_database_size()
    seed_lag_history([schedule])
    return (_get_database_size() - initial_size) // Pair.objects.filter(schedule=schedule).count()


def run_benchmark(report: Report, stacks: Sequence[str]) -> None:
    with start_emulator() as emulator:
        project_ids = build_project_ids(4)
        emulator(add_pairs, project_ids, other_pair_count=PAIR_COUNT)
        for stack in stacks:
            report.print_heading(f"Full history, {stack}")
            with create_deployment(stack, emulator, project_ids) as deployment:
                deployment.run_probe(poll_all_pairs)
                for schedule in SCHEDULE_INTERVALS:
                    report.print_result(
                        schedule, f"{deployment.run_probe(_measure_bytes_per_pair, schedule):,} bytes a pair"
                    )
