"""A new step type needs only its own classes, one registration and a template. This one has no pair."""

from copy import deepcopy
from dataclasses import replace
from datetime import timedelta
from unittest import mock

import pytest

from replication.audit.models import AuditEntry
from replication.audit.transaction import audited_transaction
from replication.failover.services import drafts
from replication.failover.services.follow_ups import retry_job
from replication.jobs.domain.step import Prompt, StepPhase, Transition
from replication.jobs.domain.step_type import (
    STEP_TYPES,
    Accepted,
    Delivery,
    OutcomeUnknown,
    PromptOption,
    Rejected,
    StepType,
)
from replication.jobs.services.controls import cancel_job, respond_to_prompt
from replication.jobs.services.drivers import STEP_DRIVERS, StepDriver, register_step_type
from replication.jobs.services.transitions import abandon_open_jobs
from replication.plans.domain.planned_steps import PlannedStep, Stage
from replication.plans.domain.stages import compile_stages
from tests.support.api import create_api_client
from tests.support.harness import DESTINATION, STOP

POLL_DELAY = timedelta(seconds=30)
TEMPLATE = "<p>Receipt: {% if step.outputs %}{{ step.outputs.receipt }}{% endif %}</p>"


def give_up(operator_input):
    return Transition(operator_input.step.finish(StepPhase.FAILED, "Not announced."), None, delay=None)


class AnnouncementStepType(StepType[None, bool]):
    """Posts a message, and is done when the message is visible."""

    name = "test.announce"
    label = "Announcement"
    delivery = Delivery.AT_MOST_ONCE
    completion_timeout = timedelta(minutes=2)
    prompts = {"announcement-rejected": [PromptOption("give-up", "Give up", give_up)]}
    template_name = "announcement.html"

    def decide_transition(self, context, is_visible, now):
        step = context.step
        if step.phase is StepPhase.WAITING:
            timeout = context.job.request_timeout
            return Transition(step.start_attempt("status page", "Posting.", now=now, timeout=timeout), None)
        if is_visible:
            return Transition(step.finish(StepPhase.DONE, "Announced."), None, delay=None)
        if step.phase in (StepPhase.SENDING, StepPhase.UNKNOWN):
            step = replace(step, phase=StepPhase.UNKNOWN, prompt=Prompt.UNKNOWN_OUTCOME)
        return Transition(step, None, POLL_DELAY)

    def apply_response(self, step, pair, response, now):
        if isinstance(response, Rejected):
            return Transition(step.open_prompt("announcement-rejected", response.message), None, delay=None)
        return Transition(replace(step, phase=StepPhase.CONFIRMING, outputs={"receipt": response.operation_name}), None)


class AnnouncementDriver(StepDriver[None, bool]):
    def __init__(self):
        self.sent_texts = []
        self.response = Accepted("R-1")
        self.is_visible = True

    def prepare_reads(self, contexts, now):
        return lambda: dict.fromkeys(contexts, self.is_visible)

    def send_request(self, context):
        self.sent_texts.append(context.parameters["text"])
        return self.response


@pytest.fixture
def driver(settings, tmp_path, monkeypatch):
    """Register the step type, and end every plan with a stage that has one such step."""

    def compile_with_announcement(plan):
        plan = compile_stages(plan)
        stage = Stage("Announce", (PlannedStep("test.announce", parameters={"text": "Failed over"}),))
        return replace(plan, stages=(*plan.stages, stage))

    template_directory = tmp_path / "templates"
    template_directory.mkdir()
    (template_directory / "announcement.html").write_text(TEMPLATE)
    (engine,) = deepcopy(settings.TEMPLATES)
    settings.TEMPLATES = [engine | {"DIRS": [*engine["DIRS"], template_directory]}]
    monkeypatch.setattr(drafts, "compile_stages", compile_with_announcement)
    driver = AnnouncementDriver()
    with mock.patch.dict(STEP_TYPES), mock.patch.dict(STEP_DRIVERS):
        register_step_type(AnnouncementStepType(), driver)
        yield driver


def get_announcement(job):
    return job.steps.without_pair().get()


