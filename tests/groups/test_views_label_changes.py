"""Reviewing and confirming label changes and proposals on the policies page."""

import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from replication.accounts.domain.roles import Role
from replication.authentication.users.services import change_roles
from replication.channels.domain import ChannelInput
from replication.channels.services import create_channel, remove_channel, update_channel
from replication.failover.services.requirements import notify_changed_requirements
from replication.groups.domain.waves import WaveRule
from replication.groups.services.groups import save_group
from replication.groups.services.locks import remove_lock, set_lock
from replication.integrations.notifications.types import ChannelService
from replication.notifications.domain import ChannelRouting, Topic
from replication.pending_changes.handlers import HANDLERS_BY_KIND
from replication.pending_changes.models import PendingChange
from replication.pending_changes.selectors import list_differences
from tests.support.browser import PHONE
from tests.support.harness import PAIR_KEY, SOURCE
from tests.support.labels import confirm_all_label_changes, get_label_change_digests, set_volume_labels

POLICIES_URL = "/settings/policies/"
CONFIRM_URL = "/settings/policies/confirm-labels/"


@pytest.fixture
def group(harness):
    group = harness.create_group(WaveRule("All", ("env=prod",)))
    set_lock(group.scope, user=harness.admin, reason="Legal hold")
    harness.set_policy("promote", 2, "label:env=prod", ticket=True)
    return group


def create_changes(harness, names):
    pairs = harness.add_pairs(*names, labels={"env": "prod"})
    for _, source, _ in pairs:
        set_volume_labels(harness, source, {"env": "dev"})
    harness.simulate_downtime(minutes=2)
    harness.poll()
    return pairs


def get_tokens(client):
    return re.findall(r'name="confirm_labels" value="([^"]+)"', client.get(POLICIES_URL).text)


@pytest.mark.slow
def test_confirm_all_skips_changes_that_page_did_not_show(harness, group):
    (changed_key, changed_source, _), _ = create_changes(harness, ["a", "b"])
    client = harness.create_client("admin")
    all_tokens = get_tokens(client)[-1]
    set_volume_labels(harness, changed_source, {"env": "test"})
    ((new_key, _, _),) = create_changes(harness, ["c"])
    assert "Skipped 1" in client.post(CONFIRM_URL, {"confirm_labels": all_tokens}, follow=True).text
    assert get_label_change_digests().keys() == {changed_key, new_key}


def test_confirmation_needs_admin_with_recent_sign_in(harness, group):
    create_changes(harness, ["a"])
    admin = harness.create_client("admin")
    (token,) = get_tokens(admin)
    assert get_tokens(harness.create_client("operator")) == []
    harness.create_client("operator").post(CONFIRM_URL, {"confirm_labels": token})
    harness.simulate_downtime(minutes=30)
    assert admin.post(CONFIRM_URL, {"confirm_labels": token}, follow=True).resolver_match.url_name == "reauthenticate"
    assert len(get_label_change_digests()) == 1


@pytest.mark.slow
def test_malformed_token_confirms_nothing(harness, group):
    ((key, _, _),) = create_changes(harness, ["a"])
    admin = harness.create_client("admin")
    for token in ["", ":", "a\x00b:c", "²İ:<b>", f"{PAIR_KEY}:", f"{key}:"]:
        assert "Nothing was confirmed" in admin.post(CONFIRM_URL, {"confirm_labels": token}, follow=True).text
        assert list(get_label_change_digests()) == [key]


@pytest.mark.slow
def test_pages_link_to_pending_changes_with_constant_query_count(harness, group):
    ((key, _, _),) = create_changes(harness, ["a"])

    def count_queries(path):
        client = harness.create_client("admin")
        with CaptureQueriesContext(connection) as queries:
            assert '#label-changes"' in client.get(path).text
        return len(queries)

    paths = [POLICIES_URL, group.get_absolute_url(), f"/pairs/{key}/"]
    query_counts = list(map(count_queries, paths))
    create_changes(harness, list("bcd"))
    assert list(map(count_queries, paths)) == query_counts
    assert "env=prod" in harness.create_client("auditor").get("/audit/", {"pair": key}).text
    assert "#label-changes" not in harness.create_client("admin").get(f"/pairs/{PAIR_KEY}/").text


