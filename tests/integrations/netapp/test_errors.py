import pytest

from replication.emulator.errors import StatusCode
from replication.integrations.netapp.calls import ApiMethod
from replication.integrations.netapp.types import ErrorCategory
from tests.support.harness import BACKUP, RESUME, SOURCE, STOP


@pytest.mark.parametrize(
    ("status", "expected_cause", "is_definite"),
    [
        ("ABORTED", ErrorCategory.BUSY, True),
        ("OUT_OF_RANGE", ErrorCategory.REFUSED, True),
        ("UNIMPLEMENTED", ErrorCategory.REFUSED, True),
        ("ALREADY_EXISTS", ErrorCategory.REFUSED, True),
        ("UNKNOWN", ErrorCategory.ERROR, False),
        ("INTERNAL", ErrorCategory.ERROR, False),
        ("CANCELLED", ErrorCategory.ERROR, False),
        ("DATA_LOSS", ErrorCategory.ERROR, False),
        ("UNAVAILABLE", ErrorCategory.UNREACHABLE, False),
        ("DEADLINE_EXCEEDED", ErrorCategory.UNREACHABLE, False),
    ],
)
def test_status_of_a_resume_maps_to_a_cause_and_is_not_retried(netapp, status, expected_cause, is_definite):
    netapp.cloud.inject(RESUME, "reject", code=StatusCode[status])
    failure = netapp.send_mutation(ApiMethod.RESUME)
    assert failure.cause == expected_cause
    assert failure.is_definite_rejection == is_definite
    assert netapp.count_calls(RESUME) == 1


def test_backup_that_already_exists_is_indeterminate(netapp):
    netapp.cloud.inject(BACKUP, "reject", code=StatusCode.ALREADY_EXISTS)
    failure = netapp.send_mutation(ApiMethod.BACKUP, f"{SOURCE.project_location}/backupVaults/vault/backups/backup")
    assert failure.cause is ErrorCategory.ERROR


def test_operation_that_ends_with_aborted_is_busy(netapp):
    netapp.cloud.inject(STOP, "fail_before_effect", code=StatusCode.ABORTED)
    name = netapp.send_mutation(ApiMethod.STOP)
    assert netapp.observe_pair(operation_name=name).get_operation(name).error.cause is ErrorCategory.BUSY