@pytest.mark.slow
def test_step_runs_in_its_stage_with_planned_parameters_and_is_audited_and_displayed(harness, driver):
    harness.cloud.behaviour.operation_seconds = 15
    job = harness.run_job("promote", DESTINATION)
    assert job.request.plan_json["stages"][1]["steps"][0]["parameters"] == {"text": "Failed over"}
    assert driver.sent_texts == []

    harness.run_workers()

    assert harness.get_job_status(job) == "done"
    assert driver.sent_texts == ["Failed over"]
    entries = AuditEntry.objects.filter(event__startswith="step.", pair_key="").order_by("seq")
    assert [entry.event for entry in entries] == ["step.sending", "step.confirming", "step.done"]
    client = harness.create_client("auditor")
    assert "<p>Receipt: R-1</p>" in client.get(job.get_absolute_url()).text
    for url in (f"/jobs/{job.pk}/report/", f"/jobs/{job.pk}/mounts.csv", "/audit/", job.request.get_absolute_url()):
        assert client.get(url).status_code == 200
    assert create_api_client(harness, "viewer", "read").get(f"/api/v1/jobs/{job.pk}").json()["pairs"] == {"done": 1}


@pytest.mark.slow
def test_own_prompt_is_answered_on_job_page_and_failed_step_is_retried(harness, driver):
    driver.response = Rejected("Too long.")
    job = harness.run_job("promote", DESTINATION)
    client = harness.create_client("operator")
    assert job.status == "stuck"
    assert 'value="give-up"' in client.get(job.get_absolute_url()).text

    form = {"prompt": "announcement-rejected", "response": "give-up", "step_ids": get_announcement(job).id}
    client.post(f"/jobs/{job.pk}/respond/", form)
    assert harness.get_job_status(job) == "failed"

    driver.response = Accepted("R-2")
    assert retry_job(job, user=harness.operator) is None
    harness.run_workers()
    assert harness.get_job_status(job) == "done"
    assert len(harness.get_calls(STOP)) == 1


@pytest.mark.slow
def test_engine_prompts_when_step_exceeds_its_timeout(harness, driver):
    driver.is_visible = False
    job = harness.start_job("promote", DESTINATION)
    harness.run_workers(seconds=160)
    step = get_announcement(job)
    assert step.prompt == "overdue"
    assert len(harness.get_notifications("person-needed")) == 1
    respond_to_prompt(
        job, user=harness.operator, prompt="overdue", response="stop-waiting", comment="", step_ids=[step.id]
    )
    assert harness.get_job_status(job) == "cancelled"


@pytest.mark.slow
def test_engine_does_not_resend_at_most_once_request_even_if_step_type_asks(harness, driver):
    driver.response = OutcomeUnknown("Timed out.")
    driver.is_visible = False
    job = harness.run_job("promote", DESTINATION)
    assert get_announcement(job).prompt == "unknown-outcome"
    assert harness.create_client("operator").get(job.get_absolute_url()).status_code == 200

    def retry_always(context, is_visible, now):
        return Transition(context.step.return_to_waiting("Trying again."), None)

    with mock.patch.object(STEP_TYPES["test.announce"], "decide_transition", retry_always):
        harness.run_workers(seconds=90)
    assert get_announcement(job).phase == "unknown"
    assert driver.sent_texts == ["Failed over"]


@pytest.mark.slow
def test_engine_holds_destructive_request_after_interruption(harness, driver, monkeypatch):
    monkeypatch.setattr(AnnouncementStepType, "is_destructive", True)
    job = harness.start_job("promote", DESTINATION)
    harness.restart_processes()
    harness.run_workers()
    step = get_announcement(job)
    assert step.prompt == "interrupted"
    assert driver.sent_texts == []
    respond_to_prompt(
        job, user=harness.operator, prompt="interrupted", response="confirm", comment="", step_ids=[step.id]
    )
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


@pytest.mark.parametrize("cause", ["cancellation", "database restore"])
def test_unsent_step_is_cancelled_with_its_job(harness, driver, cause):
    job = harness.start_job("promote", DESTINATION)
    if cause == "cancellation":
        cancel_job(job, user=harness.operator)
    else:
        with audited_transaction() as transaction:
            abandon_open_jobs(transaction, "The database was restored.")
    harness.run_workers()
    assert get_announcement(job).phase == "cancelled"
    assert driver.sent_texts == []
