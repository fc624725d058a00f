"""The restore handlers, which revoke everything that a restored or tampered database could wrongly authorize (rule 2).

Each receives the transaction that records the restore, and the reason to store on whatever it cancels.
"""

from replication.audit.writer import AuditTransaction
from replication.authentication.tokens.models import ApiToken
from replication.failover.services.request_events import close_request
from replication.integrations.netapp.types import STOPPED
from replication.inventory.models.pairs import Pair
from replication.inventory.selectors.resources import get_project_locations
from replication.inventory.services.pairs import save_pairs
from replication.jobs.models import Job
from replication.jobs.services.transitions import abandon_open_jobs
from replication.pending_changes.models import PendingChange
from replication.plans.models import FailoverRequest


def void_pending_requests(transaction: AuditTransaction, reason: str) -> None:
    for request in FailoverRequest.objects.filter(status=FailoverRequest.Status.PENDING):
        close_request(transaction, request, FailoverRequest.Status.VOID, reason)


def delete_pending_changes(transaction: AuditTransaction, reason: str) -> None:
    PendingChange.objects.all().delete()


def revoke_api_tokens(transaction: AuditTransaction, reason: str) -> None:
    """Revoke every token, because the revocations after the backup are lost."""
    ApiToken.objects.filter(revoked_at=None).update(revoked_at=transaction.now)


def cancel_jobs(transaction: AuditTransaction, reason: str) -> None:
    """Cancel the open jobs, and expire every approval, so that a failed job cannot be retried under it."""
    abandon_open_jobs(transaction, reason)
    Job.objects.filter(expires_at__gt=transaction.now).update(expires_at=transaction.now)


def clear_active_volumes(transaction: AuditTransaction, reason: str) -> None:
    """Mark the active volume of every stopped pair as unknown."""
    states = [pair.state.clear_active_volume() for pair in Pair.objects.filter(mirror_state=STOPPED)]
    save_pairs(states, get_project_locations(), transaction.now)
