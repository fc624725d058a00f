"""Checking the account's IAM permissions, so that a missing one is known before a failover."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from django.conf import settings

from replication.audit.domain.events import AuditEvent
from replication.audit.transaction import audited_transaction
from replication.integrations.netapp.diagnostic_types import PermissionTestResult
from replication.integrations.netapp.diagnostics import check_iam_permissions
from replication.inventory.models.resources import MissingPermissions
from replication.inventory.selectors.resources import get_missing_permissions
from replication.inventory.services.client import get_netapp_client

_THREAD_COUNT = 16


def refresh_missing_permissions() -> None:
    """Check every configured project, and store and audit changes. A failed check leaves the stored result."""
    with ThreadPoolExecutor(_THREAD_COUNT) as executor:
        results = list(executor.map(partial(check_iam_permissions, get_netapp_client()), settings.PROJECTS))
    stored_permissions = get_missing_permissions()
    changed_permissions = {}
    for project_id, result in zip(settings.PROJECTS, results, strict=True):
        if not isinstance(result, PermissionTestResult):
            continue
        missing_names = list(result.missing_permissions)
        if missing_names != stored_permissions.get(project_id, []):
            changed_permissions[project_id] = missing_names
    if not changed_permissions:
        return
    with audited_transaction() as transaction:
        MissingPermissions.objects.filter(project__in=changed_permissions).delete()
        for project_id, missing_names in changed_permissions.items():
            if missing_names:
                MissingPermissions.objects.create(project=project_id, permission_names=missing_names)
            status = f"lacks {', '.join(missing_names)}" if missing_names else "has every permission that it uses"
            transaction.record_event(AuditEvent.PERMISSIONS_CHANGED, f"In {project_id}, Mirrordeck's account {status}.")
