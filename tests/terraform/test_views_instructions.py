"""The Terraform instructions on the pages and in the download, the address form, and closing a task."""

import re

import pytest
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import connection
from django.test.utils import CaptureQueriesContext

from replication.audit.models import AuditEntry
from replication.terraform.domain.hcl import quote_string
from replication.terraform.domain.plan_summary import REPLICATION_RESOURCE_TYPE
from replication.terraform.forms import ResourceAddressField
from replication.terraform.models import TerraformResource
from replication.terraform.selectors.tasks import get_pairs_with_open_task
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE
from tests.terraform.helpers import (
    PAIR_PAGE_PATH,
    download_job_changes,
    promote_and_reverse,
    submit_address_form,
)
from tests.terraform.plan_builders import REPLICATION_ADDRESS, VOLUME_ADDRESS

PREVENT_RESUME_TITLE = "Keep Terraform from resuming"


def get_download_file_name(harness, job):
    response = harness.create_client("viewer").get(f"/jobs/{job.pk}/terraform/file/")
    return response["Content-Disposition"].split('"')[1]


def get_job_page(harness, job):
    return harness.create_client("operator").get(job.get_absolute_url()).text


def submit_close_form(harness, job, page, **fields):
    """Submit the form on `page`, and follow any redirect."""
    fingerprint = re.search(r'name="displayed_fingerprint" value="(\w+)"', page)[1]
    form_data = {"displayed_fingerprint": fingerprint, **fields}
    return harness.create_client("operator").post(f"/jobs/{job.pk}/terraform/close/", form_data, follow=True)


@pytest.mark.slow
@pytest.mark.parametrize(("action", "kept_volume"), [("promote", DESTINATION), ("pause", SOURCE), ("drill", SOURCE)])
def test_job_that_stops_mirror_shows_ignore_changes_edit_from_its_start(harness, action, kept_volume):
    submit_address_form(harness, address=f'module.dr["eu"].{REPLICATION_ADDRESS}[0]')
    job = harness.start_job(action, kept_volume)
    assert PREVENT_RESUME_TITLE in get_job_page(harness, job)
    harness.run_workers()
    assert all(part in get_job_page(harness, job) for part in (PREVENT_RESUME_TITLE, "1 open task"))
    text = download_job_changes(harness, job)
    assert get_download_file_name(harness, job) == f"job-{job.pk}-terraform.txt"
    assert (
        '# In module.dr. This applies to all its instances.\nresource "google_netapp_volume_replication" "orders" {'
        in text
    )
    assert "ignore_changes = [replication_enabled]" in text


@pytest.mark.slow
def test_sync_job_has_no_instructions_and_old_job_has_current_ones(harness):
    assert 'id="terraform"' not in get_job_page(harness, harness.run_job("sync", SOURCE))
    submit_address_form(harness)
    pause_job = harness.run_job("pause", SOURCE)
    harness.run_job("resume", SOURCE)
    assert PREVENT_RESUME_TITLE not in get_job_page(harness, pause_job)
    assert "Keep Terraform from stopping" in get_job_page(harness, pause_job)


@pytest.mark.slow
def test_reimport_blocks_use_replication_id_of_new_source_and_keep_settings(harness):
    harness.cloud.behaviour.distinct_replication_ids = True
    harness.poll()
    submit_address_form(
        harness, description="Orders\r\n${x}", labels='App = "shop", tier:1', second_volume=VOLUME_ADDRESS
    )
    job = promote_and_reverse(harness)
    text = download_job_changes(harness, job)
    assert get_download_file_name(harness, job).endswith(".tf")
    for line in (
        f"from = {REPLICATION_ADDRESS}\n",
        f'id = "{DESTINATION}/replications/orders-replication-peer"',
        'replication_schedule = "DAILY"',
        'description          = "Orders\\n$${x}"',
        '"app"  = "shop"\n    "tier" = "1"',
        '# resource "google_netapp_volume" "orders" {',
    ):
        assert line in text
    assert "destination_volume_parameters" not in text


@pytest.mark.slow
def test_reimport_has_placeholder_for_unknown_address_and_ignores_unknown_description(harness):
    text = download_job_changes(harness, promote_and_reverse(harness))
    assert "from = <the address" in text
    assert "prevent_destroy = true\n    ignore_changes  = [replication_enabled, description]" in text
    assert not get_pairs_with_open_task()


@pytest.mark.slow
def test_large_job_has_all_pairs_in_download_and_three_on_page(harness):
    def create_reverse_job(*names):
        pairs = harness.add_pairs(*names)
        for key, source, _ in pairs:
            submit_address_form(harness, key, address=f'{REPLICATION_ADDRESS}["{key}"]', target_volume=source)
        kept_volumes = {key: destination for key, _, destination in pairs}
        harness.run_job("promote", kept_volumes)
        return harness.run_job("reverse-resume", kept_volumes)

    def count_resource_queries(job):
        with CaptureQueriesContext(connection) as queries:
            get_job_page(harness, job)
        return sum(TerraformResource._meta.db_table in query["sql"] for query in queries)

    small_job_query_count = count_resource_queries(create_reverse_job("a", "b"))
    job = create_reverse_job(*"cdefghij")
    assert count_resource_queries(job) == small_job_query_count > 0
    page = get_job_page(harness, job)
    assert "5 more pairs are in the download" in page
    assert page.count("import {") == 3
    text = download_job_changes(harness, job)
    assert len(set(re.findall(r"^resource .*", text, re.M))) == text.count("\nmoved {") == 8


