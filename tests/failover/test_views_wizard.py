"""The wizard, through HTTP."""

import random

import pytest
from django.utils.html import escape

from replication.failover.services import drafts
from replication.integrations.netapp.observations import fetch_observations
from replication.plans.models import Draft, FailoverRequest
from tests.support.harness import DECLARE_ACTIVE_VOLUME, DESTINATION, DISCARD_PROMOTED_DATA, PAIR_KEY, RESUME, SOURCE

STAGES = ["intent", "checks", "review", "confirm"]


class WizardSession:
    """An operator's client with a new draft for the default pair."""

    def __init__(self, harness):
        self.client = harness.create_client("operator")
        self.base_url = self.client.post(f"/pairs/{PAIR_KEY}/draft/").url.removesuffix("intent/")
        self.draft_id = self.base_url.split("/")[2]

    def post_stage(self, stage, **fields):
        digest = Draft.objects.get(id=self.draft_id).digest
        return self.client.post(f"{self.base_url}{stage}/", {"digest": digest} | fields, follow=True)

    def advance_to_confirmation(self, intent):
        for stage in STAGES[:3]:
            self.post_stage(stage, intent=intent)


def test_later_stage_redirects_to_first_incomplete_one(harness):
    session = WizardSession(harness)
    for stage in STAGES[1:]:
        assert session.client.get(f"{session.base_url}{stage}/").url == f"{session.base_url}intent/"
    session.post_stage("intent", intent=f"serve:{DESTINATION}")
    response = session.post_stage("confirm", reason="x", confirmation=DESTINATION.short_name)
    assert response.resolver_match.url_name == "draft-checks"
    assert "No step can be skipped" in response.text
    assert not FailoverRequest.objects.exists()


