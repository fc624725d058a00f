"""Pairs whose Terraform address is unknown: the assumed direction, and the provider's label."""

import pytest

from replication.integrations.netapp.names import compute_pair_key
from replication.inventory.domain import changes
from replication.terraform.domain.required_change import RequiredChange
from replication.terraform.selectors.mirror_transitions import get_mirror_transitions
from replication.terraform.selectors.tasks import (
    get_pairs_with_open_task,
    list_job_task_statuses,
)
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE
from tests.terraform.helpers import (
    PAIR_PAGE_PATH,
    close_task_as_operator,
    get_task_status,
    run_out_of_band_operations,
    submit_address_form,
    wait_for_state_propagation,
)
from tests.terraform.plan_builders import (
    REPLICATION_ADDRESS,
    build_plan,
    build_replication_change,
)

PROVIDER_LABEL = {"goog-terraform-provisioned": "true"}


def add_labelled_pair(harness, label_option="replication_labels"):
    (pair,) = harness.add_pairs("cad", **{label_option: PROVIDER_LABEL})
    return pair


@pytest.mark.parametrize(
    ("verbs", "expected_change"),
    [
        (("stop", "reverse"), RequiredChange.REIMPORT),
        (("stop", "reverse", "stop"), RequiredChange.PREVENT_RESUME),
        (("stop", "resume"), RequiredChange.PREVENT_STOP),
        (("stop", "reverse", "stop", "reverse"), RequiredChange.PREVENT_STOP),
    ],
)
def test_form_preselects_original_source_after_out_of_band_changes(harness, verbs, expected_change):
    run_out_of_band_operations(harness, *verbs)
    context = harness.create_client("operator").get(PAIR_PAGE_PATH).context
    assert (context["form"]["target_volume"].value(), context["task_status"].required_change) == (
        SOURCE,
        expected_change,
    )


@pytest.mark.slow
def test_failback_needs_no_import_unless_first_reimport_was_applied(harness):
    harness.promote_and_write()
    harness.run_job("reverse-resume", DESTINATION)
    wait_for_state_propagation(harness)
    job = harness.run_job("switchover", SOURCE)
    harness.start_next_stage(job, is_attested=True, comment="")
    harness.run_for_duration(7)
    assert harness.get_job_status(job) == "done"
    assert list_job_task_statuses(job)[0].required_change == RequiredChange.PREVENT_STOP
    assert "If you applied a re-import" in harness.create_client("viewer").get(job.get_absolute_url()).text
    submit_address_form(harness, target_volume=DESTINATION)
    assert list_job_task_statuses(job)[0].required_change is RequiredChange.REIMPORT


@pytest.mark.slow
@pytest.mark.parametrize("label_option", ["replication_labels", "labels"])
def test_provider_label_opens_task_after_promote_until_operator_closes_it(harness, label_option):
    key, source, destination = add_labelled_pair(harness, label_option)
    assert not get_pairs_with_open_task()
    harness.run_job("promote", {key: destination, PAIR_KEY: DESTINATION})
    assert [pair.key for pair in get_pairs_with_open_task()] == [compute_pair_key(source, destination)]
    assert "has not caught up" in harness.create_client("viewer").get(f"/pairs/{key}/").text
    close_task_as_operator(harness, key)
    assert not get_pairs_with_open_task()
    harness.run_job("reverse-resume", {key: destination})
    assert get_task_status(get_pairs_with_open_task().get().key).required_change is RequiredChange.REIMPORT


@pytest.mark.slow
def test_first_plan_does_not_close_task_opened_by_provider_label(harness, tfcheck_server, run_tfcheck):
    key, source, destination = add_labelled_pair(harness)
    harness.run_job("pause", {key: source})
    harness.run_job("resume", {key: source})
    report = run_tfcheck(build_plan(build_replication_change(target_volume=source, endpoints=(source, destination))))
    assert report["open_tasks"] == [{"pair": key, "address": REPLICATION_ADDRESS, "closed_by": "operator"}]


@pytest.mark.slow
def test_applied_reimport_closes_task_opened_by_provider_label(harness, tfcheck_server, run_tfcheck):
    key, source, destination = add_labelled_pair(harness)
    harness.run_job("promote", {key: destination})
    harness.run_job("reverse-resume", {key: destination})
    assert get_pairs_with_open_task()
    run_tfcheck(build_plan(build_replication_change(target_volume=destination, endpoints=(destination, source))))
    assert (get_pairs_with_open_task().count(), harness.get_audit_events("terraform")[-1]) == (0, "terraform.closed")


@pytest.mark.slow
def test_clearing_address_of_labelled_pair_closes_its_task(harness):
    key, source, destination = add_labelled_pair(harness)
    harness.run_job("promote", {key: destination})
    submit_address_form(harness, key, target_volume=source)
    assert get_task_status(key).address == REPLICATION_ADDRESS
    harness.create_client("operator").post(f"/pairs/{key}/terraform/address/clear/")
    assert not get_pairs_with_open_task()
    assert get_task_status(key).address == ""


def test_operator_closes_task_of_labelled_pair_in_browser(harness, open_browser):
    key, _, destination = add_labelled_pair(harness)
    run_out_of_band_operations(harness, "stop", "reverse")
    operator = open_browser("operator", PAIR_PAGE_PATH)
    operator.expect_text("Add these blocks")
    operator.audit_page("terraform-out-of-band-reverse")
    operator.page.get_by_label("Address of the replication").fill(REPLICATION_ADDRESS)
    operator.click_button("Save")
    operator.expect_text("1 open task")

    harness.run_job("promote", {key: destination})
    operator.open_path("/terraform/")
    operator.audit_page("terraform-label-tasks")
    operator.click_link("orders-cad")
    operator.expect_text("goog-terraform-provisioned")
    operator.page.get_by_text("Close the task", exact=True).click()
    operator.audit_page("terraform-label")
    operator.click_button("These changes are merged and applied")
    operator.expect_text("Closed 1 Terraform task")


def test_reverse_is_detected_independently_of_audit_summary(harness, monkeypatch):
    monkeypatch.setattr(changes, "_describe_state_differences", lambda pair, end: ["Changed."])
    run_out_of_band_operations(harness, "stop", "reverse", "stop")
    assert [transition.is_reverse for transition in get_mirror_transitions([PAIR_KEY])[PAIR_KEY]] == [
        False,
        True,
        False,
    ]
