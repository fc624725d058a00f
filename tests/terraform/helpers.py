"""Scenario steps that the Terraform tests share."""

from replication.terraform.domain.task_status import compute_task_fingerprint
from replication.terraform.selectors.tasks import list_task_statuses
from replication.terraform.services.tasks import close_terraform_tasks
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE
from tests.terraform.plan_builders import REPLICATION_ADDRESS

PAIR_PAGE_PATH = f"/pairs/{PAIR_KEY}/terraform/"


def promote_and_reverse(harness):
    """Make `DESTINATION` the source, and return the job that reversed the replication."""
    harness.promote_and_write()
    job = harness.run_job("reverse-resume", DESTINATION)
    assert job.status == "done"
    return job


def wait_for_state_propagation(harness):
    """Pass the six minutes during which a read may be stale, with one poll at each end."""
    harness.poll()
    harness.advance_clock(minutes=7)
    harness.poll()


def run_out_of_band_operations(harness, *verbs):
    """Run and poll each operation. This is several times faster than a job, for tests that only need the new state."""
    for verb in verbs:
        harness.cloud.outside(verb, DESTINATION)
        harness.advance_clock(minutes=7)
        harness.poll()


def get_task_status(pair_key=PAIR_KEY):
    (status,) = list_task_statuses([pair_key])
    return status


def get_task_fingerprint(pair_key=PAIR_KEY):
    return compute_task_fingerprint([get_task_status(pair_key)])


def close_task_as_operator(harness, pair_key=PAIR_KEY, *, fingerprint=None):
    closed_count = close_terraform_tasks(
        [pair_key],
        user=harness.operator,
        displayed_fingerprint=fingerprint or get_task_fingerprint(pair_key),
        is_applied=True,
        comment="",
    )
    assert closed_count == 1
    assert not get_task_status(pair_key).is_open


def submit_address_form(harness, pair_key=PAIR_KEY, **fields):
    form_data = {"address": REPLICATION_ADDRESS, "target_volume": SOURCE} | fields
    return harness.create_client("operator").post(f"/pairs/{pair_key}/terraform/address/", form_data)


def download_pair_changes(harness):
    return harness.create_client("viewer").get(f"{PAIR_PAGE_PATH}file/").getvalue().decode()


def download_job_changes(harness, job):
    return harness.create_client("viewer").get(f"/jobs/{job.pk}/terraform/file/").getvalue().decode()
