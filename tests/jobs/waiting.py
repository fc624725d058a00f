"""Advancing the clock for a job without running each of its steps' polls, which dominate a test's run time."""


def run_workers_after(harness, *, seconds=0, minutes=0):
    """Run the due steps, advance the clock with no decision in between, and run them again. No poll cycle runs."""
    harness.run_workers(seconds=0)
    harness.advance_clock(seconds=seconds, minutes=minutes)
    harness.run_workers(seconds=0)


def run_workers_every(harness, *, seconds, total_minutes):
    """Run the workers every `seconds`, and a poll cycle after every second run, for `total_minutes`."""
    for run_index in range(total_minutes * 60 // seconds):
        run_workers_after(harness, seconds=seconds)
        if run_index % 2:
            harness.poll()


def run_until_five_minute_limit(harness):
    """Advance 299 seconds. The last 64, which include a stop's timeout, follow the step's own poll delays."""
    run_workers_after(harness, seconds=235)
    harness.run_workers(seconds=64)
