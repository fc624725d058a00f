"""Failover and failback from start to end, in Chromium, with real workers."""

import re
import subprocess
import sys
import zipfile
from functools import partial

from playwright.sync_api import expect

from replication.emulator.fleets import DEMO_PROJECTS, build_demo_fleet
from replication.integrations.emulator_control import call_control_api
from tests.support.browser import PHONE, BrowserSession
from tests.support.harness import BACKUP, REVERSE, STOP
from tests.support.installation import ROOT, wait_until

EAST_VOLUME, CENTRAL_VOLUME = (
    f"projects/{DEMO_PROJECTS[0]}/locations/{location}/volumes/orders-db" for location in ("us-east4", "us-central1")
)
WHEEL_MARKER = "/* from the wheel */"
SEED_DEMO_SCRIPT = "from replication.demo import services; services.create_demo_users_and_group()"


def install_wheel(installation):
    directory = installation.directory
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory], cwd=ROOT, check=True)
    installation.source_directory = directory / "site"
    with zipfile.ZipFile(next(directory.glob("*.whl"))) as wheel:
        wheel.extractall(installation.source_directory)
    with (installation.source_directory / "dashboard/static/mirrordeck.css").open("a") as stylesheet:
        stylesheet.write(WHEEL_MARKER)


def click_outage_button(browser, button):
    browser.click_link("Open the demo panel")
    browser.page.get_by_role("form", name="us-east4").get_by_role("button", name=button).click()


def test_wheel_demo_keeps_every_write_through_promote_reverse_and_switchover(installation, cloud, chromium):
    install_wheel(installation)
    installation.serve("demo", DATABASE_URL="no URL", MIRRORDECK_URL="nor this")  # a real installation's, to ignore
    call_emulator = partial(call_control_api, re.search(r"REST ([\d.:]+)\)", installation.log_path.read_text())[1])
    call_emulator("write", volume=EAST_VOLUME, data="before the outage")
    call_emulator("transfer", volume=EAST_VOLUME)
    operator = BrowserSession(chromium, installation.url, "operator")
    approver = BrowserSession(chromium, installation.url, "approver", **PHONE)

    assert operator.page.request.get(f"{installation.url}/static/mirrordeck.css").text().endswith(WHEEL_MARKER)
    expect(operator.page.get_by_role("link", name="us-east4 to us-central1: 27 pairs")).to_be_visible()
    expect(operator.page.locator(".notice:visible")).to_have_count(0)
    operator.audit_page("topology")
    click_outage_button(operator, "Take down")
    operator.expect_text("Unreachable for")
    operator.page.reload()  # without the demo panel's message
    operator.audit_page("outage")
    call_emulator("write", volume=EAST_VOLUME, data="never copied")

    operator.click_link("the pairs from us-east4")
    operator.audit_page("pairs")
    operator.click_link("orders-db")
    operator.audit_page("pair")
    pair_url = operator.page.url
    operator.click_button("Promote us-central1")
    operator.audit_page("intent")
    operator.click_button("Run the checks")
    operator.expect_text("terraform apply")
    operator.audit_page("checks")
    operator.click_button("Review the plan")
    operator.audit_page("review")
    operator.click_button("This is what I want")
    operator.submit_confirmation("us-east4/orders-db")
    operator.expect_text("You typed the other end")
    operator.audit_page("confirm")
    operator.submit_confirmation("us-central1/orders-db")
    operator.expect_text("Waiting for")

    approver.click_link("Approvals")
    approver.audit_page("inbox-phone")
    approver.click_link("Promote us-central1/orders-db")
    approver.click_button("Approve and run")
    operator.expect_heading("Done")  # the requester's page has followed to the job by itself
    operator.expect_text("/operations/")
    operator.audit_page("job")
    call_emulator("write", volume=CENTRAL_VOLUME, data="on the promoted volume")

    click_outage_button(operator, "Bring back")
    operator.page.goto(pair_url)
    operator.expect_text("Unprotected since")
    operator.audit_page("promoted")
    operator.click_button("Keep us-central1 and reverse-resume")
    operator.click_button("Run the checks")
    operator.audit_page("checks-overwrite")
    operator.click_button("Review the plan")
    expect(operator.page.locator(".side.overwritten")).to_contain_text("us-east4")
    operator.audit_page("review-overwrite")
    operator.click_button("This is what I want")
    operator.submit_confirmation("us-east4/orders-db")
    approver.click_link("Approvals")
    approver.click_link("Reverse-resume: keep us-central1/orders-db")
    approver.audit_page("request-phone")
    approver.click_button("Approve, and overwrite us-east4/orders-db")
    operator.expect_heading("Done")

    expected_contents = ["before the outage", "on the promoted volume"]
    wait_until(lambda: call_emulator("contents", volume=EAST_VOLUME) == expected_contents)
    assert call_emulator("contents", volume=CENTRAL_VOLUME) == expected_contents
    accepted_calls = [
        (call["method"], call["name"].split("/")[3]) for call in call_emulator("calls") if call["accepted"]
    ]
    # If the outage caught a scheduled transfer, the stop was sent twice: plain, then forced.
    assert (set(accepted_calls[:-2]), accepted_calls[-2:]) == (
        {(STOP, "us-central1")},
        [(BACKUP, "us-east4"), (REVERSE, "us-central1")],
    )
    assert list(call_emulator("backups").values()) == [["before the outage", "never copied"]]

    operator.page.goto(pair_url)
    wait_until(
        lambda: operator.click_button("Refresh") or operator.page.get_by_text("Switch back to us-east4").is_visible()
    )
    operator.click_button("Switch back to us-east4")
    operator.click_button("Run the checks")
    operator.click_button("Review the plan")
    operator.click_button("This is what I want")
    operator.submit_confirmation("us-central1/orders-db")
    approver.click_link("Approvals")
    approver.click_link("Switchover: keep us-east4/orders-db")
    approver.click_button("Approve, and overwrite us-central1/orders-db")
    operator.expect_text("Sync works")
    call_emulator("write", volume=CENTRAL_VOLUME, data="just before the switchover")
    operator.page.get_by_text("Every writer to").click()
    operator.click_button("Attest and continue")
    # The proof waits for a minute.
    expect(operator.page.get_by_role("heading", level=1)).to_contain_text("Done", timeout=120_000)
    operator.audit_page("switched-back")
    assert call_emulator("mirror", volume=EAST_VOLUME)["source"] == EAST_VOLUME
    assert call_emulator("contents", volume=EAST_VOLUME) == [*expected_contents, "just before the switchover"]

    auditor = BrowserSession(chromium, installation.url, "auditor")
    auditor.click_link("Audit log")
    for text in ("Request 1 is approved", "You typed the other end", "is being mirrored to us-east4/orders-db"):
        auditor.expect_text(text)
    auditor.page.get_by_text("is being mirrored to us-east4").click()
    auditor.expect_text("Live side: us-central1/orders-db")
    auditor.audit_page("audit")
    assert "outside." not in auditor.page.content()
    (directory,) = (installation.directory / "data").iterdir()
    assert (directory.name, cloud.calls) == (f"demo-{installation.port}", [])
    assert installation.run_command("verify", MIRRORDECK_DATA_DIR=str(directory)).returncode == 0
    installation.assert_no_traceback()


