"""Whether the source's clients could mount the destination."""

from pathlib import Path

import pytest

from replication.integrations.netapp.names import VolumeName, compute_pair_key
from replication.monitoring.selectors.readiness import get_location_readiness
from tests.support.cases import load_case
from tests.support.harness import DESTINATION, SOURCE


def build_policy(*clients, access="READ_WRITE", protocol="nfsv3"):
    return {
        "exportPolicy": {
            "rules": [{"allowedClients": client, "accessType": access, protocol: True} for client in clients]
        }
    }


def build_block_volume(*host_groups):
    return {"protocols": ["ISCSI"], "blockDevices": [{"hostGroups": list(host_groups)}]}


NFS_POLICY = build_policy("10.4.0.0/16")


@pytest.mark.parametrize(
    ("source", "destination", "expected"),
    [
        (NFS_POLICY, NFS_POLICY, ""),
        (NFS_POLICY, build_policy("0.0.0.0/0"), ""),
        (NFS_POLICY, build_policy("10.4.0.0/17, 10.4.128.0/17"), ""),
        (build_policy("10.4.0.7"), NFS_POLICY, ""),
        (build_policy("10.4.0.0/16", access="READ_ONLY"), NFS_POLICY, ""),
        (build_policy("10.4.0.0/16", access="READ_NONE"), {}, ""),
        (build_policy("app.example.com"), build_policy("app.example.com"), ""),
        (NFS_POLICY, {}, "no export rule that allows access"),
        (NFS_POLICY, build_policy("10.4.0.0/16", access="READ_NONE"), "no export rule that allows access"),
        (NFS_POLICY, build_policy("10.4.0.0/24"), "10.4.0.0/16 (NFSv3, read-write)"),
        (NFS_POLICY, build_policy("10.4.0.0/16", access="READ_ONLY"), "10.4.0.0/16 (NFSv3, read-write)"),
        (NFS_POLICY, build_policy("10.4.0.0/16", protocol="nfsv4"), "10.4.0.0/16 (NFSv3, read-write)"),
        (NFS_POLICY, build_policy("::/0", "not an address"), "10.4.0.0/16 (NFSv3, read-write)"),
        (
            NFS_POLICY,
            {
                "exportPolicy": {
                    "rules": [
                        {"allowedClients": "10.4.1.0/24", "accessType": "READ_ONLY", "nfsv3": True},
                        {"allowedClients": "10.0.0.0/8", "accessType": "READ_WRITE", "nfsv3": True},
                    ]
                }
            },
            "10.4.1.0/24 (NFSv3, read-write)",
        ),
        ({}, {"network": "projects/7/global/networks/dr"}, "network projects/7/global/networks/dr"),
        ({}, {"shareName": "orders-dr"}, "share name orders-dr"),
        ({"protocols": ["NFSV3", "SMB"]}, {"protocols": ["NFSV3"]}, "does not serve SMB"),
        (build_block_volume("east"), build_block_volume(), "no host group"),
        (build_block_volume("east"), build_block_volume("central") | {"shareName": "other"}, ""),
    ],
)
def test_readiness_warns_only_if_clients_lose_access(harness, source, destination, expected):
    harness.cloud.override(SOURCE, **source)
    harness.cloud.override(DESTINATION, **destination)
    harness.poll()
    report = get_location_readiness("us-east4")
    assert report.ready_count == 1
    assert report.warning_count == int(bool(expected))
    assert harness.get_pair_row().health == "ok"
    assert all(expected in warning.message for warning in report.warnings)


@pytest.mark.slow
def test_promote_warns_from_stored_listings_while_the_source_is_down(harness, settings):
    settings.PROJECTS = ["shop", "mill", "mill-dr"]
    load_case(Path(__file__).with_name("cases") / "cross-project-no-export.json", harness.cloud)
    source = VolumeName("projects/mill/locations/us-east4/volumes/plans")
    destination = VolumeName("projects/mill-dr/locations/us-west2/volumes/plans")
    kept_volumes = {compute_pair_key(source, destination): destination}
    harness.poll()
    harness.cloud.take_down("us-east4")
    harness.poll()
    volume_call_count = len(harness.get_calls("ListVolumes", "GetVolume"))
    plan = harness.create_checked_draft("promote", kept_volumes).plan
    assert "no NFS client can mount it" in plan.get_risk_statements(plan.pairs[0])["client-access"]
    assert harness.run_job("promote", kept_volumes).status == "done"
    assert len(harness.get_calls("ListVolumes", "GetVolume")) == volume_call_count


@pytest.mark.parametrize(("policy", "expected_warning_count"), [({}, 1), (NFS_POLICY, 0)])
def test_destination_needs_an_export_rule_if_the_source_project_is_not_configured(
    harness, policy, expected_warning_count
):
    source = "projects/elsewhere/locations/us-west2/volumes/plans"
    harness.cloud.add_pair(source, f"{DESTINATION}-plans")
    harness.cloud.override(f"{DESTINATION}-plans", **policy)
    harness.poll()
    warnings = get_location_readiness("us-west2").warnings
    assert [warning.check_id for warning in warnings] == ["client-access"] * expected_warning_count


def test_switchover_warns_without_a_risk_to_accept(harness):
    harness.cloud.override(SOURCE, **NFS_POLICY)
    harness.poll()
    plan = harness.create_checked_draft("switchover", DESTINATION).plan
    (finding,) = (finding for finding in plan.pairs[0].findings if finding.check_id == "client-access")
    assert finding.status == "warn"
    assert finding.risk is None
    assert plan.is_blocked is False
    page = harness.create_client("viewer").get(harness.get_pair_row().get_absolute_url())
    assert "no NFS client can mount it" in page.text