@pytest.mark.slow
def test_closing_task_requires_current_fingerprint_and_comment_if_not_applied(harness):
    submit_address_form(harness)
    job = harness.run_job("promote", DESTINATION)
    outdated_page = get_job_page(harness, job)
    harness.run_job("reverse-resume", DESTINATION)
    response = submit_close_form(harness, job, outdated_page, is_applied="true")
    assert response.context["close_form"].has_error(NON_FIELD_ERRORS, "terraform_tasks_changed")
    assert "have changed" in response.text
    assert "Add these blocks to the root module" in response.text
    response = submit_close_form(harness, job, response.text)
    assert response.context["close_form"].has_error("comment", "comment_required")
    assert 'id="id_comment_error"' in response.text
    assert get_pairs_with_open_task()
    response = submit_close_form(harness, job, response.text, comment="It is being retired")
    assert "Closed 1 Terraform task" in response.text
    assert (get_pairs_with_open_task().count(), TerraformResource.objects.get().address) == (0, REPLICATION_ADDRESS)
    assert AuditEntry.objects.get(event="terraform.closed").reason == "It is being retired"


@pytest.mark.slow
def test_closing_task_as_applied_stores_reimport_address(harness):
    submit_address_form(harness)
    job = promote_and_reverse(harness)
    imported_address = re.search(r"to = (\S+)", download_job_changes(harness, job))[1]
    submit_close_form(harness, job, get_job_page(harness, job), is_applied="true")
    assert TerraformResource.objects.get().address == imported_address
    assert TerraformResource.objects.get().target_volume == DESTINATION
    assert "needs no change" in get_job_page(harness, job)


@pytest.mark.slow
def test_address_entered_after_failover_opens_task_and_clearing_it_closes_task(harness):
    harness.promote_and_write()
    submit_address_form(harness)
    viewer = harness.create_client("viewer")
    assert "has not caught up" in viewer.get(f"/pairs/{PAIR_KEY}/").text
    assert PAIR_PAGE_PATH in viewer.get("/terraform/").text
    harness.create_client("operator").post(f"{PAIR_PAGE_PATH}address/clear/")
    assert "Add its address" in viewer.get(f"/pairs/{PAIR_KEY}/").text
    assert harness.get_audit_events("terraform") == ["terraform.learned", "terraform.forgotten"]


@pytest.mark.parametrize(
    ("submitted_text", "expected_address"),
    [
        (f"  '{REPLICATION_ADDRESS}[“eu”]' ", f'{REPLICATION_ADDRESS}["eu"]'),
        ('resource "google_netapp_volume_replication" "orders" {', REPLICATION_ADDRESS),
        (f'module.a["x.y]"].module.b-2.{REPLICATION_ADDRESS}["$${{a}} \\""]',) * 2,
        (VOLUME_ADDRESS, None),
        (f"data.{REPLICATION_ADDRESS}", None),
        (f'{REPLICATION_ADDRESS}["${{file("x")}}"]', None),
        (f'{REPLICATION_ADDRESS}["a\nb"]', None),
        (f"{REPLICATION_ADDRESS}\n}}\nresource", None),
        (f"{REPLICATION_ADDRESS}\0", None),
        (REPLICATION_ADDRESS * 1000, None),
    ],
    ids=range(10),
)
def test_address_field_normalizes_pasted_address_or_rejects_it(submitted_text, expected_address):
    field = ResourceAddressField(REPLICATION_RESOURCE_TYPE, required=True)
    if expected_address:
        assert field.clean(submitted_text) == expected_address
    else:
        with pytest.raises(ValidationError):
            field.clean(submitted_text)


def test_invalid_address_form_has_field_error_and_saves_nothing(harness):
    for field_name, value, expected_code in (
        ("labels", "app", "invalid_label"),
        ("labels", "a=b=c", "invalid_label"),
        ("target_volume", "x", "invalid_choice"),
        ("first_volume", REPLICATION_ADDRESS, "invalid_address"),
    ):
        response = submit_address_form(harness, **{field_name: value})
        assert response.context["form"].has_error(field_name, expected_code)
        assert f'id="id_{field_name}_error"' in response.text
    assert not TerraformResource.objects.exists()


def test_quote_string_escapes_quotes_control_characters_and_templates():
    assert quote_string('a"\\\n\x1b${b}%{c}$${d}$5') == r'"a\"\\\n\U0000001b$${b}%%{c}\u0024\u0024{d}$5"'


def test_operator_sets_address_and_closes_task_in_browser(harness, open_browser):
    operator = open_browser("operator", f"/pairs/{PAIR_KEY}/")
    operator.click_link("Add its address")
    operator.page.get_by_label("Address of the replication").fill("orders")
    operator.click_button("Save")
    operator.expect_text("Nothing was saved")
    operator.audit_page("terraform-form")
    operator.page.get_by_label("Address of the replication").fill(f'module.shop.{REPLICATION_ADDRESS}["eu"]')
    operator.page.get_by_label("Labels").fill("app=shop")
    operator.click_button("Save")
    operator.expect_text("No open task")

    operator.open_path(harness.run_job("promote", DESTINATION).get_absolute_url())
    operator.expect_text("Only an operator closes the task")
    operator.audit_page("terraform-prevent-resume")
    job = harness.run_job("reverse-resume", DESTINATION)
    open_browser("viewer", job.get_absolute_url(), viewport={"width": 390, "height": 800}).audit_page("terraform-phone")
    operator.open_path("/terraform/")
    operator.audit_page("terraform-tasks")
    operator.click_link("orders")
    operator.page.get_by_text("Close the task", exact=True).click()
    operator.expect_text("The applied re-import closes the task")
    operator.audit_page("terraform-reimport")
    operator.click_button("These changes are merged and applied")
    operator.expect_text("Closed 1 Terraform task")
    operator.click_button("Terraform no longer manages it")
    assert not TerraformResource.objects.exists()
