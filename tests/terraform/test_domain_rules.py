"""The findings for each kind of change in a plan."""

import pytest

from tests.support.harness import DESTINATION, SOURCE
from tests.terraform.plan_builders import (
    build_plan,
    build_replication_change,
    build_resume_change,
    build_volume_change,
)

LARGER_CAPACITY = {"capacity_gib": 2048}
SMALLER_CAPACITY = {"capacity_gib": 512}
REVERSED_REPLICATION = build_replication_change(endpoints=(DESTINATION, SOURCE))


UNKNOWN_ENABLED_VALUE = {"after": {"replication_enabled": None}, "after_unknown": {"replication_enabled": True}}
EXPORT_RULES = {"export_policy": [{"rules": [{"allowed_clients": "10.8.0.0/24"}]}]}
UNSYNCED_SETTINGS = {
    "description": "x",
    "restricted_actions": ["DELETE"],
    "throughput_mibps": 64,
    "tiering_policy": [{}],
}
ABANDON_POLICY = {"deletion_policy": "ABANDON"}
CROSS_PROJECT_VOLUME = DESTINATION.with_project("dr")
ONTAP_REPLICATION = build_replication_change(
    endpoints=("", SOURCE), before={"hybrid_replication_type": "CONTINUOUS_REPLICATION"}
)
FINDING_CASES = {
    "unsynced settings of the destination": (
        [REVERSED_REPLICATION, build_volume_change("update", after=UNSYNCED_SETTINGS)],
        [],
    ),
    "export rules within a project": (
        [REVERSED_REPLICATION, build_volume_change("update", after=EXPORT_RULES)],
        [("changes-destination", DESTINATION)],
    ),
    "export rules across projects": (
        [
            build_replication_change(endpoints=(CROSS_PROJECT_VOLUME, SOURCE)),
            build_volume_change("update", after=EXPORT_RULES),
        ],
        [],
    ),
    "export rules and size across projects": (
        [
            build_replication_change(endpoints=(CROSS_PROJECT_VOLUME, SOURCE)),
            build_volume_change("update", after=EXPORT_RULES | LARGER_CAPACITY),
        ],
        [("changes-destination", CROSS_PROJECT_VOLUME)],
    ),
    "export rules with a project number that may be the same project": (
        [
            build_replication_change(endpoints=(DESTINATION.with_project("42"), SOURCE)),
            build_volume_change("update", after=EXPORT_RULES),
        ],
        [("changes-destination", DESTINATION.with_project("42"))],
    ),
    "export rules of a replica of ONTAP": ([ONTAP_REPLICATION, build_volume_change("update", after=EXPORT_RULES)], []),
    "export rules with an unknown source": (
        [build_replication_change(endpoints=("", SOURCE)), build_volume_change("update", after=EXPORT_RULES)],
        [("changes-destination", "")],
    ),
    "an abandoned volume replaced": ([build_volume_change("delete create", before=ABANDON_POLICY)], []),
    "an abandoned replication replaced": ([build_replication_change("delete create", before=ABANDON_POLICY)], []),
    "a volume replaced before ABANDON is applied": (
        [build_volume_change("delete create", after=ABANDON_POLICY)],
        [("replaces-volume", SOURCE)],
    ),
    "an edit while stopped": ([build_replication_change("update", "STOPPED", after={"description": "x"})], []),
    "an edit while running": ([build_replication_change("update", "TRANSFERRING", after={"description": "x"})], []),
    "an edit while stopped and enabled": (
        [
            build_replication_change(
                "update", "STOPPED", before={"replication_enabled": True}, after={"description": "x"}
            )
        ],
        [("resumes-mirror", DESTINATION)],
    ),
    "a resume after a reverse": ([build_resume_change(endpoints=(DESTINATION, SOURCE))], [("resumes-mirror", SOURCE)]),
    "an unknown replication_enabled while stopped": (
        [build_replication_change("update", "STOPPED", **UNKNOWN_ENABLED_VALUE)],
        [("resumes-mirror", DESTINATION)],
    ),
    "an unknown replication_enabled while running": (
        [build_replication_change("update", **UNKNOWN_ENABLED_VALUE)],
        [("stops-mirror", SOURCE)],
    ),
    "everything unknown": (
        [build_replication_change("update", "STOPPED", after_unknown=True)],
        [("resumes-mirror", DESTINATION)],
    ),
    "an unknown state": ([build_replication_change("update", None)], [("resumes-mirror", DESTINATION)]),
    "a destroy": ([build_replication_change("delete")], [("destroys-replication", SOURCE)]),
    "a destroy with delete_destination_volume": (
        [
            build_replication_change(
                "delete", endpoints=(DESTINATION, SOURCE), before={"delete_destination_volume": True}
            )
        ],
        [("destroys-replication", SOURCE)],
    ),
    "an abandoned replication": ([build_replication_change("delete", before={"deletion_policy": "ABANDON"})], []),
    "create before destroy": ([build_replication_change("create delete")], [("replaces-replication", SOURCE)]),
    "a new replication": ([build_replication_change("create")], []),
    "an unknown action": (
        [build_replication_change("unsupported"), build_volume_change("unsupported")],
        [("unknown-action", SOURCE)] * 2,
    ),
    "a replicated volume destroyed": ([build_volume_change("delete")], [("destroys-volume", SOURCE)]),
    "a replicated volume replaced": ([build_volume_change("delete create")], [("replaces-volume", SOURCE)]),
    "a volume that only its replication shows to be replicated": (
        [build_replication_change("forget"), build_volume_change("delete", is_replicated=False)],
        [("destroys-volume", SOURCE)],
    ),
    "another volume destroyed": (
        [build_replication_change(), build_volume_change("delete", f"{SOURCE}-2", is_replicated=False)],
        [],
    ),
    "the source resized": ([build_replication_change(), build_volume_change("update", after=LARGER_CAPACITY)], []),
    "the destination resized": (
        [REVERSED_REPLICATION, build_volume_change("update", after=LARGER_CAPACITY)],
        [("changes-destination", DESTINATION)],
    ),
    "the destination given an unknown setting": (
        [
            REVERSED_REPLICATION,
            build_volume_change("update", after_unknown={"export_policy": [{"rules": [{"allowed_clients": True}]}]}),
        ],
        [("changes-destination", DESTINATION)],
    ),
    "the destination relabelled": (
        [REVERSED_REPLICATION, build_volume_change("update", after={"labels": {"a": "b"}, "description": None})],
        [],
    ),
    "a promoted volume resized": (
        [
            build_replication_change(mirror_state="STOPPED"),
            build_volume_change("update", DESTINATION, after=LARGER_CAPACITY),
        ],
        [],
    ),
    "a volume of unknown role grown": (
        [build_volume_change("update", after=LARGER_CAPACITY | {"description": "x"})],
        [],
    ),
    "a volume of unknown role shrunk": (
        [build_volume_change("update", after=SMALLER_CAPACITY)],
        [("changes-destination", SOURCE)],
    ),
    "a volume of unknown role grown, with new export rules": (
        [build_volume_change("update", after=LARGER_CAPACITY | {"export_policy": [{"rules": []}]})],
        [("changes-destination", SOURCE)],
    ),
    "a volume of unknown role given an unknown size": (
        [build_volume_change("update", after={"capacity_gib": None}, after_unknown={"capacity_gib": True})],
        [("changes-destination", SOURCE)],
    ),
    "the old source resized in a re-import": (
        [
            build_replication_change(target_volume=DESTINATION, endpoints=(DESTINATION, SOURCE)),
            build_replication_change("forget"),
            build_volume_change("update", after=LARGER_CAPACITY),
        ],
        [("changes-destination", DESTINATION)],
    ),
    "projects by number": (
        [
            build_replication_change(endpoints=(DESTINATION.with_project("42"), SOURCE.with_project("42"))),
            build_volume_change("update", after=LARGER_CAPACITY),
        ],
        [("changes-destination", DESTINATION)],
    ),
    "the same short name in another project": (
        [
            build_replication_change(),
            build_volume_change("update", SOURCE.with_project("other"), after=SMALLER_CAPACITY),
        ],
        [("changes-destination", SOURCE.with_project("other"))],
    ),
    "no resources": ([], []),
}


@pytest.mark.parametrize(("changes", "expected_findings"), FINDING_CASES.values(), ids=FINDING_CASES)
def test_findings_have_expected_kind_and_volume(run_tfcheck, changes, expected_findings):
    report = run_tfcheck(build_plan(*changes))
    assert [(finding["kind"], finding["volume"]) for finding in report["findings"]] == expected_findings
    assert report["exit_code"] == bool(expected_findings)
