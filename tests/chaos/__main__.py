"""`make chaos`: the regression scenarios, random histories, mutants, and faults against real processes."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from tests.chaos.runner import run_histories, run_mutants

_REGRESSION_TESTS = [
    "tests/steps/test_services_fault_run_regressions.py",
    "tests/steps/test_services_compound_faults.py",
    "tests/steps/test_services_regression_scenarios.py",
]
_COUNT_LABELS = {
    "histories": "histories",
    "faults": "simulated faults",
    "overwrites": "accepted overwrites",
    "drills": "drills ended",
    "holds": "holds committed",
    "break_glass_uses": "uses of break-glass",
    "final_promotes": "final promotes with the source down",
    "out_of_band_races": "races with an out-of-band change",
    "promote_races": "races with a promote",
    "undeclared_restore_losses": "losses after an undeclared in-place restore",
    "violations": "violations",
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--histories", type=int, default=10_000, help="random histories to simulate")
    parser.add_argument("--faults", type=int, default=100, help="faults against real processes; 0 skips them")
    parser.add_argument("--seed", type=int, default=0, help="the first history's seed, and that of the faults")
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="processes that simulate")
    parser.add_argument("--no-mutants", action="store_true", help="skip the mutants and the regression scenarios")
    options = parser.parse_args()

    totals = run_histories(options.histories, options.workers, first_seed=options.seed)
    print(", ".join(f"{totals[name]:,} {label}" for name, label in _COUNT_LABELS.items()), flush=True)
    failure_count = totals["violations"]
    if not options.no_mutants:
        command = [sys.executable, "-m", "pytest", "--quiet", *_REGRESSION_TESTS]
        failure_count += subprocess.run(command, cwd=Path(__file__).parents[2]).returncode != 0
        failure_count += report_mutants(options.workers)
    if options.faults:
        failure_count += report_process_faults(options.faults, options.seed)
    print("FAILED" if failure_count else "Passed")
    return 1 if failure_count else 0


def report_mutants(worker_count):
    """Run the mutants, print the results, and return the number that no history caught."""
    detections = run_mutants(worker_count)
    for name, detection in detections.items():
        print(f"{name}: caught by seed {detection.seed}: {detection.message}" if detection else f"{name}: NOT CAUGHT")
    caught_count = sum(detection is not None for detection in detections.values())
    print(f"{caught_count} of {len(detections)} mutants caught", flush=True)
    return len(detections) - caught_count


def report_process_faults(fault_count, seed):
    """Run the faults against real processes, print the results, and return the number of violations."""
    from tests.chaos.processes.runner import run_process_faults

    injected_count, job_count, violations = run_process_faults(fault_count, seed)
    for violation in violations:
        print(violation)
    print(f"{injected_count:,} faults against processes in {job_count:,} jobs, {len(violations):,} violations")
    return len(violations)


if __name__ == "__main__":
    sys.exit(main())
