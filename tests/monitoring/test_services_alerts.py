"""Alerts from end to end: from a fault in the emulator to a webhook."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from replication.common.runtime.activity import record_heartbeat
from replication.monitoring.domain.problems import VOLUME_OVERWRITTEN
from replication.monitoring.models import Acknowledgement
from replication.monitoring.selectors.problem_rules import get_problem_fingerprints
from replication.monitoring.selectors.problems import list_problems
from replication.monitoring.services.alerts import evaluate_alerts
from tests.monitoring.helpers import poll_after
from tests.support.harness import DESTINATION, SOURCE

pytestmark = pytest.mark.slow

PAGERDUTY_KEY = "0123456789abcdef0123456789abcdef"


@pytest.fixture
def run_minutes(harness, notification_harness):
    """Each simulated minute records the heartbeats of `queues`, polls, evaluates the alerts and delivers them."""

    def simulate_minutes(minutes, queues=("polls", "jobs")):
        for _ in range(minutes):
            harness.simulate_downtime(minutes=1)
            for queue in queues:
                record_heartbeat(queue)
            if "polls" in queues:
                harness.poll()
            evaluate_alerts()
            notification_harness.send_due_deliveries()

    return simulate_minutes


def get_titles(webhook_receiver):
    return [post.json["title"] for post in webhook_receiver.posts]


def test_regional_outage_across_projects_sends_one_alert_and_one_resolution(
    harness, notification_harness, webhook_receiver, run_minutes, settings
):
    settings.PROJECTS = ["shop", "bank", "mail"]
    for project in settings.PROJECTS:
        volumes = (f"{volume}-2".replace("shop", project) for volume in (SOURCE, DESTINATION))
        harness.cloud.add_pair(*volumes, schedule="DAILY")
    notification_harness.create_channel(webhook_receiver.url, topics=["alert"])
    run_minutes(1)
    harness.cloud.take_down("us-east4")
    run_minutes(6)
    assert get_titles(webhook_receiver) == ["Critical: Location unreachable (us-east4)"]
    assert " 4 pairs " in webhook_receiver.posts[0].json["message"]
    assert notification_harness.admin_client.get(webhook_receiver.posts[0].json["url"]).text.count("orders-2") >= 3
    harness.cloud.bring_back("us-east4")
    run_minutes(7)
    assert get_titles(webhook_receiver)[1:] == ["Ended: Location unreachable (us-east4)"]


def test_out_of_band_resume_of_promoted_pair_alerts_after_first_poll(
    harness, notification_harness, webhook_receiver, run_minutes
):
    harness.promote_and_write()
    poll_after(harness, minutes=7)
    notification_harness.create_channel(webhook_receiver.url, topics=["alert"])
    harness.cloud.outside("resume", DESTINATION)
    run_minutes(1)
    assert get_titles(webhook_receiver) == [f"Critical: {VOLUME_OVERWRITTEN.title} (1 pair)"]


def test_stopped_poller_sends_one_alert_and_resolves_no_other_problem(
    harness, notification_harness, webhook_receiver, run_minutes
):
    harness.pause_and_write()
    notification_harness.create_channel(webhook_receiver.url, topics=["alert"])
    run_minutes(3)
    run_minutes(12, queues=["jobs"])
    assert get_titles(webhook_receiver) == [
        "Warning: Unprotected (1 pair)",
        "Critical: Mirrordeck's poller has stopped",
    ]
    run_minutes(6)
    assert get_titles(webhook_receiver)[2:] == ["Ended: Mirrordeck's poller has stopped"]


def test_stalled_poller_and_stopped_job_worker_send_one_alert(harness, notification_harness, webhook_receiver):
    notification_harness.create_channel(webhook_receiver.url, topics=["alert"])
    for _ in range(2):
        harness.simulate_downtime(minutes=4)
        record_heartbeat("polls")
        evaluate_alerts()
    notification_harness.send_due_deliveries()
    assert get_titles(webhook_receiver) == ["Critical: Mirrordeck's poller has stopped, and 1 other problem"]
    assert "job worker has stopped" in webhook_receiver.posts[0].json["message"]


def test_acknowledged_problem_sends_no_alert_until_expiry(harness, notification_harness, webhook_receiver, run_minutes):
    harness.pause_and_write()
    notification_harness.create_channel(webhook_receiver.url, topics=["alert"])
    now = timezone.now()
    fingerprints = sorted(get_problem_fingerprints(list_problems(now)[0].rule, now))
    Acknowledgement.objects.create(
        problem_key="stopped", created_at=now, expires_at=now + timedelta(minutes=8), fingerprints=fingerprints
    )
    run_minutes(3)  # enough for an unacknowledged problem to fire
    assert webhook_receiver.posts == []
    harness.simulate_downtime(minutes=6)
    run_minutes(1)
    assert get_titles(webhook_receiver) == ["Warning: Unprotected (1 pair)"]


def test_first_channel_is_alerted_to_existing_problem(harness, notification_harness, webhook_receiver, run_minutes):
    harness.pause_and_write()
    run_minutes(3)
    notification_harness.create_channel(webhook_receiver.url, topics=["alert"])
    run_minutes(3)
    assert get_titles(webhook_receiver) == ["Warning: Unprotected (1 pair)"]


def test_pagerduty_incident_resolves_with_its_last_problem(
    harness, notification_harness, webhook_receiver, run_minutes
):
    notification_harness.create_channel(PAGERDUTY_KEY, "pagerduty", topics=["alert"])
    for location in ("us-east4", "us-central1"):
        harness.cloud.take_down(location)
    run_minutes(3)
    harness.cloud.bring_back("us-east4")
    run_minutes(6)
    assert [post.json["event_action"] for post in webhook_receiver.posts] == ["trigger"]
    harness.cloud.bring_back("us-central1")
    run_minutes(6)
    trigger, resolve = (post.json for post in webhook_receiver.posts)
    assert (resolve["event_action"], resolve["dedup_key"]) == ("resolve", trigger["dedup_key"])


def test_divergence_does_not_resolve_while_cloud_monitoring_has_no_data(
    harness, notification_harness, webhook_receiver, run_minutes
):
    harness.pause_and_write()
    harness.run_for_duration(minutes=6)
    for volume in harness.pair_state.volumes:
        harness.cloud.write(volume, "diverging")
    harness.run_for_duration(minutes=5)
    notification_harness.create_channel(webhook_receiver.url, topics=["alert"])
    run_minutes(3)
    assert get_titles(webhook_receiver)[0].startswith("Critical: Diverging")
    harness.cloud.behaviour.monitoring_series = False
    harness.run_for_duration(minutes=12)
    run_minutes(7)
    assert get_titles(webhook_receiver)[1:] == []


def test_alert_and_resolution_name_their_pairs(harness, notification_harness, webhook_receiver, run_minutes):
    harness.add_pairs(*"abcdef")
    notification_harness.create_channel(webhook_receiver.url, topics=["alert"])
    harness.cloud.take_down("us-east4")
    run_minutes(3)
    harness.cloud.bring_back("us-east4")
    run_minutes(6)
    alert, resolution = (post.json["message"] for post in webhook_receiver.posts)
    for message in (alert, resolution):
        assert len(re.findall(r"shop/us-east4/(orders[-\w]*) → us-central1/\1[,;]", message)) == 5
        assert "and 2 more" in message
    assert resolution.startswith("us-east4 is reachable again since 2027-03-01 06:04")
    assert "unreachable" not in resolution


@pytest.mark.parametrize(("transfer_seconds", "expected_alert_count"), [(240, 0), (3000, 1)])
def test_pairs_that_lag_after_outage_alert_only_if_they_do_not_catch_up(
    harness, notification_harness, webhook_receiver, run_minutes, transfer_seconds, expected_alert_count
):
    harness.add_pairs("frequent", schedule="EVERY_10_MINUTES")
    notification_harness.create_channel(webhook_receiver.url, topics=["alert"])
    run_minutes(1)
    harness.cloud.take_down("us-east4")
    run_minutes(3)
    harness.advance_clock(minutes=10)
    run_minutes(1)
    harness.cloud.behaviour.transfer_seconds = transfer_seconds
    harness.cloud.bring_back("us-east4")
    run_minutes(3)
    assert list_problems(timezone.now())
    run_minutes(4)
    assert get_titles(webhook_receiver) == [
        "Critical: Location unreachable (us-east4)",
        "Ended: Location unreachable (us-east4)",
    ]
    harness.advance_clock(minutes=8)
    run_minutes(2)
    assert len(webhook_receiver.posts) - 2 == expected_alert_count
