"""Polls by the polling worker, from the request for one until its last row is stored."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

from benchmarks.baselines import list_all_replications, send_concurrent_reads
from benchmarks.deployment import Deployment, create_deployment
from benchmarks.emulator import MEASURED_BEHAVIOUR, RemoteEmulator, count_calls, list_project_ids, start_emulator
from benchmarks.probes import (
    analyze_database,
    count_pairs_read_since,
    start_poll,
    suspend_polling,
    wait_for_data,
    wait_for_poll_end,
)
from benchmarks.report import Report
from replication.emulator.cloud import Cloud
from replication.emulator.fleets import build_large_fleet

PAIR_COUNT = 1000
PROJECT_COUNT = 12
LARGE_PAIR_COUNT = 10_000
LARGE_PROJECT_COUNT = 40
# Four of the fleet's seven routes include it.
HANGING_LOCATION = "us-central1"


@dataclass(frozen=True, order=True)
class PollMeasurement:
    seconds: float
    call_count: int
    megabytes: float = 0
    # As a fraction of one core.
    emulator_cpu_usage: float = 0

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.call_count:,} calls"


def run_benchmark(report: Report, stacks: Sequence[str]) -> None:
    with (
        start_emulator(partial(build_large_fleet, PAIR_COUNT, PROJECT_COUNT)) as emulator,
        start_emulator(partial(build_large_fleet, LARGE_PAIR_COUNT, LARGE_PROJECT_COUNT)) as large_emulator,
    ):
        report.print_heading(f"Poll baselines, {PAIR_COUNT:,} pairs in {PROJECT_COUNT} projects")
        capacity = _measure_emulator_capacity(emulator)
        report.print_result("The emulator can answer", f"{capacity:,.0f} calls a second")
        baselines = {thread_count: _measure_script(emulator, thread_count) for thread_count in (20, 64, 256)}
        for thread_count, baseline in baselines.items():
            report.print_result(f"SDK script, {thread_count} threads", str(baseline))
        large_emulator.set_behaviour(MEASURED_BEHAVIOUR)
        for stack in stacks:
            report.print_heading(f"Poll, {stack}")
            with create_deployment(stack, emulator, emulator(list_project_ids)) as deployment:
                steady_poll = _report_small_fleet(report, deployment, emulator, baselines)
                _report_emulator_load(report, steady_poll, capacity)
                _report_hanging_location(report, deployment, emulator)
            with create_deployment(stack, large_emulator, large_emulator(list_project_ids)) as deployment:
                large_poll = _report_large_fleet(report, deployment, large_emulator, steady_poll)
                _report_emulator_load(report, large_poll, capacity)


def _report_small_fleet(
    report: Report, deployment: Deployment, emulator: RemoteEmulator, baselines: dict[int, PollMeasurement]
) -> PollMeasurement:
    """Return the median steady poll. `baselines` has the script's measurements by thread count."""
    _serve_without_polling(deployment)
    report.print_result(f"First poll, {PAIR_COUNT:,} pairs", str(_measure_poll(deployment, emulator, PAIR_COUNT)))
    steady_poll = sorted(_measure_poll(deployment, emulator, PAIR_COUNT) for _ in range(5))[2]
    report.print_result("Steady poll, median of 5", str(steady_poll))
    speedups = {thread_count: baseline.seconds / steady_poll.seconds for thread_count, baseline in baselines.items()}
    result = ", ".join(f"{speedup:.1f}×" for speedup in speedups.values())
    report.check_targets("  as fast as 20, 64 and 256 threads", result, {"at least 2× 64": speedups[64] >= 2})
    call_ratio = steady_poll.call_count / baselines[64].call_count
    report.check_targets("  ratio to the script's calls", f"{call_ratio:.2f}×", {"at most 0.55×": call_ratio <= 0.55})
    return steady_poll


def _report_large_fleet(
    report: Report, deployment: Deployment, emulator: RemoteEmulator, small_poll: PollMeasurement
) -> PollMeasurement:
    """Return the median steady poll."""
    _serve_without_polling(deployment)
    first_poll = _measure_poll(deployment, emulator, LARGE_PAIR_COUNT)
    report.print_result(f"First poll, {LARGE_PAIR_COUNT:,} pairs in {LARGE_PROJECT_COUNT} projects", str(first_poll))
    deployment.run_probe(analyze_database)
    steady_poll = sorted(_measure_poll(deployment, emulator, LARGE_PAIR_COUNT) for _ in range(3))[1]
    ratio = steady_poll.seconds / small_poll.seconds
    result = f"{steady_poll}, {ratio:.1f}× the small one"
    report.check_targets("Steady poll, median of 3", result, {"at most 10×": ratio <= 10})
    megabytes = max(first_poll.megabytes, steady_poll.megabytes)
    report.check_targets("  largest process", f"{megabytes:.0f} MB", {"under 500 MB": megabytes < 500})
    return steady_poll


