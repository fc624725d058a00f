"""What opens and closes a Terraform task."""

from datetime import timedelta

import pytest
from django.utils import timezone

from replication.audit.models import AuditEntry
from replication.terraform.models import TerraformResource
from replication.terraform.selectors.tasks import (
    get_pairs_with_open_task,
)
from tests.support.assertions import raises_domain_error
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE
from tests.terraform.helpers import (
    PAIR_PAGE_PATH,
    close_task_as_operator,
    get_task_fingerprint,
    promote_and_reverse,
    run_out_of_band_operations,
    wait_for_state_propagation,
)
from tests.terraform.plan_builders import (
    REIMPORT_ADDRESS,
    REPLICATION_ADDRESS,
    build_plan,
    build_reimported_change,
    build_replication_change,
    build_resume_change,
    build_volume_change,
)

pytestmark = pytest.mark.usefixtures("tfcheck_server")
RUNNING = build_replication_change()
STOPPED = build_replication_change(mirror_state="STOPPED")
STOPPING = build_replication_change("update", after={"replication_enabled": False})
AT_OLD_SOURCE = build_replication_change(endpoints=(DESTINATION, SOURCE))
FORGOTTEN = build_replication_change("forget")
IMPORTING = build_reimported_change(importing={})
IMPORTED = build_reimported_change()


@pytest.mark.slow
@pytest.mark.parametrize("actions_on_resource", ["no-op", "update"])
def test_safe_plan_leaves_task_of_stopped_pair_open(harness, run_tfcheck, actions_on_resource):
    run_tfcheck(build_plan(RUNNING))
    harness.promote_and_write()
    report = run_tfcheck(build_plan(build_replication_change(actions_on_resource, "STOPPED")))
    assert (report["exit_code"], get_pairs_with_open_task().count()) == (0, 1)
    assert report["open_tasks"] == [{"pair": PAIR_KEY, "address": REPLICATION_ADDRESS, "closed_by": "operator"}]
    assert f"{report['server']}{PAIR_PAGE_PATH}" in report["notes"][0]
    assert "terraform.closed" not in harness.get_audit_events()


@pytest.mark.slow
def test_safe_plan_leaves_task_of_resumed_pair_open(harness, run_tfcheck):
    """The main branch may still have the `replication_enabled = false` that was set during the stop."""
    run_tfcheck(build_plan(RUNNING))
    harness.pause_and_write()
    harness.run_job("resume", SOURCE)
    assert [task["closed_by"] for task in run_tfcheck(build_plan(RUNNING))["open_tasks"]] == ["operator"]
    close_task_as_operator(harness)


@pytest.mark.slow
def test_safe_plan_keeps_operator_closure(harness, run_tfcheck):
    run_tfcheck(build_plan(RUNNING))
    harness.promote_and_write()
    close_task_as_operator(harness)
    harness.simulate_downtime(hours=1)
    harness.poll()
    assert run_tfcheck(build_plan(STOPPED))["open_tasks"] == []
    assert TerraformResource.objects.get().reconciled_by == "operator"


@pytest.mark.parametrize(("closed_by", "expected_open_count"), [("", 1), ("operator", 0)])
def test_stopped_pair_closed_by_release_0_1_0_is_open_unless_operator_closed_it(
    harness, closed_by, expected_open_count
):
    run_out_of_band_operations(harness, "stop")
    TerraformResource.objects.create(
        pair_id=PAIR_KEY,
        address=REPLICATION_ADDRESS,
        target_volume=SOURCE,
        reconciled_at=timezone.now(),
        reconciled_source=SOURCE,
        was_stopped_when_reconciled=True,
        reconciled_generation=harness.pair_state.generation,
        reconciled_by=closed_by,
    )
    assert get_pairs_with_open_task().count() == expected_open_count


@pytest.mark.slow
def test_only_state_with_applied_reimport_closes_task_of_reversed_pair(harness, run_tfcheck):
    run_tfcheck(build_plan(RUNNING))
    promote_and_reverse(harness)
    old_resource = {"address": REPLICATION_ADDRESS, "mode": "managed", "type": "google_netapp_volume_replication"}
    state_with_old_resource = {"values": {"root_module": {"child_modules": [{"resources": [old_resource]}]}}}
    for inconclusive_plan in (
        build_plan(AT_OLD_SOURCE),
        build_plan(FORGOTTEN),
        build_plan(AT_OLD_SOURCE, IMPORTED),
        build_plan(FORGOTTEN, IMPORTED),
        build_plan(IMPORTING),
        build_plan(FORGOTTEN, IMPORTING),
        build_plan(FORGOTTEN, IMPORTING, build_volume_change("update", after={"capacity_gib": 1})),
        build_plan(IMPORTED, complete=False),
        build_plan(IMPORTED, prior_state=state_with_old_resource),
    ):
        assert run_tfcheck(inconclusive_plan)["open_tasks"] == [
            {"pair": PAIR_KEY, "address": REPLICATION_ADDRESS, "closed_by": "state"}
        ]
    assert run_tfcheck(build_plan(IMPORTED))["notes"] == ["The state shows the applied re-import, which closed 1 task."]
    assert get_pairs_with_open_task().count() == 0
    assert TerraformResource.objects.get().address == REIMPORT_ADDRESS
    assert AuditEntry.objects.get(event="terraform.closed").details["evidence"] == "state"


@pytest.mark.slow
def test_applied_reimport_does_not_close_task_of_later_stop_and_resume(harness, run_tfcheck):
    run_tfcheck(build_plan(RUNNING))
    promote_and_reverse(harness)
    wait_for_state_propagation(harness)
    assert harness.run_job("pause", DESTINATION).status == "done"
    assert harness.run_job("resume", DESTINATION).status == "done"
    assert [task["closed_by"] for task in run_tfcheck(build_plan(IMPORTED))["open_tasks"]] == ["operator"]


