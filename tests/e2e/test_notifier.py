"""The notifier as a real process, beside real workers."""

import socket
from contextlib import ExitStack

from tests.support.fake_receivers import run_webhook_receiver
from tests.support.harness import DESTINATION, PAIR_KEY, STOP
from tests.support.http_session import HttpSession
from tests.support.installation import HOST, POLL_SCRIPT, wait_until

TOPICS = ["approval-wanted", "decided", "job-ended", "safeguards", "alert"]
SECRET = "Zx9SecretToken"
EXPIRE_HEARTBEATS_SCRIPT = """
from datetime import timedelta
from django.utils import timezone
from replication.common.runtime.models import Heartbeat
from replication.common.serialization import to_json_value
from replication.monitoring.domain.alerts import AlertState
from replication.monitoring.models import Alert
stopped_at = timezone.now() - timedelta(minutes=5)
Heartbeat.objects.update(received_at=stopped_at)
Alert.objects.create(key="worker:polls", state=to_json_value(AlertState(stopped_at)))
"""


def add_channel(admin, service, **form):
    page = admin.get(f"/settings/channels/new/{service}/")
    response = admin.post(page, **{"name": service, "topics": TOPICS} | form)
    assert "Untried" in response.text
    return response


def test_stopped_poller_is_reported_and_promote_finishes_while_every_channel_hangs(installation, cloud):
    installation.create_users(extra_script=POLL_SCRIPT + EXPIRE_HEARTBEATS_SCRIPT)
    installation.start_web_server()
    with ExitStack() as servers:
        hanging_receiver = servers.enter_context(run_webhook_receiver())
        working_receiver = servers.enter_context(run_webhook_receiver())
        hanging_receiver.response = "hang"
        # Accepts connections, and never responds.
        unresponsive_port = servers.enter_context(socket.create_server((HOST, 0))).getsockname()[1]
        admin, operator, approver = (HttpSession(installation, role) for role in ("admin", "operator", "approver"))
        add_channel(admin, "webhook", secret=f"{hanging_receiver.url}/{SECRET}")
        add_channel(admin, "teams", secret=f"workflows://{HOST}:{unresponsive_port}/flow/{SECRET}")
        email_fields = {"security": "none", "sender": "deck@example.com", "addresses": "ops@example.com"}
        add_channel(admin, "email", host=f"{HOST}:{unresponsive_port}", **email_fields)

        # No worker and no scheduler has been started.
        notifier = installation.start_command("serve", "--only", "notices")
        assert (
            wait_until(lambda: hanging_receiver.posts)[0].json["title"] == "Critical: Mirrordeck's poller has stopped"
        )

        for name in ("jobs", "beat"):
            installation.start_command("serve", "--only", name)
        approver.approve_request(operator.submit_request(PAIR_KEY, f"serve:{DESTINATION}", DESTINATION.short_name))
        operator.wait_for_text("/jobs/1/", "What to do next")
        assert [call.accepted for call in cloud.calls if call.method == STOP] == [True]
        outbox = admin.get("/settings/channels/").text
        assert "Job 1 done" in outbox
        assert "Working" not in outbox

        # The hanging channels keep retrying for minutes.
        page = add_channel(admin, "webhook", name="working", secret=working_receiver.url)
        admin.post(page, f"{page.url}test/")
        wait_until(lambda: working_receiver.posts)
        operator.wait_for_text("/jobs/1/", "through email, teams, webhook")
        assert admin.get("/settings/channels/").text.count("did not answer in time") == 3
        notifier.terminate()
        assert notifier.wait(30) == 0
    log = installation.log_path.read_text()
    assert "'teams' is failing" in log
    assert SECRET not in log
    installation.assert_no_traceback()
