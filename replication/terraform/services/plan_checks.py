"""Recording what a plan shows: the addresses of its pairs, and evidence that opens or closes their tasks."""

from collections import defaultdict
from collections.abc import Sequence
from copy import replace

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.audit.domain.events import AuditEvent
from replication.audit.transaction import audited_transaction, authorize_and_audit
from replication.audit.writer import AuditTransaction
from replication.common.bulk import bulk_upsert
from replication.integrations.netapp.names import VolumeName
from replication.inventory.models.pairs import Pair
from replication.terraform.domain.evidence import find_managing_resource, get_unsafe_kind
from replication.terraform.domain.hcl import ResourceAddress
from replication.terraform.domain.plan_summary import (
    VOLUME_RESOURCE_TYPE,
    ClosedBy,
    OpenTask,
    PlanCheckResponse,
    PlanSummary,
    ResourceSummary,
)
from replication.terraform.domain.rules import PlanFinding, PlanFindingKind, check_terraform_plan
from replication.terraform.domain.task_status import TerraformTaskStatus
from replication.terraform.models import TerraformResource
from replication.terraform.selectors.pair_facts import get_pair_facts, get_pairs_by_volume
from replication.terraform.selectors.tasks import (
    has_closed_task,
    list_task_statuses,
)
from replication.terraform.services.tasks import record_configuration_change


def record_terraform_plan(summary: PlanSummary, *, user: User, token_name: str) -> PlanCheckResponse:
    """Update the addresses and tasks of the plan's pairs. A plan with no new information writes no audit entry."""
    with authorize_and_audit(user, Role.OPERATOR, "send a Terraform plan"), audited_transaction() as transaction:
        pairs_by_volume = get_pairs_by_volume(resource.volume for resource in summary.resources)
        facts_by_volume = get_pair_facts(pairs_by_volume)
        resources_by_pair: defaultdict[Pair, list[ResourceSummary]] = defaultdict(list)
        for resource in summary.resources:
            if pair := pairs_by_volume.get(resource.volume):
                resources_by_pair[pair].append(resource)
        pair_keys = [pair.key for pair in resources_by_pair]
        stored_rows = TerraformResource.objects.in_bulk(pair_keys)
        old_statuses = {status.pair_key: status for status in list_task_statuses(pair_keys)}

        updated_rows = []
        for pair, resources in resources_by_pair.items():
            old_status = old_statuses.get(pair.key)
            if old_status is None:
                continue
            pair_summary = replace(summary, resources=tuple(resources))
            findings = check_terraform_plan(pair_summary, [facts_by_volume[resource.volume] for resource in resources])
            # A stale plan must not restore an address that a re-import has replaced since.
            if pair.key in stored_rows and any(finding.kind is PlanFindingKind.STALE_PLAN for finding in findings):
                continue
            row = stored_rows.get(pair.key) or TerraformResource(pair=pair)
            old_configuration = row.configuration
            _copy_configuration(row, pair, pair_summary, old_status)
            if not row.address and pair.key not in stored_rows:
                continue
            record_configuration_change(
                transaction,
                row,
                pair,
                old_configuration,
                was_open=old_status.is_open,
                actor=user.username,
                details={"via": token_name},
            )
            _update_task(
                transaction, row, pair, old_status, resources, findings, actor=user.username, token_name=token_name
            )
            updated_rows.append(row)
        bulk_upsert(TerraformResource, updated_rows)
        new_statuses = list_task_statuses(pair_keys)

    return PlanCheckResponse(
        pair_facts=tuple(facts_by_volume.values()),
        closed_task_count=sum(old_statuses[status.pair_key].is_open and not status.is_open for status in new_statuses),
        open_tasks=tuple(
            OpenTask(status.pair_key, status.address, status.closed_by) for status in new_statuses if status.is_open
        ),
    )


def _copy_configuration(row: TerraformResource, pair: Pair, summary: PlanSummary, status: TerraformTaskStatus) -> None:
    """Copy to `row` the addresses and settings in `summary`, which holds only the resources of `pair`."""
    volumes_by_short_name = {volume.short_name: volume for volume in pair.state.volumes}
    volume_addresses = {
        volumes_by_short_name[VolumeName(resource.volume).short_name]: resource.state_address
        for resource in summary.resources
        if not resource.replication
        and resource.is_refreshed
        and ResourceAddress.parse(resource.state_address, VOLUME_RESOURCE_TYPE)
    }
    # Create a new dictionary, because the caller compares the result with the old one.
    row.volume_addresses = row.volume_addresses | volume_addresses

    last_transition_at = status.last_transition.occurred_at if status.last_transition else None
    managing_resource = find_managing_resource(
        summary.resources,
        source=pair.source,
        previous_volume=status.target_volume,
        has_address=bool(row.address),
        shows_current_state=summary.is_complete and not summary.is_older_than(last_transition_at),
    )
    if managing_resource and (replication := managing_resource.replication):
        row.address = managing_resource.state_address
        row.target_volume = volumes_by_short_name[VolumeName(managing_resource.volume).short_name]
        row.description = replication.description
        row.labels = replication.labels
        row.options = replication.options
        if replication.provider is not None:
            row.provider = replication.provider

    depths = row.remote_module_depths | {
        resource.state_address: resource.remote_module_depth
        for resource in summary.resources
        if resource.remote_module_depth is not None
    }
    current_addresses = {row.address, *row.volume_addresses.values()}
    row.remote_module_depths = {address: depth for address, depth in depths.items() if address in current_addresses}


def _update_task(
    transaction: AuditTransaction,
    row: TerraformResource,
    pair: Pair,
    old_status: TerraformTaskStatus,
    resources: Sequence[ResourceSummary],
    findings: Sequence[PlanFinding],
    *,
    actor: str,
    token_name: str,
) -> None:
    """Open or close the task in `row` on the evidence of a plan. `old_status` is the status before that plan."""

    def record_event(event: AuditEvent, summary: str, **details: str) -> None:
        transaction.record_event(event, summary, actor=actor, pair_key=pair.key, details={"via": token_name, **details})

    pair_name = pair.state.display_name
    was_closed = old_status.is_managed and not old_status.is_open
    if kind := get_unsafe_kind(resources, findings):
        # A refused edit to a pair that has never had a task is not a consequence of a failover.
        if old_status.is_open or kind in (PlanFindingKind.RESUME, PlanFindingKind.STOP) or has_closed_task(pair.key):
            if row.unsafe_plan_kind != kind:
                row.unsafe_plan_kind = kind
                row.unsafe_plan_at = transaction.now
            if was_closed:
                summary = f"An unsafe plan ({kind}) opened the task of {pair_name}."
                record_event(AuditEvent.TERRAFORM_TASK_REOPENED, summary, finding=kind)
    elif row.target_volume == pair.source:
        if old_status.is_open and old_status.closed_by is ClosedBy.STATE and not findings:
            row.mark_reconciled(pair, transaction.now)
            summary = f"Terraform's state showed that the re-import of {pair_name} was applied, as {row.address}."
            record_event(AuditEvent.TERRAFORM_TASK_CLOSED, summary, evidence="state")
    elif was_closed and row.target_volume and row.target_volume != old_status.target_volume:
        summary = f"Terraform's state showed that the re-import of {pair_name} is not applied."
        record_event(AuditEvent.TERRAFORM_TASK_REOPENED, summary)
