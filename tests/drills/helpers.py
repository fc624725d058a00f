"""Helpers that the tests of the drill services share."""

import pytest

from replication.drills.domain import DrillResult, filter_resumable_pairs
from replication.drills.services.completion import StaleResumePlanError, end_drill, run_resume_checks
from replication.plans.domain.confirmation import get_confirmation_text


def confirm_drill_end(harness, job, resume_plan=None, **overrides):
    """End the drill with valid arguments, except for `overrides`. By default, run fresh checks first."""
    resume_plan = resume_plan or run_resume_checks(job, user=harness.operator)
    resumable_plan = filter_resumable_pairs(resume_plan.plan)
    arguments = {
        "user": harness.operator,
        "result": DrillResult.PASSED,
        "is_attested": True,
        "confirmation_text": get_confirmation_text(resumable_plan) if resumable_plan.pairs else "",
    }
    end_drill(job, digest=resume_plan.digest, **(arguments | overrides))


def run_with_sparse_reads(harness, minutes):
    """Advance the clock by `minutes`, with a poll and one run of the due steps at most 3 minutes apart."""
    harness.run_workers()
    for elapsed_minutes in range(0, minutes, 3):
        harness.advance_clock(minutes=min(3, minutes - elapsed_minutes))
        harness.poll()
        harness.run_workers(seconds=1)


def raises_stale_plan(cause, match=None):
    return pytest.raises(StaleResumePlanError, match=match, check=lambda error: error.cause is cause)