def test_region_fails_over_in_one_plan_and_group_fails_back_in_waves_on_postgresql(
    installation, emulator_server, chromium
):
    emulator_server.cloud = build_demo_fleet()
    call_emulator = partial(call_control_api, emulator_server.rest_address)
    installation.use_postgres_and_redis()
    installation.env |= {
        "MIRRORDECK_DEMO": emulator_server.rest_address,
        "MIRRORDECK_PROJECTS": ",".join(DEMO_PROJECTS),
    }
    installation.migrate_and_run(SEED_DEMO_SCRIPT)
    installation.serve()
    operator = BrowserSession(chromium, installation.url, "operator")
    approver = BrowserSession(chromium, installation.url, "approver", **PHONE)

    def approve_request(title):
        approver.click_link("Approvals")
        approver.click_link(title)
        approver.audit_page(f"approve-{title.split()[0]}-phone")
        approver.click_button(re.compile("^Approve[ ,]"))

    operator.expect_text("27 pairs")
    click_outage_button(operator, "Take down")
    operator.click_button("Fail over everything out of us-east4")
    operator.audit_page("region-checks")
    operator.click_button("Review the plan")
    operator.page.get_by_text("exceptions first").click()
    operator.audit_page("region-review")
    operator.click_button("This is what I want")
    operator.submit_confirmation("us-central1 27, us-west2 2")
    approve_request("Promote 29 volumes")
    operator.expect_heading("Done")
    operator.audit_page("region-job")
    approver.audit_page("region-job-phone")
    assert len({call["name"] for call in call_emulator("calls", method=STOP, accepted=True)}) == 29

    click_outage_button(operator, "Bring back")
    operator.click_link("Groups")
    operator.audit_page("groups")
    operator.click_link("Shop")
    operator.audit_page("group")
    operator.click_button("Reverse-resume")
    operator.click_button("Run the checks")
    operator.page.get_by_text("Make a safety backup").click()
    operator.click_button("Review the plan")
    operator.click_button("This is what I want")
    operator.submit_confirmation(operator.page.locator("#phrase").inner_text())
    approve_request("Reverse-resume Shop")
    operator.expect_text("pauses here for a person")
    operator.audit_page("wave-pause")
    operator.click_button("Continue")
    operator.expect_heading("Done")

    operator.click_link("Groups")
    operator.click_link("Shop")
    wait_until(
        lambda: operator.click_button("Refresh") or operator.page.get_by_text("Protected, and away").is_visible()
    )
    operator.click_button("back…")
    operator.audit_page("switch-intent")
    operator.click_button("Run the checks")
    operator.click_button("Review the plan")
    operator.click_button("This is what I want")
    operator.submit_confirmation(operator.page.locator("#phrase").inner_text())
    approve_request("Switchover Shop")
    operator.expect_text("Sync works")
    expect(operator.page.locator(".attention")).to_be_visible()
    operator.audit_page("attest")
    operator.page.get_by_text("Every writer to").click()
    operator.click_button("Attest and continue")
    operator.expect_text("in case Google's servers differ")
    operator.click_link("Cancel…")
    operator.click_button("Cancel the job")
    operator.expect_heading("Cancelled")
    operator.audit_page("cancelled")
    for name, path in {"paste": "/select/names/", "group-edit": "/groups/1/edit/", "demo": "/demo/"}.items():
        operator.open_path(path)
        operator.audit_page(name)

    auditor = BrowserSession(chromium, installation.url, "auditor")
    auditor.click_link("Audit log")
    auditor.expect_text("Switchover Shop")
    assert "outside." not in auditor.page.content()
    assert installation.run_command("verify").returncode == 0
    installation.assert_no_traceback()
