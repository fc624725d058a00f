"""The hooks that the job engine calls for a drill's job."""

from collections.abc import Sequence

from replication.audit.writer import AuditTransaction
from replication.common.formatting import format_count
from replication.drills.domain import DrillResult
from replication.drills.selectors import get_keys_under_test, list_unresumed_pair_keys
from replication.drills.services.measurements import record_drill_measurements
from replication.inventory.domain.pair_state import PairState
from replication.jobs.extensions import JobExtension
from replication.jobs.models import Job, Step


class DrillJobExtension(JobExtension):
    def record_ended_steps(
        self, transaction: AuditTransaction, job: Job, steps: Sequence[tuple[Step, PairState]]
    ) -> None:
        record_drill_measurements(transaction, job, steps)

    def describe_result(self, job: Job) -> str:
        if failure_count := job.drills.filter(result=DrillResult.FAILED).count():
            return f"The tester says that the copy did not work for {format_count(failure_count, 'pair')}."
        return ""

    def get_keys_under_test(self, job: Job) -> set[str]:
        return get_keys_under_test(job)

    def get_tested_keys(self, job: Job) -> set[str]:
        return set(job.drills.values_list("pair", flat=True))

    def list_unresumed_keys(self, job: Job) -> list[str]:
        return list_unresumed_pair_keys(job)
