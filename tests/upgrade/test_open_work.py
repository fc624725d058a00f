"""The jobs, requests and second-admin changes that release 0.1.0 left open can be completed after `migrate`."""

import re
from html import unescape

from tests.upgrade.forms import find_form, parse_forms
from tests.upgrade.installation import get_destination, get_source

MAX_ROUND_COUNT = 30
ROUND_SECONDS = 30
OPEN_JOB_STATUSES = ("running", "stuck")
# The responses to a prompt that move its job forward.
PROGRESS_RESPONSES = ("confirm", "try-again", "not-sent")

INITIAL = ["initial"]
AFTER_STOP = ["initial", "after stop"]
AFTER_FAILOVER = ["initial", "after failover"]
# By pair name: the mirror state, the function that names the final source, and the contents of both volumes.
EXPECTED_STATES = {
    "waiting-resume": ("MIRRORED", get_source, AFTER_STOP),
    "running": ("MIRRORED", get_source, AFTER_STOP),
    "held": ("MIRRORED", get_source, AFTER_STOP),
    "drill-open": ("MIRRORED", get_source, ["initial", "production"]),
    "sending": ("MIRRORED", get_destination, AFTER_FAILOVER),
    "confirming": ("MIRRORED", get_destination, AFTER_FAILOVER),
    "asking": ("MIRRORED", get_destination, AFTER_FAILOVER),
    "pending-override": ("MIRRORED", get_destination, AFTER_FAILOVER),
    "switchover": ("MIRRORED", get_destination, ["initial", "before attestation"]),
    "waiting-promote": ("STOPPED", get_source, INITIAL),
    "pending-api": ("STOPPED", get_source, INITIAL),
    "draft": ("STOPPED", get_source, INITIAL),
    "wave-1": ("STOPPED", get_source, INITIAL),
    "wave-2": ("STOPPED", get_source, INITIAL),
}
# One call for each pair above, except `running`, `sending` and `wave-1`, whose calls release 0.1.0 sent. In addition,
# the backup of `asking`, and the sync and stop of `switchover`.
EXPECTED_CALL_COUNT = 14


def get_confirmation_text(response):
    return unescape(re.search(r'id="phrase"[^>]*>([^<]+)<', response.text)[1])


def decide_request(client, request_id, decision):
    form = find_form(client.get(f"/requests/{request_id}/"), field_name="digest")
    assert f"/requests/{request_id}/{decision}/" in form.button_urls, f"The page offers only {form.button_urls}"
    form.submit(client)


def submit_draft(client, path):
    """Submit the draft whose confirmation page is `path`, and return the id of the new request."""
    page = client.get(path)
    response = find_form(page, field_name="digest").submit(
        client, reason="Outage", confirmation=get_confirmation_text(page)
    )
    return int(re.fullmatch(r"/requests/(\d+)/", response.wsgi_request.path)[1])


def end_drill(client, check_form):
    page = check_form.submit(client)
    find_form(page, field_name="digest").submit(client, result="passed", confirmation_text=get_confirmation_text(page))


def answer_job_prompt(client, job_id):
    """Submit the first form of the job's page that moves the job forward, if there is one."""
    for form in parse_forms(client.get(f"/jobs/{job_id}/")):
        if form.url.endswith("/end-drill/checks/"):
            end_drill(client, form)
            return
        if form.url.endswith("/continue/") and form.button_urls:
            form.submit(client)
            return
        for response in PROGRESS_RESPONSES:
            if ("response", response) in form.buttons:
                form.submit(client, comment="Checked after the upgrade", response=response)
                return


def finish_jobs(upgraded, client):
    """Run the workers and answer each prompt until no job is open. Return the status of each job by id."""
    for _ in range(MAX_ROUND_COUNT):
        upgraded.run_workers(ROUND_SECONDS)
        statuses = upgraded.fetch_job_statuses()
        open_job_ids = [job_id for job_id, status in statuses.items() if status in OPEN_JOB_STATUSES]
        if not open_job_ids:
            return statuses
        for job_id in open_job_ids:
            if statuses[job_id] == "stuck":
                answer_job_prompt(client, job_id)
    open_jobs = {job_id: upgraded.fetch_json(f"jobs/{job_id}/pairs")["items"][0]["note"] for job_id in open_job_ids}
    raise AssertionError(f"Jobs are still open after {MAX_ROUND_COUNT * ROUND_SECONDS} s: {open_jobs}")


def test_open_jobs_and_requests_finish_with_expected_volume_contents(upgraded):
    emulator = upgraded.emulator
    request_ids = upgraded.request_ids
    contents_before = upgraded.manifest["volume_contents"]
    assert {name: emulator.get_contents(name) for name in contents_before} == contents_before
    call_count_before = len(emulator.get_accepted_calls())
    operator = upgraded.resume_session("operator")
    approver = upgraded.sign_in("approver")

    upgraded.run_workers()
    draft_request_id = submit_draft(operator, upgraded.manifest["draft_paths"]["confirm"])
    for request_id in (draft_request_id, request_ids["pending-override"], request_ids["pending-api"]):
        decide_request(approver, request_id, "approve")
    for name in ("held", "pending-api"):
        decide_request(operator, request_ids[name], "commit")
    statuses = finish_jobs(upgraded, operator)

    expected_statuses = dict.fromkeys(request_ids, "done")
    # Google never received the call of `unknown`, so the operator settles it as not sent.
    expected_statuses |= {"failed": "failed", "cancelled": "cancelled", "unknown": "failed"}
    assert {name: statuses.get(request_id) for name, request_id in request_ids.items()} == expected_statuses
    expected_contents = dict(contents_before)
    for name, (mirror_state, get_final_source, contents) in EXPECTED_STATES.items():
        assert emulator.get_mirror_state(get_source(name)) == (mirror_state, get_final_source(name))
        expected_contents |= {get_source(name): contents, get_destination(name): contents}
    assert {name: emulator.get_contents(name) for name in contents_before} == expected_contents
    assert emulator.get_backup_contents() == [INITIAL] * 3  # of `done`, `confirming` and `asking`
    new_calls = emulator.get_accepted_calls()[call_count_before:]
    assert len(new_calls) == len(set(new_calls)) == EXPECTED_CALL_COUNT, new_calls

    events = upgraded.fetch_new_audit_events()
    assert "drill.measured" in events
    assert [event for event in events if event.startswith(("database.", "outside."))] == []
    upgraded.run_command("verify")


def test_second_admin_can_confirm_each_kind_of_pending_change(upgraded):
    client = upgraded.sign_in("second-admin")

    def get_pending_change_forms():
        return [form for form in parse_forms(client.get("/settings/policies/")) if form.url.endswith("/confirm/")]

    forms = get_pending_change_forms()
    assert len(forms) == 11
    for form in forms:
        form.submit(client)

    assert get_pending_change_forms() == []
    assert set(upgraded.fetch_new_audit_events()) >= {
        *("channel.changed", "channel.removed", "group.saved", "lock.removed", "policy.set"),
        *("user.roles", "user.email", "user.reset", "user.deactivated", "user.reactivated"),
    }
    group = upgraded.fetch_json("groups/2")
    assert group["name"] == "By name and label"
    assert [wave["pause"] for wave in group["waves"]] == [True]
    upgraded.run_command("verify")
