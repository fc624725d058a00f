"""An operator's changes: setting or clearing a pair's Terraform address, and closing tasks."""

from collections.abc import Mapping, Sequence

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.audit.domain.events import AuditEvent
from replication.audit.transaction import audited_transaction, authorize_and_audit
from replication.audit.writer import AuditTransaction
from replication.common.bulk import bulk_upsert
from replication.common.errors import DomainError
from replication.integrations.netapp.names import VolumeName
from replication.inventory.models.pairs import Pair
from replication.terraform.domain.required_change import RequiredChange
from replication.terraform.domain.task_status import compute_task_fingerprint
from replication.terraform.models import TerraformResource
from replication.terraform.selectors.tasks import (
    get_change_contexts,
    get_pairs_with_open_task,
    get_provider_labelled_keys,
    list_task_statuses,
)


def set_terraform_address(
    pair: Pair,
    *,
    user: User,
    address: str,
    target_volume: str,
    volume_addresses: Mapping[str, str],
    description: str | None,
    labels: Mapping[str, str],
) -> None:
    with (
        authorize_and_audit(user, Role.OPERATOR, "set a Terraform address", pair_key=pair.key),
        audited_transaction() as transaction,
    ):
        pair = Pair.objects.get(key=pair.key)
        row = TerraformResource.objects.filter(pair=pair).first() or TerraformResource(pair=pair)
        old_configuration = row.configuration
        row.address = address
        row.target_volume = target_volume
        row.volume_addresses = dict(volume_addresses)
        row.description = description
        row.labels = dict(labels)
        was_open = get_pairs_with_open_task([pair.key]).exists()
        record_configuration_change(
            transaction, row, pair, old_configuration, was_open=was_open, actor=user.username, details={}
        )
        row.save()


def record_configuration_change(
    transaction: AuditTransaction,
    row: TerraformResource,
    pair: Pair,
    old_configuration: Mapping[str, object],
    *,
    was_open: bool,
    actor: str,
    details: Mapping[str, str],
) -> None:
    """If `row` differs from `old_configuration`, audit that and update its task. It does not save the row.

    The first address of a running pair opens no task if it names the source. A change to the destination opens one.
    """
    if not row.address or row.configuration == old_configuration:
        return
    target_name = VolumeName(row.target_volume).short_name
    summary = f"Terraform manages {pair.state.display_name} as {row.address}, through {target_name}."
    transaction.record_event(
        AuditEvent.TERRAFORM_RESOURCES_RECORDED, summary, actor=actor, pair_key=pair.key, details=details
    )
    old_target_volume = old_configuration["target_volume"]
    if not old_target_volume and not was_open and row.target_volume == pair.source and not pair.state.is_stopped:
        row.mark_reconciled(pair, transaction.now)
    elif row.target_volume not in (old_target_volume, pair.source):
        row.reconciled_source = ""


def clear_terraform_address(pair: Pair, *, user: User) -> None:
    """Record that Terraform no longer manages `pair`. Do nothing if no address is stored."""
    with (
        authorize_and_audit(user, Role.OPERATOR, "forget a Terraform address", pair_key=pair.key),
        audited_transaction() as transaction,
    ):
        row = TerraformResource.objects.filter(pair=pair).exclude(address="").first()
        if row is None:
            return
        summary = f"Terraform no longer manages {pair.state.display_name}, which was {row.address}."
        transaction.record_event(AuditEvent.TERRAFORM_RESOURCE_REMOVED, summary, actor=user.username, pair_key=pair.key)
        row.delete()
        if get_provider_labelled_keys().filter(pk=pair.key).exists():
            # Without a row, the provider's label would reopen the task immediately.
            empty_row = TerraformResource(pair=Pair.objects.get(key=pair.key))
            empty_row.mark_reconciled(empty_row.pair, transaction.now, operator_name=user.username)
            empty_row.save()


def close_terraform_tasks(
    pair_keys: Sequence[str], *, user: User, displayed_fingerprint: str, is_applied: bool, comment: str
) -> int:
    """Close the open tasks of `pair_keys`, and return their count.

    If `is_applied`, store the address that each generated re-import gave, so that the next one starts from it.
    Raise `DomainError` if the tasks do not match `displayed_fingerprint`, or a required `comment` is empty.
    """
    with authorize_and_audit(user, Role.OPERATOR, "close a Terraform task"), audited_transaction() as transaction:
        open_statuses = [status for status in list_task_statuses(pair_keys) if status.is_open]
        if displayed_fingerprint != compute_task_fingerprint(open_statuses):
            raise DomainError(
                "The open tasks have changed since the page was shown, so none was closed. Look again.",
                code="terraform_tasks_changed",
            )
        if not is_applied and not comment:
            raise DomainError(
                "Say why Terraform needs no change, for the audit log. Nothing was closed.", code="comment_required"
            )
        contexts = get_change_contexts(open_statuses)
        pairs = Pair.objects.select_related("terraform_resource").in_bulk(contexts)
        outcome = "as applied" if is_applied else "without a change"
        rows = []
        for status in open_statuses:
            pair = pairs[status.pair_key]
            row = getattr(pair, "terraform_resource", None)
            if row is None:
                row = TerraformResource(pair=pair, target_volume=status.target_volume)
            if is_applied and status.required_change is RequiredChange.REIMPORT:
                row.address = contexts[pair.key].reimport_address
                row.target_volume = pair.source
            row.mark_reconciled(pair, transaction.now, operator_name=user.username)
            rows.append(row)
            address = row.address or "unknown"
            summary = f"Closed the Terraform task of {pair.state.display_name} {outcome}. Its address is {address}."
            transaction.record_event(
                AuditEvent.TERRAFORM_TASK_CLOSED, summary, actor=user.username, pair_key=pair.key, reason=comment
            )
        bulk_upsert(TerraformResource, rows)
    return len(rows)
