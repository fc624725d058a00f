from unittest.mock import Mock

import pytest

from replication.polling.services import scheduler
from tests.support.harness import DESTINATION, SOURCE


@pytest.fixture(autouse=True)
def _skip_assessments(monkeypatch):
    """The readiness assessment is half the cost of a poll, and these tests do not read it."""
    monkeypatch.setattr(scheduler, "run_assessment", Mock())


@pytest.fixture
def job(harness):
    """An open drill, with one write on each volume since the stop."""
    harness.cloud.write(SOURCE, "before")
    harness.cloud.transfer(SOURCE)
    harness.advance_clock(minutes=2)
    harness.poll()
    job = harness.run_job("drill", SOURCE)
    harness.cloud.write(SOURCE, "production")
    harness.cloud.write(DESTINATION, "test")
    return job
