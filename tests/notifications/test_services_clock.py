"""Notifications about the clock, and across a change of it."""

from datetime import timedelta

import pytest

from replication.audit.transaction import record_activity
from replication.common.runtime.activity import record_heartbeat
from replication.common.runtime.names import JOBS_QUEUE, POLLS_QUEUE
from replication.monitoring.services.alerts import evaluate_alerts


def run_minutes(harness, notification_harness, minutes):
    for _ in range(minutes):
        harness.advance_clock(minutes=1)
        record_heartbeat(POLLS_QUEUE)
        record_heartbeat(JOBS_QUEUE)
        harness.poll()
        evaluate_alerts()
        notification_harness.send_due_deliveries()


def get_titles(webhook_receiver):
    return [post.json["title"] for post in webhook_receiver.posts]


def test_pending_notification_is_delivered_after_a_setback(harness, notification_harness, webhook_receiver):
    notification_harness.create_channel(webhook_receiver.url, topics=["job-ended"])
    notification_harness.enqueue_notification()
    harness.shift_host_clock(timedelta(hours=-1))
    record_activity()
    notification_harness.send_due_deliveries()
    assert get_titles(webhook_receiver) == ["Job 1 done"]


@pytest.mark.slow
def test_alert_that_began_before_a_setback_is_sent_on_time(harness, notification_harness, webhook_receiver):
    notification_harness.create_channel(webhook_receiver.url, topics=["alert"])
    harness.cloud.take_down("us-east4")
    run_minutes(harness, notification_harness, 1)
    harness.shift_host_clock(timedelta(hours=-1))
    run_minutes(harness, notification_harness, 2)
    assert get_titles(webhook_receiver)[0].startswith("Critical: Location unreachable (us-east4)")


@pytest.mark.slow
def test_clock_skew_sends_one_alert_and_one_recovery(harness, notification_harness, webhook_receiver):
    notification_harness.create_channel(webhook_receiver.url, topics=["alert"])
    harness.cloud.set_clock_offset(45)
    run_minutes(harness, notification_harness, 3)
    assert get_titles(webhook_receiver) == []
    harness.cloud.set_clock_offset(330)
    run_minutes(harness, notification_harness, 4)
    assert get_titles(webhook_receiver) == ["Warning: Mirrordeck's clock differs from Google's"]
    assert "5 min behind Google's" in webhook_receiver.posts[0].json["message"]
    harness.cloud.set_clock_offset(0)
    run_minutes(harness, notification_harness, 7)
    assert get_titles(webhook_receiver)[1:] == ["Ended: Mirrordeck's clock differs from Google's"]
