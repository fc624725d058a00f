"""The pure checks of `mirrordeck doctor`. Every finding that does not pass has a remedy."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import timedelta

from replication.common.formatting import format_count, format_duration
from replication.integrations.netapp.denials import DENIALS_BY_CATEGORY
from replication.integrations.netapp.diagnostic_types import PermissionTestResult, ProjectProbe
from replication.integrations.netapp.permissions import (
    LIST_POOLS_PERMISSION,
    OPERATOR_ROLE,
    READER_ROLE,
    is_read_only_access,
)
from replication.integrations.netapp.timing import MAX_CLOCK_SKEW
from replication.integrations.netapp.types import ApiFailure, ErrorCategory
from replication.plans.domain.checks.findings import CheckStatus, Finding

_CLOCK_REMEDY = "Turn on time synchronisation, such as with `timedatectl set-ntp true`."
_WARNING_CLOCK_SKEW = MAX_CLOCK_SKEW / 4
_MIB = 2**20
# SQLite's write-ahead log alone grows by a few MiB between checkpoints.
_FULL_DISK_BYTES = 10 * _MIB
_LOW_DISK_BYTES = 250 * _MIB


def check_project_probes(probes: Sequence[ProjectProbe], account: str, emulator_host: str) -> Iterator[Finding]:
    """Yield the findings for the credentials, for each project in `probes`, and for the clock."""
    if not probes:
        yield Finding("Projects", CheckStatus.BLOCK, "No project is set.", "List their ids in MIRRORDECK_PROJECTS.")
    yield _check_credentials(probes, account, emulator_host)
    for probe in probes:
        if not (probe.failure and probe.failure.cause is ErrorCategory.CREDENTIALS):
            yield _check_api_access(probe, account, emulator_host)
        if not probe.failure:
            yield _check_permissions(probe, account)
            yield from _check_ontap_pools(probe)
    clock_leads = [
        result.host_clock_lead
        for result in (probe.permission_test for probe in probes)
        if isinstance(result, PermissionTestResult) and result.host_clock_lead is not None
    ]
    yield check_clock_difference("Google", min(clock_leads, key=abs, default=None))


def check_clock_difference(peer_name: str, clock_lead: timedelta | None) -> Finding:
    """Check `clock_lead`, which is this host's clock minus that of `peer_name`, or None if it was not measured."""
    max_skew = format_duration(MAX_CLOCK_SKEW)
    if clock_lead is None:
        message = f"No answer from {peer_name} was dated, so the clocks could not be compared."
        return Finding("Clock", CheckStatus.UNKNOWN, message, f"It must be within {max_skew}. {_CLOCK_REMEDY}")
    skew = abs(clock_lead)
    if skew < _WARNING_CLOCK_SKEW:
        return Finding("Clock", CheckStatus.PASS, f"Within {format_duration(_WARNING_CLOCK_SKEW)} of {peer_name}.")
    status = CheckStatus.BLOCK if skew >= MAX_CLOCK_SKEW else CheckStatus.WARN
    direction = "ahead of" if clock_lead > timedelta(0) else "behind"
    message = f"This machine is {format_duration(skew)} {direction} {peer_name}. The safety rules allow for {max_skew}."
    return Finding("Clock", status, message, _CLOCK_REMEDY)


def check_disk_space(directory: str, free_bytes: int, *, has_free_inodes: bool) -> Finding:
    free_space = f"{free_bytes // _MIB:,} MiB free" if has_free_inodes else "no free inodes"
    remedy = "Free space on that disk, or enlarge it. Delete nothing in the data directory."
    if free_bytes < _FULL_DISK_BYTES or not has_free_inodes:
        return Finding("Disk", CheckStatus.BLOCK, f"The disk of {directory} is full: it has {free_space}.", remedy)
    if free_bytes < _LOW_DISK_BYTES:
        return Finding("Disk", CheckStatus.WARN, f"The disk of {directory} has only {free_space}.", remedy)
    return Finding("Disk", CheckStatus.PASS, f"The disk of {directory} has {free_space}.")


def _check_ontap_pools(probe: ProjectProbe) -> Iterator[Finding]:
    check_id = f"Storage pools in {probe.project}"
    pools = probe.ontap_pools
    if isinstance(pools, ApiFailure):
        remedy = "Try again when every location answers."
        if pools.cause is ErrorCategory.DENIED:
            remedy = (
                f"Add the permission to the account's role, {OPERATOR_ROLE.id} or {READER_ROLE.id}:\n"
                f"gcloud iam roles update ROLE --project={shlex.quote(probe.project)} "
                f"--add-permissions={LIST_POOLS_PERMISSION}"
            )
        message = f"They cannot be listed, so pools in ONTAP mode would go unnoticed. {pools.message}"
        yield Finding(check_id, CheckStatus.UNKNOWN, message, remedy)
    elif pools:
        message = f"Mirrordeck cannot see the volumes and replications of pools in ONTAP mode: {', '.join(pools)}."
        yield Finding(check_id, CheckStatus.WARN, message, "Monitor them and fail them over with ONTAP's own tools.")


