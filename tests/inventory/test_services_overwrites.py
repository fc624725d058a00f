"""Volumes overwritten by an out-of-band resume or reverse."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from replication.audit.models import AuditEntry
from replication.monitoring.selectors.problems import list_problems
from replication.monitoring.selectors.readiness import list_readiness_reports
from replication.plans.domain.actions import SWITCHOVER, suggest_next_action
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE


def get_alert():
    return next((problem for problem in list_problems(timezone.now()) if problem.key == "overwritten_outside"), None)


def run_out_of_band_steps(harness, steps):
    for step in steps.split():
        harness.advance_clock(seconds=20)
        if step == "poll":
            harness.poll()
        elif step.startswith("write"):
            harness.cloud.write({"write-source": SOURCE, "write-destination": DESTINATION}[step], "lost")
        else:
            harness.cloud.outside(step, DESTINATION, force=step == "stop")
    harness.poll()


def acknowledge_overwrite(harness, displayed_message):
    form = {
        "problem": "overwritten_outside",
        "displayed_message": displayed_message,
        "owner": "storage",
        "note": "Restored",
    }
    return harness.create_client("operator").post("/attention/acknowledge/", form, follow=True).text


@pytest.mark.slow
@pytest.mark.parametrize("stale_seconds", [0, 150])
@pytest.mark.parametrize(
    ("steps", "overwritten"),
    [
        ("stop poll write-source reverse", SOURCE),
        ("stop write-source reverse", SOURCE),
        ("stop write-source reverse stop", SOURCE),
        ("stop write-source reverse stop reverse", SOURCE),
        ("stop poll write-destination resume", DESTINATION),
        ("stop write-destination resume", DESTINATION),
        ("stop poll write-destination resume stop", DESTINATION),
    ],
)
def test_out_of_band_overwrite_raises_critical_alert_that_names_the_volume(harness, steps, overwritten, stale_seconds):
    harness.cloud.behaviour.stale_seconds = stale_seconds
    harness.cloud.behaviour.monitoring_delay = 600
    run_out_of_band_steps(harness, steps)
    assert "lost" not in harness.cloud.contents(overwritten)
    harness.run_for_duration(minutes=4)
    alert = get_alert()
    assert alert.severity == "critical"
    assert alert.pair_count == 1
    assert overwritten.short_name in alert.message
    if steps.count("reverse") < 2:
        assert harness.pair_state.get_peer_volume(overwritten).short_name not in alert.message
        assert len(harness.get_audit_events("outside.overwrite")) == 1


@pytest.mark.parametrize(
    ("steps", "overwritten"),
    [("stop write-source reverse", SOURCE), ("stop poll write-destination resume", DESTINATION)],
)
def test_overwrite_is_detected_from_state_when_verbs_are_not_descriptive(harness, steps, overwritten):
    harness.cloud.behaviour.verbs = "update"
    run_out_of_band_steps(harness, steps)
    assert overwritten.short_name in get_alert().message


@pytest.mark.parametrize("steps", ["stop poll", "sync"])
def test_out_of_band_stop_or_sync_is_not_an_overwrite(harness, steps):
    run_out_of_band_steps(harness, steps)
    assert get_alert() is None


@pytest.mark.slow
@pytest.mark.parametrize(("stop_method", "verb"), [("pause_and_write", "resume"), ("promote_and_write", "reverse")])
def test_operation_listed_after_its_effect_is_not_a_second_overwrite(harness, stop_method, verb):
    getattr(harness, stop_method)()
    harness.run_for_duration(minutes=7)
    harness.cloud.inject("ListOperations", "reject", times=99)
    run_out_of_band_steps(harness, verb)
    harness.cloud.clear_faults()
    harness.run_for_duration(minutes=1)
    assert harness.get_audit_events("outside.") == ["outside.state", "outside.operation"]
    assert get_alert() is None


@pytest.mark.slow
def test_out_of_band_resume_of_a_pause_is_an_overwrite_if_the_destination_had_writes(harness):
    harness.pause_and_write()
    harness.run_for_duration(minutes=6)
    harness.cloud.write(DESTINATION, "lost")
    harness.run_for_duration(minutes=6)
    run_out_of_band_steps(harness, "resume")
    assert DESTINATION.short_name in get_alert().message
    assert "Cloud Monitoring showed writes" in harness.create_client("viewer").get(f"/pairs/{PAIR_KEY}/").text


@pytest.mark.slow
def test_alert_lasts_until_acknowledged_and_does_not_return(harness):
    run_out_of_band_steps(harness, "stop write-source reverse")
    harness.simulate_downtime(days=45)
    harness.poll()
    assert harness.get_pair_row().effective_health == "critical"
    acknowledge_overwrite(harness, get_alert().message)
    assert get_alert() is None
    assert harness.get_pair_row().effective_health == "ok"
    entry = AuditEntry.objects.get(event="problem.acknowledged")
    assert entry.pair_key == PAIR_KEY
    assert entry.actor == "operator"
    assert entry.reason == "Restored"
    assert SOURCE.short_name in entry.summary
    harness.simulate_downtime(days=31)
    harness.poll()
    assert get_alert() is None
    run_out_of_band_steps(harness, "stop write-destination reverse")
    assert DESTINATION.short_name in get_alert().message
    assert SOURCE.short_name not in get_alert().message


@pytest.mark.slow
def test_acknowledgement_does_not_cover_an_overwrite_that_was_not_displayed(harness):
    run_out_of_band_steps(harness, "stop write-destination resume")
    displayed_message = get_alert().message
    harness.run_for_duration(minutes=7)
    run_out_of_band_steps(harness, "stop write-destination resume")
    assert "changed while you were reading" in acknowledge_overwrite(harness, displayed_message)
    assert get_alert() is not None


def test_out_of_band_reverse_offers_recovery_steps_and_the_original_direction(harness, open_browser):
    recovery_point = harness.pair_state.recovery_point
    run_out_of_band_steps(harness, "stop poll write-source reverse")
    harness.run_for_duration(minutes=7)
    assert suggest_next_action(harness.pair_state) is SWITCHOVER
    assert harness.get_pair_row().overwrites.get().recovery_point - recovery_point < timedelta(seconds=1)
    session = open_browser("operator", f"/pairs/{PAIR_KEY}/")
    for text in f"{SOURCE.short_name} was overwritten", "backup", "Switch back to us-east4":
        session.expect_text(text)
    session.audit_page("overwritten-pair")
    session.page.set_viewport_size({"width": 375, "height": 740})
    session.audit_page("overwritten-pair-phone")
    session.open_path("/attention/")
    session.page.get_by_text("Acknowledge: Volume overwritten").click()
    session.audit_page("overwritten-alert-phone")
    session.click_button("Acknowledge")
    session.expect_text("Nothing needs attention")
    assert "Acknowledged by operator" in harness.create_client("viewer").get(f"/pairs/{PAIR_KEY}/").text


@pytest.mark.slow
def test_readiness_warns_of_overwrite_until_it_is_acknowledged(harness):
    run_out_of_band_steps(harness, "stop poll write-source reverse")
    harness.run_for_duration(minutes=8)
    (report,) = list_readiness_reports()
    assert report.ready_count == 1
    assert [warning.check_id for warning in report.warnings] == ["overwritten"]
    page = harness.create_client("operator").get("/attention/").text
    acknowledge_overwrite(harness, re.search(r'name="displayed_message" value="([^"]*)"', page)[1])
    harness.poll()
    assert list_readiness_reports()[0].warning_count == 0
