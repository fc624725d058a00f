"""Submitting through the API: the wizard's rules apply, and an idempotency key creates at most one request."""

from datetime import UTC, datetime

import pytest

from replication.audit.models import AuditEntry
from replication.failover.services import submission
from replication.failover.services.drafts import create_draft
from replication.failover.services.submission import PlanParameters, Submission, compute_idempotency_digest
from replication.groups.domain.waves import WaveRule
from replication.groups.services.locks import set_lock
from replication.jobs.models import Job
from replication.plans.domain.plan import MaintenanceWindow, PlanOptions
from replication.plans.domain.volume_selectors import VolumeSelector
from replication.plans.models import FailoverRequest
from tests.support.api import build_plan_input, create_api_client, post_request
from tests.support.harness import DESTINATION, DISCARD_PROMOTED_DATA, PAIR_KEY, RESUME, REVERSE, SOURCE, STOP, SYNC

PROMOTE_BODY = build_plan_input("promote", DESTINATION)


@pytest.fixture
def api_client(harness):
    return create_api_client(harness, "operator", "request")


def approve_and_run(harness, response):
    assert response.status_code == 201, response.json()
    job = harness.approve_request(FailoverRequest.objects.get(id=response.json()["id"]))
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


def post_preview(api_client, body):
    return api_client.post("/api/v1/previews", body, "application/json").json()


@pytest.mark.slow
def test_promote_and_reverse_run_after_approval(harness, api_client):
    response = post_request(api_client, build_plan_input(" Promote", " US-central1 / orders"))
    harness.run_workers()
    assert (response.json()["status"], response.json()["job"], harness.get_calls(STOP)) == ("pending", None, [])
    approve_and_run(harness, response)
    harness.cloud.write(DESTINATION, "on B")
    reverse_body = build_plan_input("reverse-resume", "shop/us-central1/orders", SOURCE)
    approve_and_run(harness, post_request(api_client, reverse_body))
    assert (harness.pair_state.source, len(harness.get_calls(REVERSE))) == (DESTINATION, 1)

    request = api_client.get("/api/v1/requests").json()["items"][0]
    assert (request["requester"], request["via"]) == ("operator", harness.operator.tokens.get().name)
    assert [review["reviewer"] for review in request["reviews"]] == ["approver"]
    assert api_client.get(f"/api/v1/jobs/{request['job']}").json()["pairs"] == {"done": 1}
    (job_pair,) = api_client.get(f"/api/v1/jobs/{request['job']}/pairs").json()["items"]
    assert (job_pair["keep"], job_pair["overwrite"]) == (DESTINATION, SOURCE)
    assert job_pair["mounts"]
    assert "/operations/" in job_pair["steps"][-1]["operation"]


# The API reports all of these with the code "refused", so only the message distinguishes them.
@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        (build_plan_input("reverse-resume", DESTINATION), "name the volume to overwrite"),
        (
            build_plan_input("reverse-resume", SOURCE, DESTINATION),
            "keeps the destination, and us-east4/orders is not that",
        ),
        (build_plan_input("reverse-resume", DESTINATION, DESTINATION), "not the two ends of one pair"),
        (build_plan_input("reverse-resume", DESTINATION, f"{SOURCE}-logs"), "not the two ends of one pair"),
        (build_plan_input("reverse-resume", DESTINATION, "orders"), "does not say which end"),
        (build_plan_input("reverse-resume", DESTINATION, "us-east4/order"), "is not a volume in any pair"),
        (build_plan_input("reverse-resume", f"{DESTINATION} {SOURCE}", SOURCE), "name"),
        (build_plan_input("promote", SOURCE), "keeps the destination"),
        (build_plan_input("promote", DESTINATION, SOURCE), "overwrites nothing"),
        (build_plan_input("promote", DESTINATION, group="Nobody's"), "no group named"),
        ({"action": "promote", "pairs": [{"keep": DESTINATION}, {"keep": DESTINATION.short_name}]}, "named twice"),
    ],
)
def test_names_that_do_not_match_pair_are_rejected_and_audited(harness, api_client, body, expected_message):
    if "-logs" in str(body):
        harness.add_pairs("logs")
    response = post_request(api_client, body)
    assert response.status_code == 409
    assert expected_message in response.json()["message"]
    assert expected_message in AuditEntry.objects.get(event="refused").summary
    assert not FailoverRequest.objects.exists()


