"""A short run of the random histories and mutants of `make chaos`."""

from itertools import batched

import pytest

from tests.chaos.runner import MUTANTS, THEMES, run_histories, run_mutants

pytestmark = pytest.mark.slow


def test_random_histories_break_no_safety_rule():
    totals = run_histories(2 * len(THEMES), worker_count=1)
    assert totals["violations"] == 0
    assert totals["overwrites"] > totals["histories"] / 4
    assert min(totals["drills"], totals["holds"], totals["final_promotes"]) > 0
    assert totals["faults"] > totals["histories"]


@pytest.mark.parametrize("names", list(batched(MUTANTS, 5, strict=False)), ids="+".join)
def test_histories_catch_mutants(names):
    detections = run_mutants(worker_count=1, names=names)
    assert [name for name, detection in detections.items() if detection is None] == []
