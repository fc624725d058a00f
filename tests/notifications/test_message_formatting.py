"""The payload that each service receives, through Apprise's own plugins."""

import json
import re
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replication.integrations.notifications.markup import neutralize_markup
from replication.notifications.domain import Topic, sanitize_title
from tests.support.fake_receivers import run_webhook_receiver

MARKUP_TEXT = "<!channel> <users/all> <at>all</at> @here *now* _now_ `x` [Approve](https://evil.example) &lt;b&gt;"
JOB_URL = "http://testserver/jobs/1/"
PAGERDUTY_KEY = "0123456789abcdef0123456789abcdef"


def assert_neutralized(text):
    assert "evil.example" in text
    assert not re.search(r"[<>`]|@here|\*now|_now|\[Approve|&lt;", text)


def test_slack_message_has_neutralized_markup_and_link(notification_harness, webhook_receiver):
    notification_harness.create_channel(" https://hooks.slack.com/services/T01/B02/abcDEF\n", "slack")
    notification_harness.enqueue_notification(title=MARKUP_TEXT, body=f"R&D {MARKUP_TEXT}")
    notification_harness.send_due_deliveries()
    (post,) = webhook_receiver.posts
    (attachment,) = post.json["attachments"]
    assert (post.path, post.json["mrkdwn"]) == ("/T01/B02/abcDEF", False)
    assert_neutralized(attachment["title"])
    assert_neutralized(attachment["text"])
    assert attachment["text"].startswith("R&amp;D")
    assert attachment["text"].endswith(f"\n{JOB_URL}")
    assert "github" not in json.dumps(post.json)


def test_google_chat_message_has_neutralized_markup_and_link(notification_harness, webhook_receiver):
    notification_harness.create_channel(
        "https://chat.googleapis.com/v1/spaces/AAA/messages?key=k-1&token=t_2%3D", "google-chat"
    )
    notification_harness.enqueue_notification(title=MARKUP_TEXT, body=MARKUP_TEXT)
    notification_harness.send_due_deliveries()
    (post,) = webhook_receiver.posts
    assert post.path == "/AAA?token=t_2%3D&key=k-1"
    assert_neutralized(post.json["text"])
    assert post.json["text"].endswith(f"\n{JOB_URL}")


def test_teams_card_has_neutralized_markup_and_link(notification_harness, tls_context):
    with run_webhook_receiver(tls_context) as teams_receiver:
        notification_harness.create_channel(f"workflows://{teams_receiver.address}/flow1/sig1", "teams")
        notification_harness.enqueue_notification(title=MARKUP_TEXT, body=MARKUP_TEXT)
        notification_harness.send_due_deliveries()
    card = teams_receiver.posts[0].json["attachments"][0]["content"]
    title, body = (block["text"] for block in card["body"])
    assert_neutralized(title)
    assert_neutralized(body)
    assert body.endswith(f"[{JOB_URL}]({JOB_URL})")
    assert "entities" not in card["msteams"]


def test_pagerduty_event_has_truncated_summary_and_link(notification_harness, webhook_receiver):
    notification_harness.create_channel(PAGERDUTY_KEY, "pagerduty")
    notification = notification_harness.enqueue_notification(Topic.BREAK_GLASS, body="long " * 100_000)
    notification_harness.send_due_deliveries()
    event = webhook_receiver.posts[0].json
    assert (event["routing_key"], event["dedup_key"], event["links"]) == (
        PAGERDUTY_KEY,
        str(notification.uid),
        [{"href": JOB_URL}],
    )
    assert (event["event_action"], event["payload"]["severity"]) == ("trigger", "critical")
    assert len(event["payload"]["summary"]) <= 1024


@pytest.mark.parametrize("path", ["/a%2Fb/c%20d?x=1%2B2&verify=no", "/hook/", "/?template=mine"])
def test_webhook_receives_verbatim_text_at_exact_url(notification_harness, webhook_receiver, path):
    notification_harness.create_channel(webhook_receiver.url + path)
    notification_harness.enqueue_notification(title=MARKUP_TEXT, body=MARKUP_TEXT)
    notification_harness.send_due_deliveries()
    (post,) = webhook_receiver.posts
    assert (post.path, post.json["title"], post.json["message"]) == (path, MARKUP_TEXT, f"{MARKUP_TEXT}\n{JOB_URL}")
    assert post.json.keys() == {"id", "at", "topic", "url", "title", "message", "type", "closes"}
    assert post.json["at"].endswith("Z")


def test_webhook_sends_configured_header_and_link_with_public_url(notification_harness, webhook_receiver, settings):
    notification_harness.create_channel(f"json://{webhook_receiver.address}/in?+Authorization=Bearer%20abc")
    settings.PUBLIC_URL = urlsplit("https://deck.example.com/")
    notification_harness.enqueue_notification()
    notification_harness.send_due_deliveries()
    assert webhook_receiver.posts[0].headers["Authorization"] == "Bearer abc"
    assert webhook_receiver.posts[0].json["url"] == "https://deck.example.com/jobs/1/"


@pytest.mark.parametrize(
    "title", ["Hi\r\nBcc: x@example.com", "=?utf-8?q?Hi=0D=0ABcc:_x@example.com?=", "Hi\u2028Bcc: x\0 é " + "y" * 999]
)
def test_title_cannot_inject_email_header(notification_harness, smtp_receiver, title):
    notification_harness.create_email_channel(smtp_receiver)
    notification_harness.enqueue_notification(Topic.CHECKPOINT, title, "<b>bold</b>\r\n.\r\nMAIL FROM:<x@example.com>")
    notification_harness.send_due_deliveries()
    ((recipients, email),) = smtp_receiver.messages
    assert (recipients, email["Bcc"], email.get_content_type()) == (["auditor@example.com"], None, "text/plain")
    assert "Bcc:" in email["Subject"]
    assert email.get_content().splitlines() == ["<b>bold</b>", ".", "MAIL FROM:<x@example.com>", "", JOB_URL]


def test_neutralize_markup_keeps_volume_names_and_addresses():
    text = "us-east4/orders_db → us-central1/orders_db, by ops@example.com (R&D): 50% done."
    assert neutralize_markup(text) == text


@given(st.text(st.characters()))
def test_sanitized_title_is_one_printable_line(text):
    title = sanitize_title(text)
    assert len(title.splitlines()) <= 1
    assert b"\0" not in title.encode()