def test_short_name_in_two_projects_needs_project(harness, api_client, settings):
    harness.cloud.add_pair(SOURCE.with_project("lab"), DESTINATION.with_project("lab"), schedule="DAILY")
    settings.PROJECTS = ["shop", "lab"]
    harness.poll()
    response = post_request(api_client, build_plan_input("promote", DESTINATION.short_name))
    assert "could be lab/us-central1/orders or shop/" in response.json()["message"]
    assert post_request(api_client, build_plan_input("promote", f"shop/{DESTINATION.short_name}")).status_code == 201
    assert FailoverRequest.objects.get().plan.pairs[0].kept_volume == DESTINATION


@pytest.mark.slow
def test_resume_over_promoted_data_is_blocked_unless_overridden(harness, api_client):
    harness.promote_and_write()
    body = build_plan_input("resume", SOURCE, DESTINATION)
    assert harness.get_blocking_check_ids("resume", SOURCE) == {DISCARD_PROMOTED_DATA}
    preview = post_preview(api_client, body)
    assert preview["blocked"]
    assert [check["check"] for check in preview["pairs"][0]["checks"] if check["blocks"]] == [DISCARD_PROMOTED_DATA]
    error = post_request(api_client, body, "one").json()
    assert error["code"] == "blocked"
    assert [(detail["check"], detail["overridable"]) for detail in error["details"]] == [(DISCARD_PROMOTED_DATA, True)]
    assert FailoverRequest.objects.count() == 1

    # The rejected call left the key unused.
    request = post_request(api_client, body | {"overrides": [DISCARD_PROMOTED_DATA]}, "one").json()
    (pair_plan,) = api_client.get(f"/api/v1/requests/{request['id']}/plan").json()["pairs"]
    assert DESTINATION.short_name in pair_plan["lines"][0]
    assert pair_plan["accepted_risks"][0] == {"check": DISCARD_PROMOTED_DATA, "verdict": "block", "until": None}
    assert not harness.get_calls(RESUME)


@pytest.mark.slow
def test_lock_cannot_be_overridden(harness, api_client):
    harness.promote_and_write()
    set_lock(f"pair:{PAIR_KEY}", user=harness.admin, reason="Legal hold")
    body = build_plan_input("reverse-resume", DESTINATION, SOURCE)
    (detail,) = post_request(api_client, body).json()["details"]
    error = post_request(api_client, body | {"overrides": [detail["check"]]}).json()
    assert error["code"] == "blocked"
    assert "Legal hold" in error["message"]
    assert FailoverRequest.objects.count() == 1


@pytest.mark.slow
def test_reverse_during_call_does_not_change_action(harness, api_client, monkeypatch):
    def reverse_and_create_draft(**options):
        harness.promote_and_write()
        harness.run_job("reverse-resume", DESTINATION)
        harness.run_for_duration(minutes=7)
        return create_draft(**options)

    monkeypatch.setattr(submission, "create_draft", reverse_and_create_draft)
    assert "direction changed" in post_request(api_client, PROMOTE_BODY).json()["message"]
    assert not FailoverRequest.objects.filter(action_name="pause").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "body",
    [
        build_plan_input("reverse-resume", DESTINATION, SOURCE),
        PROMOTE_BODY,
        build_plan_input("resume", SOURCE, DESTINATION),
    ],
)
def test_reverse_since_last_poll_blocks_request(harness, api_client, body):
    harness.promote_and_write()
    for operation, volume in (("reverse", DESTINATION), ("stop", SOURCE)):
        harness.simulate_downtime(minutes=7)
        harness.cloud.outside(operation, volume)
    harness.simulate_downtime(minutes=7)
    assert [detail["check"] for detail in post_request(api_client, body).json()["details"]] == ["direction"]


def test_group_sets_waves_and_must_contain_every_pair(harness, api_client):
    (logs_key, _, logs_destination), (_, _, other_destination) = harness.add_pairs("logs", "other")
    harness.create_group(WaveRule("First", pair_keys=(logs_key,)), WaveRule("Second", pair_keys=(PAIR_KEY,)))
    body = {"action": "promote", "group": "shop", "pairs": [{"keep": DESTINATION}, {"keep": logs_destination}]}
    waves = [(pair["keep"], pair["wave"]) for pair in post_preview(api_client, body)["pairs"]]
    assert waves == [(logs_destination, "First"), (DESTINATION, "Second")]
    response = post_request(api_client, build_plan_input("promote", other_destination, group="Shop"))
    assert "not in the group" in response.json()["message"]