def test_progress_endpoint_reports_running_checks(harness, monkeypatch):
    session = WizardSession(harness)
    progress_url = f"{session.base_url}progress/"
    progress_reports = []

    def fetch_and_record_progress(*arguments):
        observations = fetch_observations(*arguments)
        progress_reports.extend(session.client.get(url).json() for url in (progress_url, "/drafts/progress/"))
        return observations

    monkeypatch.setattr(drafts, "_PROGRESS_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(drafts, "fetch_observations", fetch_and_record_progress)
    session.post_stage("intent", intent=f"serve:{DESTINATION}")
    assert progress_reports == [{"read": 1, "of": 1}] * 2
    assert session.client.get(progress_url).json()["of"] == 0


def test_draft_is_not_found_for_other_user(harness):
    assert harness.create_client("admin").get(f"{WizardSession(harness).base_url}intent/").status_code == 404


def test_blocked_action_shows_cause_and_suggested_action(harness):
    response = WizardSession(harness).post_stage("intent", intent=f"protect:{DESTINATION}")
    assert response.context["is_blocked"]
    assert "us-east4/orders is live" in response.text
    assert f'value="move:{DESTINATION}"' in response.text
    assert "Review the plan" not in response.text


def test_rerun_replaces_checks_with_current_results(harness):
    session = WizardSession(harness)
    response = session.post_stage("intent", intent=f"serve:{SOURCE}")
    assert not response.context["is_blocked"]
    assert f'formaction="{session.base_url}checks/rerun/"' in response.text
    harness.cloud.outside("stop", DESTINATION)
    assert session.post_stage("checks/rerun").context["is_blocked"]


@pytest.mark.slow
@pytest.mark.parametrize("kept_volume", [SOURCE, DESTINATION])
def test_terraform_warning_reaches_requester_and_approver(harness, kept_volume):
    session = WizardSession(harness)
    assert "terraform apply" in session.post_stage("intent", intent=f"serve:{kept_volume}").text
    session.post_stage("checks")
    session.post_stage("review")
    response = session.post_stage("confirm", reason="Outage", confirmation=kept_volume.short_name)
    assert "terraform apply" in harness.create_client("approver").get(response.wsgi_request.path).text


@pytest.mark.parametrize(
    ("fields", "field_name", "code"),
    [
        ({"reason": ""}, "reason", "required"),
        ({"confirmation": SOURCE.short_name}, "confirmation", "confirmation_other_volume"),
        ({"start_mode": "window"}, "start_mode", "window_required"),
        ({"start_mode": "window", "window_start": "soon"}, "window_start", "invalid"),
        (
            {"start_mode": "window", "window_start": "2020-01-01", "window_end": "2020-01-02"},
            "start_mode",
            "window_ended",
        ),
    ],
)
def test_invalid_confirmation_has_error_at_field(harness, fields, field_name, code):
    draft = harness.create_reviewed_draft("promote", DESTINATION)
    data = {"digest": draft.digest, "reason": "Outage", "confirmation": DESTINATION.short_name} | fields
    response = harness.create_client("operator").post(draft.get_absolute_url(), data)
    form = response.context["form"]
    assert form.has_error(field_name, code)
    assert escape(form.errors[field_name][0]) in response.text
    assert not FailoverRequest.objects.exists()


def test_drift_during_wizard_returns_to_new_checks(harness):
    session = WizardSession(harness)
    session.advance_to_confirmation(f"serve:{SOURCE}")
    harness.cloud.outside("stop", DESTINATION)
    harness.poll()
    response = session.post_stage("confirm", reason="Maintenance", confirmation=SOURCE.short_name)
    assert response.resolver_match.url_name == "draft-checks"
    assert "The mirror has been stopped since" in response.text


OTHER_OVERRIDES = [
    DECLARE_ACTIVE_VOLUME,
    "live-side",
    "stopped",
    "writers",
    "",
    "*",
    DISCARD_PROMOTED_DATA.upper(),
    f" {DISCARD_PROMOTED_DATA}",
]
RESUME_INTENT = f"protect:{SOURCE}"
OTHER_INTENTS = [f"resume:{SOURCE}", f"{RESUME_INTENT} ", f"PROTECT:{DESTINATION}", "resume", f"serve:{SOURCE}", ":"]


def approve_pending_requests(harness, approver_client):
    for request in FailoverRequest.objects.pending():
        approver_client.post(f"/requests/{request.id}/approve/", {"digest": request.digest})
    harness.run_workers()


@pytest.mark.slow
@pytest.mark.parametrize("idle_minutes", [0, 16])
@pytest.mark.parametrize("seed", range(3))
def test_no_sequence_of_posts_resumes_over_promoted_data_without_its_override(harness, seed, idle_minutes):
    harness.promote_and_write()
    harness.simulate_downtime(minutes=idle_minutes)
    generator = random.Random(seed)
    session = WizardSession(harness)
    approver_client = harness.create_client("approver")
    for _ in range(15):
        for stage in generator.choice([STAGES, generator.sample(STAGES, 4), STAGES[2:]]):
            response = session.post_stage(
                stage,
                intent=generator.choice([RESUME_INTENT] * 6 + OTHER_INTENTS),
                override=generator.sample(OTHER_OVERRIDES, generator.randint(0, len(OTHER_OVERRIDES))),
                reason="Trying",
                confirmation=generator.choice([SOURCE.short_name, DESTINATION.short_name, DESTINATION]),
                action="resume",
                action_name="resume",
                force="on",
            )
            assert response.status_code == 200
        approve_pending_requests(harness, approver_client)
    assert harness.get_calls(RESUME) == []
    assert harness.cloud.contents(DESTINATION) == ["on B"]

    # The same posts do resume the pair once they have the override, which shows that they were well formed.
    for stage in STAGES:
        session.post_stage(
            stage,
            intent=RESUME_INTENT,
            override=[DECLARE_ACTIVE_VOLUME, DISCARD_PROMOTED_DATA],
            reason="Test data",
            confirmation=DESTINATION.short_name,
        )
    request = FailoverRequest.objects.pending().get()
    assert "Give up the promoted data" in approver_client.get(request.get_absolute_url()).text
    approve_pending_requests(harness, approver_client)
    assert harness.cloud.contents(DESTINATION) == []
