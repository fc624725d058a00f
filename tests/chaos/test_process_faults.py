"""The short form of `make chaos`'s run against real processes."""

import pytest

from tests.chaos.processes.faults import WEIGHTS
from tests.chaos.processes.runner import run_process_faults
from tests.support.installation import find_postgres, find_program


@pytest.mark.slow
def test_one_fault_of_each_kind_causes_no_violation():
    find_postgres()
    find_program("redis-server")
    fault_count, job_count, violations = run_process_faults(len(WEIGHTS), seed=1)
    assert violations == []
    assert fault_count == len(WEIGHTS)
    assert job_count > fault_count
