"""Configuring channels, and the changes that need a second admin."""

import pytest

from replication.accounts.models import User
from replication.audit.models import AuditEntry
from replication.authentication.users.services import add_user
from replication.notifications.domain import Topic
from replication.notifications.models import Channel
from replication.notifications.services.delivery import prune_notifications
from replication.pending_changes.models import PendingChange
from replication.pending_changes.services import confirm_change
from tests.support.assertions import raises_domain_error
from tests.support.fake_receivers import run_webhook_receiver
from tests.support.harness import DESTINATION
from tests.support.page_errors import get_error_codes


@pytest.fixture
def second_admin(harness):
    return add_user("second-admin", ["admin"], "secret", actor="test")


def get_titles(receiver):
    return [post.json["title"] for post in receiver.posts]


@pytest.mark.parametrize(
    ("service", "url", "expected_code"),
    [
        ("webhook", "", "secret_required"),
        ("webhook", "dbus://", "invalid_url"),
        ("webhook", "syslog://", "invalid_url"),
        ("webhook", "file:///notes.txt", "invalid_url"),
        ("webhook", "slack://T0/B0/abc", "invalid_url"),
        ("webhook", "http://127.0.0.1:99999999999/", "invalid_url"),
        ("webhook", "http://127.0.0.1/a dbus://", "invalid_url"),
        ("webhook", "http://[/", "invalid_url"),
        ("webhook", "http://127.0.0.1/\0", "null_characters_not_allowed"),
        ("webhook", "http://127.0.0.1/" + "a" * 5000, "max_length"),
        ("webhook", "jsons://127.0.0.1/?verify=no", "url_option_not_allowed"),
        ("webhook", "jsons://127.0.0.1/?optional=yes", "url_option_not_allowed"),
        ("slack", "slack://T0/B0/abc?template=notes.txt", "url_option_not_allowed"),
        ("slack", "slack://T0/B0/abc?TEMPL%41TE=notes.txt", "url_option_not_allowed"),
        ("teams", "workflows://127.0.0.1/a/b?x=1;template=notes.txt", "url_option_not_allowed"),
        ("pagerduty", "too-short", "invalid_url"),
    ],
    ids=lambda value: value[:40],
)
def test_invalid_url_shows_field_error(notification_harness, service, url, expected_code):
    response = notification_harness.submit_channel_form(service, secret=url)
    assert get_error_codes(response) == {expected_code}
    assert response.context["form"].has_error("secret")
    assert not Channel.objects.exists()


@pytest.mark.parametrize(
    ("form_data", "expected_field", "expected_code"),
    [
        ({"addresses": "ops@example.com, ops"}, "addresses", "invalid_address"),
        ({"addresses": " ".join(f"a{n}@example.com" for n in range(51))}, "addresses", "too_many_addresses"),
        ({"addresses": ""}, "addresses", "no_recipients"),
        ({"host": "a b"}, "host", "invalid_host"),
        ({"port": "9" * 30}, "port", "max_value"),
        ({"username": "me", "secret": "pw"}, "security", "encryption_required"),
        ({"username": "me", "security": "tls"}, "secret", "secret_required"),
        ({"topics": []}, "topics", "required"),
    ],
)
def test_invalid_email_settings_show_field_error(notification_harness, form_data, expected_field, expected_code):
    valid_data = {"host": "127.0.0.1", "security": "none", "sender": "deck@example.com", "addresses": "ops@example.com"}
    response = notification_harness.submit_channel_form("email", **valid_data | form_data)
    assert get_error_codes(response) == {expected_code}
    assert response.context["form"].has_error(expected_field)


def test_teams_url_is_accepted_and_only_its_host_is_displayed(notification_harness):
    host = "default1.2a.environment.api.powerplatform.com:443"
    path = "powerautomate/automations/direct/workflows/abc123/triggers/manual/paths/invoke"
    url = f"https://{host}/{path}?api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=s-1_x"
    assert notification_harness.create_channel(url, "teams").destination_label == host


def test_channel_names_are_unique_ignoring_case(notification_harness, webhook_receiver):
    notification_harness.create_channel(webhook_receiver.url, name="Ops")
    response = notification_harness.submit_channel_form(secret=webhook_receiver.url, name=" OPS ")
    assert get_error_codes(response) == {"name_taken"}


def test_stored_password_is_not_sent_to_another_server(notification_harness, smtp_receiver):
    form_data = notification_harness.build_email_form(
        smtp_receiver, security="tls", username="me", should_email_users="on"
    )
    channel = notification_harness.create_channel(service="email", secret="pw", **form_data)
    assert get_error_codes(notification_harness.edit_channel(channel, **form_data | {"port": 2525})) == {
        "secret_required"
    }
    notification_harness.edit_channel(channel, **form_data, name="Renamed")
    assert Channel.objects.values_list("name", "secret").get() == ("Renamed", channel.secret)


def test_channel_test_reaches_only_that_channel_and_requesting_admin(
    harness, notification_harness, webhook_receiver, smtp_receiver
):
    notification_harness.create_channel(webhook_receiver.url)
    channel_url = notification_harness.create_email_channel(smtp_receiver).get_absolute_url()
    notification_harness.admin_client.post(f"{channel_url}test/")
    assert get_error_codes(notification_harness.admin_client.post(f"{channel_url}test/", follow=True)) == {
        "test_pending"
    }
    notification_harness.send_due_deliveries()
    assert (smtp_receiver.recipients, webhook_receiver.posts) == (["admin@example.com"], [])
    assert "Working" in notification_harness.admin_client.get(channel_url).text
    assert harness.get_audit_events("channel.") == ["channel.added", "channel.added", "channel.tested"]


