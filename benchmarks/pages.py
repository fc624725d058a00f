"""Every page, fragment and API list through the web server, with a small dataset and a large one."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from benchmarks.dataset import BenchmarkDataset, DatasetSize, create_datasets
from benchmarks.probes import analyze_database
from benchmarks.report import Report, compute_p95
from benchmarks.seeding import extend_observation, seed_channel
from benchmarks.urls import FULL_PAGE_PATHS, get_drill_paths, get_paths_by_name
from replication.accounts.models import User
from replication.plans.domain.plan import MAX_PLAN_PAIRS

SMALL = DatasetSize(100, 4, (50,), 10_000, drill_pair_counts=(25,))
LARGE = DatasetSize(10_000, 40, (50, MAX_PLAN_PAIRS), 1_000_000, drill_pair_counts=(25, MAX_PLAN_PAIRS))
# Each web process compiles a template, and decodes a plan, on first use.
WARM_UP_COUNT = 4
SAMPLE_COUNT = 20


@dataclass(frozen=True)
class Page:
    dataset: BenchmarkDataset
    path: str

    def fetch_body(self) -> bytes:
        return self.dataset.operator.get(self.path, Authorization=f"Bearer {self.dataset.token}").content

    def time_fetch(self) -> float:
        """Return milliseconds."""
        start_time = time.perf_counter()
        self.fetch_body()
        return 1000 * (time.perf_counter() - start_time)

    def count_rows(self) -> int:
        return self.fetch_body().count(b'"key":' if self.path.startswith("/api/") else b"<tr")

    def count_queries(self) -> int | None:
        return self.dataset.deployment.run_probe(_count_queries, self.path, self.dataset.token)


def run_benchmark(report: Report, stacks: Sequence[str]) -> None:
    with create_datasets(stacks, [SMALL, LARGE]) as datasets_by_stack:
        for stack, (small, large) in datasets_by_stack.items():
            for dataset, size in (small, SMALL), (large, LARGE):
                dataset.deployment.run_probe(seed_channel, size.pair_count)
                dataset.deployment.run_probe(extend_observation)
                dataset.deployment.run_probe(analyze_database)
            report.print_heading(f"Pages, {stack}")
            print(f"The p95 with {SMALL}, and with {LARGE}.")
            _compare_pages(report, small, large)


def _compare_pages(report: Report, small: BenchmarkDataset, large: BenchmarkDataset) -> None:
    small_paths = get_paths_by_name(small.failovers[0]) | get_drill_paths(small.drill_job_ids[0])
    large_paths = get_paths_by_name(large.failovers[0]) | get_drill_paths(large.drill_job_ids[0])
    for name, path in FULL_PAGE_PATHS.items():
        assert Page(small, path).count_rows() == Page(large, large_paths[name]).count_rows(), name
    skipped_names = []
    for name, path in large_paths.items():
        small_page = Page(small, FULL_PAGE_PATHS.get(name, small_paths[name]))
        if not _compare_page(report, name, small_page, Page(large, path), has_ratio_target=True):
            skipped_names.append(name)
    largest_failover = large.failovers[1]
    for name, path in (get_paths_by_name(largest_failover) | get_drill_paths(large.drill_job_ids[1])).items():
        shows_one_pair = largest_failover.pair_key in path or largest_failover.volume_name in path
        if path != large_paths[name] and not shows_one_pair:
            label = f"{name}, of {MAX_PLAN_PAIRS:,} pairs"
            _compare_page(report, label, Page(small, small_paths[name]), Page(large, path), has_ratio_target=False)
    print(f"Downloads, or not available by GET: {', '.join(skipped_names)}.")


def _compare_page(report: Report, label: str, small_page: Page, large_page: Page, *, has_ratio_target: bool) -> bool:
    """Time both pages and check the targets. Return False, without timing them, if they are not pages."""
    small_query_count = small_page.count_queries()
    large_query_count = large_page.count_queries()
    if small_query_count is None or large_query_count is None:
        assert small_query_count == large_query_count, label
        return False
    small_times = []
    large_times = []
    # Interleaved, so that other load on the machine affects both.
    for _ in range(WARM_UP_COUNT + SAMPLE_COUNT):
        small_times.append(small_page.time_fetch())
        large_times.append(large_page.time_fetch())
    small_p95 = compute_p95(small_times[WARM_UP_COUNT:])
    large_p95 = compute_p95(large_times[WARM_UP_COUNT:])
    kilobytes = len(large_page.fetch_body()) / 1000
    targets = {
        "under 100 ms": large_p95 < 100,
        "as many queries": small_query_count == large_query_count,
        "under 150 kB": kilobytes < 150,
    }
    if has_ratio_target:
        targets["at most 2×"] = large_p95 <= 2 * small_p95
    result = (
        f"{small_p95:4.0f} ms, {large_p95:4.0f} ms, {large_p95 / small_p95:4.1f}×; "
        f"{small_query_count}, {large_query_count} queries; {kilobytes:.0f} kB; "
        f"median {median(large_times[WARM_UP_COUNT:]):.0f}, first {large_times[0]:.0f}"
    )
    report.check_targets(label, result, targets)
    return True


def _count_queries(path: str, token: str) -> int | None:
    """Return None if `path` is not a page. Downloads are timed with the commands."""
    client = Client(headers={"host": "localhost", "authorization": f"Bearer {token}"})
    client.force_login(User.objects.get(username="operator"))
    response = client.get(path)
    if response.status_code != 200 or "Content-Disposition" in response:
        return None
    with CaptureQueriesContext(connection) as queries:
        client.get(path)
    return len(queries)
