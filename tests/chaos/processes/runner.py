"""Seeded faults against real processes on PostgreSQL and Redis, with jobs in flight.

The seed fixes the faults and their order. What each one interrupts depends on the machine's timing.
"""

import os
import random
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import requests

from tests.chaos.processes.checks import CHECKS
from tests.chaos.processes.deployment import FaultDeployment
from tests.chaos.processes.faults import PROMOTING_FAULTS, schedule_faults
from tests.support.installation import wait_until


def run_process_faults(fault_count: int, seed: int) -> tuple[int, int, list[str]]:
    """Return the number of faults injected, the number of jobs run, and the violations. Call it on the main thread."""
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    rng = random.Random(seed)
    faults = schedule_faults(fault_count, rng)
    with ExitStack() as stack:
        # On SIGTERM, unwind the stack, which terminates the child processes.
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, lambda *_: sys.exit(143)))
        directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="mirrordeck-chaos-"))
        deployment = stack.enter_context(FaultDeployment(Path(directory)))
        try:
            deployment.start_all(seed, spare_pair_count=sum(fault in PROMOTING_FAULTS for fault in faults))
        except pytest.skip.Exception as error:
            return 0, 0, [f"No fault was injected: {error}."]
        try:
            _inject_faults(deployment, faults, rng)
        except (AssertionError, requests.RequestException) as error:
            names = deployment.injected_fault_names
            deployment.violations.append(f"The run stopped at fault {len(names)}, {names[-1]}: {error}")
            deployment.redis.terminate()  # the fault may have left it down or frozen
            deployment.redis.start()
        deployment.resume_all_processes()
        deployment.stop_file.touch()
        if deployment.driver.process.wait(60):
            deployment.violations.append("The driver failed, so jobs were not kept in flight.")
        violations = deployment.violations + [violation for check in CHECKS for violation in check(deployment)]
        return (
            len(deployment.injected_fault_names),
            len(deployment.fetch_rows("SELECT 1 FROM replication_job")),
            violations,
        )


def _inject_faults(deployment, faults, rng):
    for fault in faults:
        deployment.injected_fault_names.append(fault.__name__)
        wait_until(deployment.list_active_steps, 60)
        fault(deployment, rng)
        time.sleep(rng.uniform(0.2, 1))
