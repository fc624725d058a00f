"""The checks of each action. The wizard runs them to build a plan, and a job runs them again before each call."""

from collections.abc import Callable
from datetime import datetime

from replication.integrations.netapp.calls import ApiMethod
from replication.integrations.netapp.types import ReadRequest
from replication.inventory.domain.pair_state import PairState
from replication.plans.domain.actions import DRILL, PAUSE, PROMOTE, RESUME, REVERSE_RESUME, SWITCHOVER, SYNC, Action
from replication.plans.domain.checks.common import (
    check_action_applicable,
    check_complete_copy,
    check_endpoints_agree,
    check_endpoints_readable,
    check_no_active_job,
    check_no_recent_operation,
)
from replication.plans.domain.checks.data_protection import (
    check_backup_policy,
    check_recent_writes,
    check_safety_backup,
    warn_write_check_deferred,
)
from replication.plans.domain.checks.drill import (
    check_drill_destination_synced,
    check_drill_state_unchanged,
    check_kept_volume_test_writes,
    check_test_copy_not_in_use,
    warn_test_clients_only,
    warn_test_writes_erased,
    warn_unprotected_during_drill,
)
from replication.plans.domain.checks.findings import CheckContext, Finding
from replication.plans.domain.checks.overwrite import (
    check_active_volume_kept,
    check_clock_skew,
    check_configured_projects,
    check_distinct_locations,
    check_final_sync,
    check_former_source,
    check_mirror_stopped,
    check_no_global_pause,
    check_no_pending_promote,
    check_observation_gap,
    check_pair_unlocked,
    check_promoted_data_kept,
    warn_active_volume_moves,
)
from replication.plans.domain.checks.stop import (
    check_already_stopped,
    check_client_access,
    check_concurrent_operation,
    check_destination_readable,
    check_job_takeover,
    check_mirror_health,
    check_mirror_running,
    check_resource_states,
    check_synced_since_reverse,
    warn_source_stays_writable,
    warn_terraform_apply,
)

type CheckList = tuple[Callable[[CheckContext], Finding | None], ...]

_CONSISTENCY_CHECKS: CheckList = (
    check_no_active_job,
    check_endpoints_readable,
    check_endpoints_agree,
    check_no_recent_operation,
)
_OVERWRITE_PERMISSION_CHECKS: CheckList = (
    check_distinct_locations,
    check_configured_projects,
    check_pair_unlocked,
    check_no_global_pause,
    check_clock_skew,
)
_OVERWRITE_CHECKS: CheckList = (
    check_mirror_stopped,
    check_active_volume_kept,
    check_promoted_data_kept,
    check_observation_gap,
    *_OVERWRITE_PERMISSION_CHECKS,
    *_CONSISTENCY_CHECKS,
    check_recent_writes,
    check_safety_backup,
)
_CHECKS_BY_ACTION: dict[Action, CheckList] = {
    PROMOTE: (
        check_complete_copy,
        check_destination_readable,
        check_resource_states,
        check_mirror_health,
        check_client_access,
        check_already_stopped,
        check_kept_volume_test_writes,
        check_synced_since_reverse,
        check_concurrent_operation,
        check_job_takeover,
        warn_source_stays_writable,
        warn_terraform_apply,
    ),
    PAUSE: (check_mirror_running, *_CONSISTENCY_CHECKS, warn_terraform_apply),
    SYNC: (check_mirror_running, *_CONSISTENCY_CHECKS),
    REVERSE_RESUME: (*_OVERWRITE_CHECKS, check_complete_copy, check_kept_volume_test_writes, check_backup_policy),
    RESUME: (*_OVERWRITE_CHECKS, check_no_pending_promote, check_former_source),
    SWITCHOVER: (
        check_mirror_running,
        *_OVERWRITE_PERMISSION_CHECKS,
        *_CONSISTENCY_CHECKS,
        warn_active_volume_moves,
        check_resource_states,
        check_client_access,
        warn_write_check_deferred,
        check_backup_policy,
    ),
    DRILL: (
        check_mirror_running,
        check_complete_copy,
        check_drill_destination_synced,
        check_resource_states,
        check_client_access,
        *_OVERWRITE_PERMISSION_CHECKS,
        *_CONSISTENCY_CHECKS,
        warn_unprotected_during_drill,
        warn_test_clients_only,
        warn_terraform_apply,
    ),
}
_PLANNING_ONLY_CHECKS: CheckList = (check_safety_backup, check_backup_policy)
_FINAL_SYNC_CHECKS: CheckList = (
    *_OVERWRITE_PERMISSION_CHECKS,
    *_CONSISTENCY_CHECKS,
    check_final_sync,
    check_recent_writes,
)
# These replace the action's checks before a call whose preconditions an earlier step of the job has changed.
_CHECKS_BY_LATER_CALL: dict[tuple[Action, ApiMethod | None], CheckList] = {
    (SWITCHOVER, ApiMethod.STOP): (check_mirror_running, *_FINAL_SYNC_CHECKS),
    (SWITCHOVER, ApiMethod.REVERSE): (check_mirror_stopped, *_FINAL_SYNC_CHECKS),
    (DRILL, ApiMethod.RESUME): (
        check_drill_state_unchanged,
        check_no_pending_promote,
        check_test_copy_not_in_use,
        check_observation_gap,
        *_OVERWRITE_PERMISSION_CHECKS,
        *_CONSISTENCY_CHECKS,
        warn_test_writes_erased,
    ),
}


def run_checks(context: CheckContext, before_call: ApiMethod | None = None) -> tuple[Finding, ...]:
    """Return the findings, most severe first. `before_call` is the job's next call, or None while planning."""
    if blocking_finding := check_action_applicable(context):
        return (blocking_finding,)
    checks = _CHECKS_BY_LATER_CALL.get((context.action, before_call), _CHECKS_BY_ACTION[context.action])
    if before_call:
        checks = tuple(check for check in checks if check not in _PLANNING_ONLY_CHECKS)
    findings = [finding for check in checks if (finding := check(context))]
    return tuple(sorted(findings, key=lambda finding: -finding.status.severity))


def build_check_read_request(
    action: Action, pair: PairState, *, is_planning: bool, attested_at: datetime | None = None
) -> ReadRequest:
    """Return what the checks of `action` must read. Rule 8: a promote reads neither the source nor Cloud Monitoring."""
    if action.is_emergency:
        return ReadRequest((pair.destination,), use_short_timeout=True)
    if not action.is_destructive or (action.opens_test_copy and (is_planning or not pair.is_stopped)):
        return ReadRequest(pair.volumes)
    overwritten_volume = pair.get_peer_volume(action.get_kept_volume(pair))
    write_query = None
    if attested_at or not action.requires_attestation:
        # This read may be the first to find the pair stopped, so fall back to a time before any such stop.
        since = attested_at or pair.diverging_since or pair.recovery_point or pair.read_at
        write_query = (overwritten_volume, since)
    return ReadRequest(
        pair.volumes, write_query=write_query, backup_config_volume=overwritten_volume if is_planning else None
    )
