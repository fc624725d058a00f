"""Failing over out of a region that hangs, through the web server and the workers, timed at the emulator."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

from benchmarks.baselines import list_replication_names, stop_replications
from benchmarks.deployment import Deployment, create_deployment
from benchmarks.emulator import (
    INSTANT_BEHAVIOUR,
    MEASURED_BEHAVIOUR,
    OPERATION_SECONDS,
    RemoteEmulator,
    are_all_writable,
    get_first_stop_time,
    get_last_writable_time,
    start_emulator,
)
from benchmarks.fleets import OUTAGE_LOCATION, add_pairs, build_project_ids
from benchmarks.http_client import simulate_tabs
from benchmarks.probes import poll_all_pairs, start_poll, wait_for_job, wait_for_poll_start, wait_until
from benchmarks.report import Report, compute_p95
from replication.emulator.cloud import Cloud

# AWS's published figure for its Region switch.
SCRIPT_CONCURRENCY = 20
_JOB_PATH = "{job}"
TAB_PATHS = [_JOB_PATH] * 25 + ["/"] * 15 + ["/pairs/"] * 5 + ["/attention/"] * 5


@dataclass(frozen=True)
class FailoverTimings:
    check_seconds: float
    submit_seconds: float
    # These three count from the approval.
    first_call_seconds: float
    writable_seconds: float
    job_end_seconds: float
    # Of each refresh by an open tab.
    fetch_seconds: list[float]

    def __str__(self) -> str:
        return f"{self.writable_seconds:.1f} s, {self.writable_seconds / OPERATION_SECONDS:.2f}× one operation"


def run_benchmark(report: Report, stacks: Sequence[str]) -> None:
    # The script mostly waits for two minutes, so it runs concurrently, against a second emulator.
    with start_emulator() as emulator, start_emulator() as script_emulator, ThreadPoolExecutor(1) as pool:
        script = pool.submit(_measure_script, script_emulator)
        timings_by_stack = {
            stack: _run_scenario(emulator, stack, "few", outage_pair_count=80, other_pair_count=920) for stack in stacks
        }
        report.print_heading("Promote baseline")
        report.print_result(f"SDK script, 80 pairs, {SCRIPT_CONCURRENCY} at a time", f"{script.result():.1f} s")
        for stack, timings in timings_by_stack.items():
            report.print_heading(f"Promote, {stack}")
            report.check_targets(
                "80 of 1,000 pairs, approval to last volume writable",
                str(timings),
                {"at most 1.1×": timings.writable_seconds <= 1.1 * OPERATION_SECONDS},
            )
            report.print_result("  against the script", f"{script.result() / timings.writable_seconds:.1f}× as fast")
            report.check_targets(
                "  approval to first call, during a poll",
                f"{timings.first_call_seconds:.2f} s",
                {"under 1 s": timings.first_call_seconds < 1},
            )
            _report_large_failover(report, emulator, stack)


def measure_failover(
    deployment: Deployment,
    emulator: RemoteEmulator,
    volume_names: Sequence[str],
    *,
    approval_delay_seconds: float = 0,
    is_during_poll: bool = False,
    tab_paths: Sequence[str] = (),
    waits_for_job_end: bool = True,
) -> FailoverTimings:
    """Request and approve a failover out of `OUTAGE_LOCATION`, which makes `volume_names` writable."""
    operator = deployment.sign_in("operator")
    approver = deployment.sign_in("approver")
    start_time = time.perf_counter()
    review_page = operator.review_location_failover(OUTAGE_LOCATION)
    review_time = time.perf_counter()
    request_url = operator.submit_plan(review_page).url
    submit_seconds = time.perf_counter() - review_time
    request_page = approver.get(request_url)
    time.sleep(approval_delay_seconds)
    fetch_seconds: list[float] = []
    with ExitStack() as tabs:
        tabs.enter_context(simulate_tabs(operator, [path for path in tab_paths if path != _JOB_PATH], fetch_seconds))
        if is_during_poll:
            deployment.run_probe(start_poll)
            deployment.run_probe(wait_for_poll_start)
        approved_at = emulator(Cloud.now)
        job_page = approver.approve_request(request_page)
        tabs.enter_context(simulate_tabs(operator, [job_page.url] * tab_paths.count(_JOB_PATH), fetch_seconds))
        wait_until(lambda: emulator(are_all_writable, volume_names), interval_seconds=1)
        ended_at = deployment.run_probe(wait_for_job) if waits_for_job_end else emulator(Cloud.now)
    return FailoverTimings(
        check_seconds=review_time - start_time,
        submit_seconds=submit_seconds,
        first_call_seconds=(emulator(get_first_stop_time, volume_names) - approved_at).total_seconds(),
        writable_seconds=(emulator(get_last_writable_time, volume_names) - approved_at).total_seconds(),
        job_end_seconds=(ended_at - approved_at).total_seconds(),
        fetch_seconds=fetch_seconds,
    )


def _report_large_failover(report: Report, emulator: RemoteEmulator, stack: str) -> None:
    timings = _run_scenario(emulator, stack, "alone", outage_pair_count=1000)
    report.check_targets(
        "1,000 pairs, approval to last volume writable",
        str(timings),
        {"at most 1.5×": timings.writable_seconds <= 1.5 * OPERATION_SECONDS},
    )
    report.check_targets(
        "  fresh checks and review page", f"{timings.check_seconds:.1f} s", {"under 10 s": timings.check_seconds < 10}
    )
    report.print_result("  confirming and submitting", f"{timings.submit_seconds:.1f} s")
    report.print_result("  approval to first call", f"{timings.first_call_seconds:.2f} s")
    report.print_result("  approval to the job's end", f"{timings.job_end_seconds:.1f} s")

    with_tabs = _run_scenario(emulator, stack, "watched", outage_pair_count=1000, tab_paths=TAB_PATHS)
    ratio = max(
        with_tabs.job_end_seconds / timings.job_end_seconds, with_tabs.writable_seconds / timings.writable_seconds
    )
    report.check_targets(
        f"The same with {len(TAB_PATHS)} open browsers",
        f"writable {with_tabs.writable_seconds:.1f} s, end {with_tabs.job_end_seconds:.1f} s, {ratio:.2f}×",
        {"at most 1.1×": ratio <= 1.1},
    )
    p95_ms = 1000 * compute_p95(with_tabs.fetch_seconds)
    report.check_targets(
        f"  p95 of their {len(with_tabs.fetch_seconds):,} fetches", f"{p95_ms:.0f} ms", {"under 300 ms": p95_ms < 300}
    )


def _run_scenario(
    emulator: RemoteEmulator,
    stack: str,
    name: str,
    *,
    outage_pair_count: int,
    other_pair_count: int = 0,
    tab_paths: Sequence[str] = (),
) -> FailoverTimings:
    """Use new projects, which have their whole quota and no operations from an earlier scenario."""
    project_ids = build_project_ids(12, f"{name}-{stack[:2]}")
    emulator(Cloud.bring_back, OUTAGE_LOCATION)
    emulator.set_behaviour(INSTANT_BEHAVIOUR)
    volume_names = emulator(
        add_pairs, project_ids, outage_pair_count=outage_pair_count, other_pair_count=other_pair_count
    )
    with create_deployment(stack, emulator, project_ids) as deployment:
        deployment.run_probe(poll_all_pairs)
        emulator.set_behaviour(MEASURED_BEHAVIOUR)
        deployment.start_server()
        emulator(Cloud.take_down, OUTAGE_LOCATION, "hang")
        return measure_failover(
            deployment,
            emulator,
            volume_names,
            is_during_poll=other_pair_count > 0,
            tab_paths=tab_paths,
            waits_for_job_end=other_pair_count == 0,
        )


def _measure_script(emulator: RemoteEmulator) -> float:
    """Return the seconds that the baseline script takes to make 80 volumes writable."""
    volume_names = emulator(add_pairs, build_project_ids(12, "script"), outage_pair_count=80)
    replication_names = list_replication_names(emulator.address, volume_names)
    emulator.set_behaviour(MEASURED_BEHAVIOUR)
    emulator(Cloud.take_down, OUTAGE_LOCATION, "hang")
    started_at = emulator(Cloud.now)
    stop_replications(emulator.address, replication_names, SCRIPT_CONCURRENCY)
    return (emulator(get_last_writable_time, volume_names) - started_at).total_seconds()
