"""Each reason for PERMISSION_DENIED has its own cause and remedy."""

import pytest
from django.utils import timezone

from replication.common.runtime.models import Heartbeat
from replication.monitoring.selectors.alerts import list_alert_conditions
from replication.system.services.diagnostics import check_google_cloud
from tests.support.harness import PAIR_KEY


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reason", "expected_key", "expected_remedy"),
    [
        ("IAM_PERMISSION_DENIED", "denied", "role"),
        ("SERVICE_DISABLED", "api_disabled", "Enable the API"),
        ("ACCESS_TOKEN_SCOPE_INSUFFICIENT", "scope_insufficient", "cloud-platform"),
        ("SECURITY_POLICY_VIOLATED", "perimeter_denied", "ingress rule"),
        ("USER_PROJECT_DENIED", "quota_project_denied", "serviceusage.services.use"),
        ("BILLING_DISABLED", "billing_disabled", "billing account"),
        ("CONSUMER_INVALID", "project_invalid", "suspended"),
    ],
)
def test_reason_has_its_own_remedy_in_page_alert_and_doctor(harness, reason, expected_key, expected_remedy):
    harness.cloud.deny("shop", reason)
    harness.poll()
    Heartbeat.objects.update(received_at=timezone.now())
    (alert,) = list_alert_conditions(timezone.now())
    (finding,) = (finding for finding in check_google_cloud()[0] if finding.status == "block")
    page = harness.create_client("viewer").get("/attention/").text
    assert alert.key == expected_key
    assert alert.severity == "critical"
    assert harness.get_pair_row().health == "unknown"
    for text in alert.remedy, finding.remedy, page, harness.create_client("viewer").get("/").text:
        assert expected_remedy in text
    for text in finding.remedy, page:
        assert ("gcloud iam roles create" in text) == (expected_key == "denied")
    assert "Not readable since" in harness.create_client("viewer").get(f"/pairs/{PAIR_KEY}/").text


def test_disabled_api_names_the_consumer_project(harness):
    harness.cloud.disable_api("shop")
    harness.poll()
    assert "It must be enabled in projects/" in harness.create_client("viewer").get("/attention/").text