def test_admin_confirms_one_change_then_the_other_500(harness, group, open_browser):
    create_changes(harness, [f"{number:03}" for number in range(500)])
    harness.set_policy("resume", 0, "label:tier=scratch")
    set_volume_labels(harness, SOURCE, {"tier": "scratch"})
    harness.simulate_downtime(minutes=2)
    harness.poll()
    admin = open_browser("admin", POLICIES_URL)
    admin.expect_text("501 label changes waiting")
    admin.click_link("Next")
    admin.audit_page("label-changes-one")
    admin.click_button("Confirm for")
    admin.expect_text("500 label changes waiting")
    admin.audit_page("label-changes-500")
    open_browser("admin", POLICIES_URL, **PHONE).audit_page("label-changes-phone")
    admin.click_button("Confirm all 500")
    admin.expect_text("Confirmed 500 label changes")
    assert get_label_change_digests() == {}


def test_every_kind_of_proposal_shows_old_and_new_values(harness, group, open_browser):
    topics = (Topic.SAFEGUARDS, Topic.ALERT)
    channel_input = ChannelInput("Ops", "https://hooks.example/a", ChannelRouting(topics))
    channel = create_channel(ChannelService.WEBHOOK, channel_input, user=harness.admin, origin="http://testserver")
    harness.create_user("second", "admin")
    harness.set_policy("promote", 1, "label:env=prod")
    remove_lock(group.scope, user=harness.admin)
    save_group(group, user=harness.admin, name="Shop", notes="", waves=[WaveRule("All", pair_keys=(PAIR_KEY,))])
    change_roles(harness.users["viewer"].pk, user=harness.admin, grant=[Role.APPROVER], remove=[Role.VIEWER])
    update_channel(channel.pk, ChannelInput("Ops", "", ChannelRouting(topics[1:])), user=harness.admin)
    remove_channel(channel.pk, user=harness.admin)

    differences = {change.kind: list_differences(change) for change in PendingChange.objects.all()}
    assert ("name", "Ops", "none") in differences.pop("channel.remove")
    assert differences == {
        "policy": [("promote", "2 approvers and a ticket", "1 approver")],
        "unlock": [("overwriting actions", "locked by admin: Legal hold", "not locked")],
        "group": [("wave 1", "All: labels env=prod", "All: us-east4/orders")],
        "user": [("roles", "viewer", "approver")],
        "channel.change": [("topics", "safeguards, alert", "alert")],
    }
    assert HANDLERS_BY_KIND.keys() == {*differences, "channel.remove"}
    assert "hooks.example" not in harness.create_client("viewer").get(POLICIES_URL).text
    second = open_browser("second", POLICIES_URL)
    second.expect_text("All: labels env=prod")
    second.audit_page("proposals")
    open_browser("second", POLICIES_URL, **PHONE).audit_page("proposals-phone")


@pytest.mark.slow
def test_request_links_to_label_change_and_is_held_once_confirmation_satisfies_it(harness):
    harness.set_policy("promote", 2, "label:env=prod")
    ((key, _, destination),) = create_changes(harness, ["a"])
    request = harness.submit_request("promote", {key: destination})
    client = harness.create_client("operator")
    harness.approve_request(request)
    assert '#label-changes"' in client.get(request.get_absolute_url()).text
    confirm_all_label_changes(harness)
    notify_changed_requirements()
    page = client.get(request.get_absolute_url()).text
    assert '#label-changes"' not in page
    assert "held until you commit" in page
    assert harness.get_audit_events("request.")[-1] == "request.held"