def _report_emulator_load(report: Report, poll: PollMeasurement, capacity: float) -> None:
    """Show that the emulator, which serves `capacity` calls a second, was not the bottleneck."""
    utilization = poll.call_count / poll.seconds / capacity
    result = f"{utilization:.0%} of its calls a second, {poll.emulator_cpu_usage:.0%} of a core"
    report.check_targets("  load on the emulator", result, {"under 80% of a core": poll.emulator_cpu_usage < 0.8})


def _report_hanging_location(report: Report, deployment: Deployment, emulator: RemoteEmulator) -> None:
    healthy_seconds = []
    hanging_seconds = []
    for _ in range(5):
        healthy_seconds.append(max(_measure_unaffected_locations(deployment, emulator, is_hanging=False)))
        hanging_seconds.append(max(_measure_unaffected_locations(deployment, emulator, is_hanging=True)))
    ratio = median(hanging_seconds) / median(healthy_seconds)
    result = f"{median(hanging_seconds):.2f} s against {median(healthy_seconds):.2f} s, {ratio:.2f}×"
    report.check_targets("One region hanging: the others' pairs and volumes", result, {"at most 1.1×": ratio <= 1.1})
    pair_seconds, volume_seconds = _measure_unaffected_locations(
        deployment, emulator, is_hanging=True, wildcard_hangs=True
    )
    result = f"pairs {pair_seconds:.2f} s, volumes {volume_seconds:.2f} s"
    report.print_result("  if listings of all locations hang too", result)


def _measure_poll(deployment: Deployment, emulator: RemoteEmulator, expected_pair_count: int) -> PollMeasurement:
    _replenish_quota(emulator)
    initial_call_count = emulator(count_calls)
    initial_cpu_seconds = emulator.get_cpu_seconds()
    requested_at = deployment.run_probe(start_poll)
    poll_end = deployment.run_probe.submit(wait_for_poll_end, requested_at)
    megabytes = 0.0
    while not poll_end.done():
        megabytes = max(megabytes, deployment.get_max_process_megabytes())
        time.sleep(0.25)
    seconds = poll_end.result()
    call_count = emulator(count_calls) - initial_call_count
    cpu_usage = (emulator.get_cpu_seconds() - initial_cpu_seconds) / seconds
    assert deployment.run_probe(count_pairs_read_since, requested_at) == expected_pair_count
    deployment.wait_until_idle()
    return PollMeasurement(seconds, call_count, max(megabytes, deployment.get_max_process_megabytes()), cpu_usage)


def _measure_script(emulator: RemoteEmulator, thread_count: int) -> PollMeasurement:
    _replenish_quota(emulator)
    project_ids = emulator(list_project_ids)
    initial_call_count = emulator(count_calls)
    start_time = time.perf_counter()
    assert list_all_replications(emulator.address, project_ids, thread_count) == 2 * PAIR_COUNT
    return PollMeasurement(time.perf_counter() - start_time, emulator(count_calls) - initial_call_count)


def _measure_emulator_capacity(emulator: RemoteEmulator) -> float:
    """Return the number of calls that the emulator serves per second."""
    call_count = 5000
    emulator.set_behaviour(replace(MEASURED_BEHAVIOUR, quota_per_minute=None))
    start_time = time.perf_counter()
    send_concurrent_reads(emulator.address, "projects/fleet-00/locations/us-east4/volumes/vol-00000", call_count)
    calls_per_second = call_count / (time.perf_counter() - start_time)
    emulator.set_behaviour(MEASURED_BEHAVIOUR)
    return calls_per_second


def _measure_unaffected_locations(
    deployment: Deployment, emulator: RemoteEmulator, *, is_hanging: bool, wildcard_hangs: bool = False
) -> tuple[float, float]:
    """Return the seconds until the pairs, and until the volumes, outside `HANGING_LOCATION` are stored."""
    _replenish_quota(emulator)
    emulator.set_behaviour(replace(MEASURED_BEHAVIOUR, wildcard_hangs=wildcard_hangs))
    if is_hanging:
        emulator(Cloud.take_down, HANGING_LOCATION, "hang")
    requested_at = deployment.run_probe(start_poll)
    seconds = deployment.run_probe(wait_for_data, requested_at, HANGING_LOCATION)
    emulator(Cloud.bring_back, HANGING_LOCATION)
    deployment.run_probe(wait_for_poll_end, requested_at)
    deployment.wait_until_idle()
    return seconds


def _replenish_quota(emulator: RemoteEmulator) -> None:
    emulator(Cloud.advance, 60)


def _serve_without_polling(deployment: Deployment) -> None:
    deployment.run_probe(suspend_polling)
    deployment.start_server()
