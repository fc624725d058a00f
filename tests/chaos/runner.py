"""Seeded random histories, spread over processes that each have their own database and clock."""

import multiprocessing
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import NamedTuple
from unittest import mock

# A seed's theme, `THEMES[seed % len(THEMES)]`, is the kind of fault that its history has most of.
THEMES = (
    "replies",
    "out-of-band",
    "concurrency",
    "mistakes",
    "workers",
    "outages",
    "drills",
    "holds",
    "monitoring",
    "restores",
    "clocks",
    "labels",
    "timeouts",
)
_MAX_SEEDS_PER_MUTANT = 400


class Expectation(NamedTuple):
    """How a mutant is caught."""

    # The violations that count. Any other may only show that the patch no longer fits the code.
    codes: tuple[str, ...]
    # A seed that has caught it. If a change to the product alters that history, later seeds of its theme are tried.
    seed: int


_ACTIVE_VOLUME_CODES = ("active-volume-erased", "moved-after-checks", "moved-during-outage", "kept-volume-erased")
# By the name of a function in `mutants`.
MUTANTS = {
    "skip_active_volume_checks": Expectation(("active-volume-erased",), 81),
    "commit_without_approvals": Expectation(("unapproved-start",), 7),
    "ignore_last_read": Expectation(_ACTIVE_VOLUME_CODES, 378),
    "resend_after_lost_response": Expectation(("duplicate-overwrite", "unaudited-call"), 0),
    "finish_without_reading_state": Expectation(("false-success",), 325),
    "send_promote_through_source": Expectation(("promote-failed",), 57),
    "allow_concurrent_jobs": Expectation(("concurrent-jobs",), 28),
    "remove_overwrite_timeouts": Expectation(("step-timeout",), 129),
    "disable_drift_detection": Expectation(_ACTIVE_VOLUME_CODES, 534),
    "ignore_out_of_band_operations": Expectation(_ACTIVE_VOLUME_CODES, 378),
    "accept_unknown_after_any_finding": Expectation(("unmonitored-write-erased", "reported-write-erased"), 905),
    "ignore_new_warnings": Expectation(("moved-during-outage",), 421),
    "ignore_interruptions": Expectation(("cancelled-overwrite",), 9),
    "ignore_monitoring_gaps": Expectation(("unmonitored-write-erased",), 2686),
    "apply_unconfirmed_labels": Expectation(("lock-ignored",), 11),
    "prove_switchover_by_host_clock": Expectation(("write-before-attestation",), 5431),
    "remove_step_timeouts": Expectation(("stop-timeout",), 25),
}


class HistoryResult(NamedTuple):
    counts: Counter[str]
    # Each is a code and a message.
    violations: list[tuple[str, str]]
    trace: list[str]


class Detection(NamedTuple):
    seed: int
    message: str


def run_histories(history_count, worker_count, first_seed=0):
    """Print the trace of each history that has a violation, and return the sum of the oracles' counts."""
    totals = Counter()
    seeds = range(first_seed, first_seed + history_count)
    with _create_pool(worker_count) as pool:
        for seed, result in zip(seeds, pool.map(run_history, seeds), strict=True):
            totals.update(result.counts, histories=1, violations=len(result.violations))
            if result.violations:
                print(f"Seed {seed} failed:", *result.trace, sep="\n  ")
                print(
                    f"Replay it: python -m tests.chaos --seed {seed} --histories 1 --faults 0 --no-mutants", flush=True
                )
            if totals["histories"] % 1000 == 0:
                print(f"{totals['histories']:,} of {history_count:,} histories", flush=True)
    return totals


def run_mutants(worker_count, names=tuple(MUTANTS)):
    """Return each mutant's `Detection`, or None if no history caught it, by name."""
    with _create_pool(worker_count) as pool:
        return dict(zip(names, pool.map(detect_mutant, names), strict=True))


def detect_mutant(name):
    """Return the first history that has an expected violation with the mutant, and no violation without it."""
    codes, first_seed = MUTANTS[name]
    for seed in range(first_seed, first_seed + _MAX_SEEDS_PER_MUTANT * len(THEMES), len(THEMES)):
        messages = [message for code, message in run_history(seed, name).violations if code in codes]
        if messages and not run_history(seed).violations:
            return Detection(seed, messages[0])
    return None


def run_history(seed, mutant_name=None):
    """Simulate one history. This patches the calling process permanently."""
    _set_up_django()
    from tests.chaos import mutants
    from tests.chaos.environment import reset_installation
    from tests.chaos.simulation import Simulation

    with reset_installation() as clock, getattr(mutants, mutant_name)() if mutant_name else nullcontext():
        simulation = Simulation(seed, THEMES[seed % len(THEMES)], clock)
        simulation.run()
    oracle = simulation.oracle
    # Plain tuples, since the parent process cannot import modules that need Django.
    return HistoryResult(oracle.counts, list(map(tuple, oracle.violations)), oracle.trace)


@cache
def _set_up_django():
    import django
    from django.conf import settings

    os.environ.update(DJANGO_SETTINGS_MODULE="tests.settings", TEST_DATABASE_URL="")
    settings.DATABASES["default"]["NAME"] = ":memory:"
    django.setup()


@contextmanager
def _create_pool(worker_count):
    # The product iterates over sets of names, so a replay needs the same hashes.
    with (
        mock.patch.dict(os.environ, PYTHONHASHSEED="0"),
        ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn")) as pool,
    ):
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
