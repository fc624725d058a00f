"""All pairs in one project, where Google's quota of 1,200 calls a minute is the limit."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Barrier

from benchmarks.deployment import create_deployment
from benchmarks.emulator import MEASURED_BEHAVIOUR, count_calls, start_emulator
from benchmarks.fleets import OUTAGE_LOCATION, add_pairs, build_project_ids
from benchmarks.probes import (
    count_pairs_read_since,
    poll_all_pairs,
    resume_polling,
    start_poll,
    suspend_polling,
    wait_for_poll_end,
)
from benchmarks.promote import FailoverTimings, measure_failover
from benchmarks.report import Report
from replication.emulator.cloud import Cloud

CALLS_PER_MINUTE = MEASURED_BEHAVIOUR.quota_per_minute or 0
# The project's pair count, and the seconds from request to approval. A tenth of the pairs are promoted, just after a
# poll has used its part of the quota. For an approval in the same minute, the checks have used the rest.
CASES = ((300, 0), (3000, 61), (3000, 0))


@dataclass(frozen=True)
class Outcome:
    poll_call_count: int
    polled_pair_count: int
    shows_slow_polling: bool
    timings: FailoverTimings


def run_benchmark(report: Report, stacks: Sequence[str]) -> None:
    # The scenarios wait for quota, not for CPU, so they run concurrently.
    barrier = Barrier(len(stacks) * len(CASES))
    with ThreadPoolExecutor(barrier.parties) as pool:
        futures_by_stack = {
            stack: [pool.submit(_run_scenario, stack, *case, barrier) for case in CASES] for stack in stacks
        }
    for stack, futures in futures_by_stack.items():
        report.print_heading(f"All in one project, {stack}")
        smallest_case_seconds = futures[0].result().timings.writable_seconds
        for (pair_count, approval_delay_seconds), future in zip(CASES, futures, strict=True):
            outcome = future.result()
            report.check_targets(
                f"{pair_count:,} pairs: a poll",
                f"{outcome.poll_call_count:,} calls, {outcome.polled_pair_count:,} pairs read",
                {
                    "half the quota": outcome.poll_call_count <= CALLS_PER_MINUTE / 2,
                    "slow polling is shown": outcome.shows_slow_polling == (outcome.polled_pair_count < pair_count),
                },
            )
            targets = {}
            if pair_count > CASES[0][0]:
                targets["at most 10×"] = outcome.timings.writable_seconds <= 10 * smallest_case_seconds
            label = f"  promote {pair_count // 10}, approved after {approval_delay_seconds} s"
            report.check_targets(label, str(outcome.timings), targets)


def _run_scenario(stack: str, pair_count: int, approval_delay_seconds: int, barrier: Barrier) -> Outcome:
    with start_emulator() as emulator:
        project_ids = build_project_ids(1)
        outage_pair_count = pair_count // 10
        volume_names = emulator(
            add_pairs, project_ids, outage_pair_count=outage_pair_count, other_pair_count=pair_count - outage_pair_count
        )
        with create_deployment(stack, emulator, project_ids) as deployment:
            deployment.run_probe(poll_all_pairs)
            deployment.run_probe(suspend_polling)
            emulator.set_behaviour(MEASURED_BEHAVIOUR)
            deployment.start_server()
            barrier.wait(600)
            initial_call_count = emulator(count_calls)
            requested_at = deployment.run_probe(start_poll)
            deployment.run_probe(wait_for_poll_end, requested_at)
            poll_call_count = emulator(count_calls) - initial_call_count
            polled_pair_count = deployment.run_probe(count_pairs_read_since, requested_at)
            shows_slow_polling = "Polling is slowed" in deployment.sign_in("operator").get("/status/").text
            deployment.run_probe(resume_polling)
            emulator(Cloud.take_down, OUTAGE_LOCATION, "hang")
            timings = measure_failover(
                deployment,
                emulator,
                volume_names,
                approval_delay_seconds=approval_delay_seconds,
                waits_for_job_end=False,
            )
            return Outcome(poll_call_count, polled_pair_count, shows_slow_polling, timings)
