"""Storage pools in ONTAP mode, whose volumes the NetApp API does not list."""

import pytest
from django.utils import timezone

from replication.integrations.netapp.permissions import MUTATION_PERMISSIONS, READ_PERMISSIONS
from replication.inventory.selectors.resources import get_missing_permissions
from replication.monitoring.selectors.problems import list_problems
from replication.polling.services.permissions import refresh_missing_permissions
from replication.system.services.diagnostics import check_google_cloud
from tests.support.harness import SOURCE

POOL = f"{SOURCE.project_location}/storagePools/unified"


def get_problems():
    return {problem.key: problem for problem in list_problems(timezone.now())}


def poll_after_pool_interval(harness):
    harness.advance_clock(minutes=16)
    harness.poll()


def get_pool_findings():
    return [finding for finding in check_google_cloud()[0] if finding.check_id == "Storage pools in shop"]


@pytest.mark.slow
def test_ontap_mode_pool_is_named_in_problem_readiness_and_doctor(harness):
    harness.cloud.add_storage_pool(f"{SOURCE.project_location}/storagePools/standard")
    poll_after_pool_interval(harness)
    assert get_problems() == {}
    assert get_pool_findings() == []

    harness.cloud.add_storage_pool(POOL, mode="ONTAP")
    poll_after_pool_interval(harness)
    assert "shop/us-east4/unified" in get_problems()["ontap_mode"].message
    assert "1 ONTAP-mode pool there is not monitored" in harness.create_client("viewer").get("/readiness/").text
    (finding,) = get_pool_findings()
    assert finding.status == "warn"
    assert "shop/us-east4/unified" in finding.message


def test_pools_are_not_listed_at_every_poll(harness):
    harness.cloud.calls.clear()
    poll_after_pool_interval(harness)
    harness.run_for_duration(minutes=3)
    assert len(harness.get_calls("ListStoragePools")) == 1


def test_failed_pool_listing_keeps_the_known_pools(harness):
    harness.cloud.add_storage_pool(POOL, mode="ONTAP")
    poll_after_pool_interval(harness)
    harness.cloud.inject("ListStoragePools", "reject", code=13)
    poll_after_pool_interval(harness)
    assert list(get_problems()) == ["ontap_mode"]


def test_role_without_the_pool_permission_still_works_and_doctor_warns(harness):
    harness.cloud.grant("shop", [*READ_PERMISSIONS, *MUTATION_PERMISSIONS])
    refresh_missing_permissions()
    poll_after_pool_interval(harness)
    assert get_problems() == {}
    assert get_missing_permissions() == {}
    assert harness.get_pair_row().health == "ok"
    (finding,) = get_pool_findings()
    assert finding.status == "unknown"
    assert "--add-permissions=netapp.storagePools.list" in finding.remedy