def _check_credentials(probes: Sequence[ProjectProbe], account: str, emulator_host: str) -> Finding:
    failures = [probe.failure for probe in probes if probe.failure]
    credential_failures = [failure for failure in failures if failure.cause is ErrorCategory.CREDENTIALS]
    if credential_failures:
        return Finding(
            "Credentials",
            CheckStatus.BLOCK,
            credential_failures[0].message,
            "Attach a service account to this host, or name a credentials file in GOOGLE_APPLICATION_CREDENTIALS. "
            "To try Mirrordeck as yourself:\ngcloud auth application-default login",
        )
    if emulator_host:
        message = f"None are used: every call goes to the emulator at {emulator_host}, and not to Google."
        return Finding("Credentials", CheckStatus.WARN, message, "To watch real projects, unset NETAPP_EMULATOR_HOST.")
    if len(probes) == sum(failure.cause is ErrorCategory.UNREACHABLE for failure in failures):
        return Finding("Credentials", CheckStatus.UNKNOWN, "No call has tried them.", "Fix the projects first.")
    return Finding("Credentials", CheckStatus.PASS, f"Google accepts {account or 'the default credentials'}.")


def _check_api_access(probe: ProjectProbe, account: str, emulator_host: str) -> Finding:
    check_id = f"API in {probe.project}"
    failure = probe.failure
    if failure is None:
        message = f"It lists {format_count(probe.volume_count, 'volume')}."
        unreachable = sorted({location.rpartition("/")[2] for location in probe.api_sample.unreachable_locations})
        if unreachable:
            remedy = "Look at https://status.cloud.google.com. Pairs out of there can still be promoted."
            return Finding(check_id, CheckStatus.WARN, f"{message} It cannot reach {', '.join(unreachable)}.", remedy)
        return Finding(check_id, CheckStatus.PASS, message)
    if denial := DENIALS_BY_CATEGORY.get(failure.cause):
        return Finding(
            check_id,
            CheckStatus.BLOCK,
            f"{denial.message_template.format(names=probe.project)} {failure.message}",
            denial.remedy,
        )
    remedy = _get_listing_remedy(failure.cause, probe.project, account, emulator_host)
    return Finding(check_id, CheckStatus.BLOCK, f"Its volumes cannot be listed. {failure.message}", remedy)


def _get_listing_remedy(category: ErrorCategory, project: str, account: str, emulator_host: str) -> str:
    match category:
        case ErrorCategory.API_DISABLED:
            return _format_enable_api_remedy("netapp", project)
        case ErrorCategory.DENIED:
            commands = OPERATOR_ROLE.format_gcloud_commands(project, account)
            return f"Check the project's id, and grant a role:\n{commands}"
        case ErrorCategory.NOT_FOUND:
            return "Check the project's id in MIRRORDECK_PROJECTS."
        case ErrorCategory.QUOTA:
            return "Something is using up the project's quota of NetApp requests. Try again in a minute."
        case ErrorCategory.UNREACHABLE if emulator_host:
            return "Start the emulator, or correct NETAPP_EMULATOR_HOST."
        case ErrorCategory.UNREACHABLE:
            return "Check DNS, the firewall and any proxy between this host and netapp.googleapis.com, port 443."
        case _:
            return "Check the project's id, and try again."


def _check_permissions(probe: ProjectProbe, account: str) -> Finding:
    check_id = f"Permissions in {probe.project}"
    result = probe.permission_test
    if isinstance(result, ApiFailure):
        remedy = "Check that this host can reach cloudresourcemanager.googleapis.com, port 443."
        if result.cause is ErrorCategory.API_DISABLED:
            remedy = (
                _format_enable_api_remedy("cloudresourcemanager", "PROJECT")
                + "\nPROJECT is the one that Google's message names."
            )
        elif denial := DENIALS_BY_CATEGORY.get(result.cause):
            remedy = denial.remedy
        return Finding(check_id, CheckStatus.UNKNOWN, f"Resource Manager did not say. {result.message}", remedy)
    if not result.missing_permissions:
        return Finding(check_id, CheckStatus.PASS, "The account can watch, fail over and fail back.")
    commands = OPERATOR_ROLE.format_gcloud_commands(probe.project, account)
    if is_read_only_access(result.missing_permissions):
        message = "Monitor only: the account can read, but no promote or other action would work."
        return Finding(check_id, CheckStatus.WARN, message, f"If it should act, grant the operator role:\n{commands}")
    remedy = f"Grant the operator role. If it exists already, say `update` for `create`.\n{commands}"
    return Finding(check_id, CheckStatus.BLOCK, f"The account lacks {', '.join(result.missing_permissions)}.", remedy)


def _format_enable_api_remedy(service: str, project: str) -> str:
    return f"Enable the API:\ngcloud services enable {service}.googleapis.com --project={shlex.quote(project)}"
