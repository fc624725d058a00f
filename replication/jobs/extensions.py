"""Hooks through which a higher feature takes part in the jobs of one action, as drills do."""

from collections.abc import Sequence

from replication.audit.writer import AuditTransaction
from replication.inventory.domain.pair_state import PairState
from replication.jobs.models import Job, Step
from replication.plans.domain.actions import Action


class JobExtension:
    """The default hooks, which do nothing."""

    def record_ended_steps(
        self, transaction: AuditTransaction, job: Job, steps: Sequence[tuple[Step, PairState]]
    ) -> None:
        """Run in the transaction that ends `steps`. Steps without a pair are omitted."""

    def describe_result(self, job: Job) -> str:
        """Return a sentence to add to the notification that `job` has ended, or an empty string."""
        return ""

    def get_keys_under_test(self, job: Job) -> set[str]:
        """Return the pairs whose destination is open for testing."""
        return set()

    def get_tested_keys(self, job: Job) -> set[str]:
        """Return the pairs whose destination has ever been open for testing. They are not offered for a new run."""
        return set()

    def list_unresumed_keys(self, job: Job) -> list[str]:
        """Return the tested pairs that the ended `job` left stopped."""
        return []


_DEFAULT_EXTENSION = JobExtension()
_extensions_by_action_name: dict[str, JobExtension] = {}


def register_job_extension(action: Action, extension: JobExtension) -> None:
    _extensions_by_action_name[action.name] = extension


def get_job_extension(job: Job) -> JobExtension:
    return _extensions_by_action_name.get(job.request.action_name, _DEFAULT_EXTENSION)