@pytest.mark.slow
def test_key_replays_same_body_and_rejects_different_body(harness, api_client):
    first_response = post_request(api_client, PROMOTE_BODY, "deploy-1")
    request_id = first_response.json()["id"]
    approve_and_run(harness, first_response)
    harness.simulate_downtime(days=8)
    harness.poll()
    harness.create_checked_draft("promote", DESTINATION)  # deletes the old drafts

    second_client = create_api_client(harness, "operator", "request")
    replay = post_request(second_client, build_plan_input("PROMOTE", DESTINATION, force=True), "deploy-1")
    assert (replay.status_code, replay.json()["id"], replay.json()["job"]) == (200, request_id, request_id)
    for changed_fields in ({"reason": "Another"}, {"force": False}, build_plan_input("sync", SOURCE)):
        conflict = post_request(api_client, PROMOTE_BODY | changed_fields, "deploy-1")
        assert (conflict.status_code, conflict.json()["code"]) == (422, "key_reused")
    assert FailoverRequest.objects.count() == 1
    assert post_request(create_api_client(harness, "admin", "request"), PROMOTE_BODY, "deploy-1").status_code == 201


def test_idempotency_digest_equals_stored_digest_of_earlier_release():
    options = PlanOptions(overrides=["writes"], should_force_stop=False, should_back_up=True)
    parameters = PlanParameters("resume", [VolumeSelector("us-east4/a", "us-central1/b")], "Shop", options)
    window = MaintenanceWindow(datetime(2027, 3, 1, 5, tzinfo=UTC), datetime(2027, 3, 1, 9, tzinfo=UTC))
    digest = compute_idempotency_digest(Submission(parameters, "Outage", "CHG-1", True, window))
    assert digest == "bd2aff1f5489b5b9907a825e6e6366aa141f8f41af5893d193c2bebf622fa09f"


@pytest.mark.parametrize("function_name", ["create_draft", "submit_draft"])
@pytest.mark.parametrize(("reason", "expected_status"), [("Outage", 200), ("Another", 422)])
def test_call_that_loses_race_gets_request_of_first_call(harness, api_client, function_name, reason, expected_status):
    """A sync needs no approver, so the first call's job already holds the pair."""
    original_function = getattr(submission, function_name)

    def submit_competing_call_first(*arguments, **options):
        patch.undo()
        assert post_request(api_client, build_plan_input("sync", SOURCE), "race").status_code == 201
        return original_function(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(submission, function_name, submit_competing_call_first)
        response = post_request(api_client, build_plan_input("sync", SOURCE, reason=reason), "race")
    assert response.status_code == expected_status
    harness.run_workers()
    assert (FailoverRequest.objects.count(), len(harness.get_calls(SYNC))) == (1, 1)


def test_window_implies_manual_start_and_needs_time_zone(harness, api_client):
    window = {"start": "2027-03-01T06:00:00+01:00", "end": "2027-03-01T09:00:00Z"}
    response = post_request(api_client, PROMOTE_BODY | {"window": window})
    request = FailoverRequest.objects.get(id=response.json()["id"])
    harness.approve_request(request)
    assert (request.plan.window.start.hour, Job.objects.count()) == (5, 0)
    response = post_request(api_client, PROMOTE_BODY | {"window": window | {"end": "2027-03-01T09:00"}})
    assert response.json()["details"][0]["where"] == "window.end"


def test_token_withdraws_only_api_requests_of_its_owner(harness, api_client):
    browser_request_id = harness.submit_request("promote", DESTINATION).id
    other_user_request_id = post_request(create_api_client(harness, "admin", "request"), PROMOTE_BODY).json()["id"]
    own_request_id = post_request(api_client, PROMOTE_BODY).json()["id"]
    status_codes = [
        api_client.post(f"/api/v1/requests/{request_id}/withdraw").status_code
        for request_id in (browser_request_id, other_user_request_id, own_request_id)
    ]
    assert status_codes == [409, 409, 200]
    assert FailoverRequest.objects.get(status="withdrawn").id == own_request_id