@pytest.mark.parametrize(
    "change",
    [
        {"topics": ["alert", "safeguards", "checkpoint"]},
        {"addresses": ""},
        {"should_email_users": ""},
        {"port": 2525},
        "remove",
    ],
    ids=str,
)
def test_silencing_protected_topic_waits_for_second_admin(notification_harness, second_admin, smtp_receiver, change):
    form_data = notification_harness.build_email_form(
        smtp_receiver, should_email_users="on", addresses="audit@example.com"
    )
    channel = notification_harness.create_channel(service="email", **form_data)
    channels_before = list(Channel.objects.values())
    if change == "remove":
        response = notification_harness.admin_client.post(f"{channel.get_absolute_url()}remove/", follow=True)
    else:
        response = notification_harness.edit_channel(channel, **form_data | change)
    assert "a second admin has to agree" in response.text
    assert list(Channel.objects.values()) == channels_before
    confirm_change(PendingChange.objects.get().pk, user=second_admin)
    assert list(Channel.objects.values()) != channels_before


def test_unprotected_changes_apply_at_once_and_are_audited(notification_harness, second_admin, webhook_receiver):
    protected_channel = notification_harness.create_channel(webhook_receiver.url, topics=["break-glass", "alert"])
    notification_harness.edit_channel(protected_channel, name="Ops", topics=["break-glass", "decided"])
    alert_channel = notification_harness.create_channel(webhook_receiver.url, topics=["alert"])
    notification_harness.admin_client.post(f"{alert_channel.get_absolute_url()}remove/")
    assert not PendingChange.objects.exists()
    assert [entry.summary for entry in AuditEntry.objects.filter(event__in=["channel.changed", "channel.removed"])] == [
        "Changed the channel Ops: rename it Ops; drop alert; add decided.",
        "Removed the channel webhook.",
    ]


def test_pending_change_is_refused_after_channel_changes(notification_harness, second_admin, webhook_receiver):
    channel = notification_harness.create_channel(webhook_receiver.url, topics=["break-glass"])
    notification_harness.edit_channel(channel, secret=f"{webhook_receiver.url}/elsewhere")
    notification_harness.edit_channel(channel, topics=["break-glass", "checkpoint"])
    with raises_domain_error("proposal_outdated"):
        confirm_change(PendingChange.objects.get().pk, user=second_admin)


def test_sole_admin_changing_destination_notifies_old_destination(notification_harness, webhook_receiver):
    channel = notification_harness.create_channel(webhook_receiver.url, name="Auditor", topics=["checkpoint"])
    with run_webhook_receiver() as new_receiver:
        notification_harness.edit_channel(channel, secret=new_receiver.url)
        notification_harness.enqueue_notification(Topic.CHECKPOINT, "Head")
        notification_harness.send_due_deliveries()
    assert (get_titles(webhook_receiver), get_titles(new_receiver)) == (["The channel Auditor was changed"], ["Head"])


def test_removed_channel_sends_pending_deliveries_and_removal_notification(
    harness, notification_harness, webhook_receiver
):
    channel = notification_harness.create_channel(webhook_receiver.url, name="Pager", topics=["break-glass"])
    notification_harness.enqueue_notification(Topic.BREAK_GLASS, "Glass")
    notification_harness.admin_client.post(f"{channel.get_absolute_url()}remove/")
    notification_harness.enqueue_notification(Topic.BREAK_GLASS, "Later")
    prune_notifications(channel.deliveries.first().due_at)
    notification_harness.send_due_deliveries()
    assert get_titles(webhook_receiver) == ["Glass", "The channel Pager was removed"]
    prune_notifications(Channel.objects.get().last_sent_at)
    assert not Channel.objects.exists()


def test_admin_adds_tests_and_repairs_channel_in_browser(
    open_browser, notification_harness, webhook_receiver, smtp_receiver
):
    admin = open_browser("admin", "/settings/channels/")
    admin.expect_text("No channel yet")
    admin.click_link("Email")
    admin.audit_page("channel-email")
    admin.click_link("Cancel")
    admin.click_link("Webhook")
    admin.page.get_by_label("URL").fill(webhook_receiver.url)
    admin.click_button("Save the channel")
    admin.expect_text("Untried")
    webhook_receiver.response = 404
    admin.click_button("Send a test")
    admin.expect_text("Waiting")
    notification_harness.create_email_channel(smtp_receiver)
    notification_harness.enqueue_notification(Topic.BREAK_GLASS, "operator broke glass: Promote us-central1/orders")
    notification_harness.send_due_deliveries()
    admin.expect_text("HTTP 404")
    admin.audit_page("channel-failing")
    admin.click_link("See why")
    admin.page.set_viewport_size({"width": 375, "height": 700})
    admin.audit_page("channels-phone")
    webhook_receiver.response = 200
    admin.click_button("Test Webhook")
    admin.expect_text("Send a test")
    notification_harness.send_due_deliveries()
    admin.expect_text("Working")


def test_request_page_shows_whether_approvers_are_notified(harness, notification_harness, smtp_receiver):
    path = harness.submit_request("promote", DESTINATION, user=harness.admin).get_absolute_url()

    def get_displayed_notices():
        text = notification_harness.admin_client.get(path).text
        return "No message tells the approvers" in text, "Every approver is told at once" in text

    assert get_displayed_notices() == (True, False)
    notification_harness.create_email_channel(smtp_receiver)
    assert get_displayed_notices() == (False, True)
    User.objects.exclude(username="admin").update(email="")
    assert get_displayed_notices() == (True, False)
