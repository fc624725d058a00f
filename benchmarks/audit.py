"""A very long audit log: the time and peak memory of exporting and verifying it."""

from collections.abc import Sequence

from benchmarks.commands import measure_downloads, measure_verification
from benchmarks.dataset import DatasetSize, create_dataset
from benchmarks.report import Report

SIZE = DatasetSize(100, 4, (50,), 1_000_000)


def run_benchmark(report: Report, stacks: Sequence[str]) -> None:
    for stack in stacks:
        report.print_heading(f"Exporting and verifying, {stack}: {SIZE}")
        with create_dataset(stack, SIZE) as dataset:
            for label, cost in (*measure_downloads(dataset), *measure_verification(dataset)):
                report.check_targets(label, str(cost), {"under 200 MB": cost.megabytes < 200})