@pytest.mark.slow
def test_plan_older_than_out_of_band_failback_does_not_close_task(harness, run_tfcheck):
    old_plan = build_plan(RUNNING, timestamp=(timezone.now() - timedelta(seconds=1)).isoformat())
    run_tfcheck(old_plan)
    run_out_of_band_operations(harness, "stop", "reverse")
    assert run_tfcheck(build_plan(IMPORTED))["open_tasks"] == []
    run_out_of_band_operations(harness, "stop", "reverse")
    assert [task["closed_by"] for task in run_tfcheck(old_plan)["open_tasks"]] == ["state"]


@pytest.mark.slow
def test_reimport_applied_from_unmerged_branch_needs_operator_once_main_is_checked(harness, run_tfcheck):
    run_tfcheck(build_plan(RUNNING))
    run_out_of_band_operations(harness, "stop", "reverse")
    run_tfcheck(build_plan(build_reimported_change("delete")))
    assert [task["closed_by"] for task in run_tfcheck(build_plan(IMPORTED))["open_tasks"]] == ["operator"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("unsafe_plan", "expected_kind"),
    [
        (build_plan(build_reimported_change("delete")), "destroys-replication"),
        (build_plan(build_reimported_change("update", after={"replication_enabled": False})), "stops-mirror"),
        (build_plan(build_volume_change("update", after={"capacity_gib": 1}), complete=False), "changes-destination"),
    ],
)
def test_unsafe_plan_reopens_task_closed_by_state_and_safe_plan_leaves_it_open(
    harness, run_tfcheck, unsafe_plan, expected_kind
):
    run_tfcheck(build_plan(RUNNING))
    run_out_of_band_operations(harness, "stop", "reverse")
    run_tfcheck(build_plan(IMPORTED))
    for plan in (unsafe_plan, unsafe_plan, build_plan(IMPORTED)):
        assert [task["closed_by"] for task in run_tfcheck(plan)["open_tasks"]] == ["operator"]
    assert AuditEntry.objects.get(event="terraform.reopened").details["finding"] == expected_kind
    assert expected_kind in harness.create_client("viewer").get(PAIR_PAGE_PATH).text
    close_task_as_operator(harness)


# Older providers leave `replication_enabled` true in the state of a stopped replication, so any edit resumes it.
@pytest.mark.slow
@pytest.mark.parametrize(
    "unsafe_change",
    [build_resume_change(), build_replication_change(mirror_state="STOPPED", before={"replication_enabled": True})],
)
def test_plan_that_would_resume_reopens_task_closed_by_operator(harness, run_tfcheck, unsafe_change):
    run_tfcheck(build_plan(RUNNING))
    run_out_of_band_operations(harness, "stop")
    close_task_as_operator(harness)
    run_tfcheck(build_plan(unsafe_change), "--allow", REPLICATION_ADDRESS)
    run_tfcheck(build_plan(STOPPED))
    assert get_pairs_with_open_task().count() == 1
    assert harness.get_audit_events("terraform").count("terraform.reopened") == 1


@pytest.mark.slow
def test_state_without_reimport_reopens_task_closed_by_operator(harness, run_tfcheck):
    run_tfcheck(build_plan(RUNNING))
    run_out_of_band_operations(harness, "stop", "reverse")
    close_task_as_operator(harness)
    assert [task["closed_by"] for task in run_tfcheck(build_plan(AT_OLD_SOURCE))["open_tasks"]] == ["state"]
    assert harness.get_audit_events("terraform")[-1] == "terraform.reopened"


def test_pair_without_previous_task_gets_one_only_from_plan_that_stops_it(harness, run_tfcheck):
    assert run_tfcheck(build_plan(build_replication_change("delete")))["open_tasks"] == []
    assert len(run_tfcheck(build_plan(STOPPING))["open_tasks"]) == 1


@pytest.mark.slow
def test_operator_cannot_close_task_after_unsafe_plan_that_page_did_not_show(harness, run_tfcheck):
    run_tfcheck(build_plan(RUNNING))
    run_out_of_band_operations(harness, "stop")
    fingerprint = get_task_fingerprint()
    run_tfcheck(build_plan(build_resume_change()))
    with raises_domain_error("terraform_tasks_changed"):
        close_task_as_operator(harness, fingerprint=fingerprint)


def test_out_of_band_resume_does_not_close_task(harness, run_tfcheck):
    run_tfcheck(build_plan(RUNNING))
    run_out_of_band_operations(harness, "stop", "resume")
    assert get_pairs_with_open_task()


@pytest.mark.slow
def test_second_out_of_band_stop_needs_second_closure(harness, run_tfcheck):
    run_tfcheck(build_plan(RUNNING))
    harness.pause_and_write()
    wait_for_state_propagation(harness)
    close_task_as_operator(harness)
    run_out_of_band_operations(harness, "resume", "stop")
    assert get_pairs_with_open_task()


def test_unapplied_moved_block_does_not_change_address(harness, run_tfcheck):
    run_tfcheck(
        build_plan(
            build_replication_change(address=f"{REPLICATION_ADDRESS}_renamed")
            | {"previous_address": REPLICATION_ADDRESS}
        )
    )
    assert TerraformResource.objects.get().address == REPLICATION_ADDRESS


def test_unapplied_import_at_new_source_is_not_recorded(harness, run_tfcheck):
    run_out_of_band_operations(harness, "stop", "reverse")
    run_tfcheck(build_plan(IMPORTING))
    assert not TerraformResource.objects.exists()
