"""Confirming label changes that loosen a safeguard."""

from collections.abc import Mapping

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.audit.domain.events import AuditEvent
from replication.audit.transaction import audited_transaction, authorize_and_audit
from replication.common.bulk import build_in_subquery
from replication.common.errors import DomainError
from replication.common.formatting import format_count
from replication.groups.domain.label_changes import describe_label_change, join_descriptions
from replication.groups.models import LabelHold
from replication.groups.selectors.label_changes import list_label_changes
from replication.groups.services.label_tracking import record_label_change
from replication.notifications.domain import POLICIES_PATH, Topic
from replication.notifications.services.outbox import enqueue_notification


def confirm_label_changes(digests: Mapping[str, str], *, user: User) -> int:
    """Confirm each pending change that still matches `digests`, which is by pair key, and return their number.

    Raise `DomainError` if none matches.
    """
    with authorize_and_audit(user, Role.ADMIN, "confirm label changes"), audited_transaction() as transaction:
        changes = [change for change in list_label_changes(digests) if change.digest == digests[change.pair_key]]
        if not changes:
            raise DomainError(
                "Nothing was confirmed: the labels or their effect changed after the page was loaded, "
                "or another admin confirmed them. Review what is pending now.",
                code="label_change_outdated",
            )
        LabelHold.objects.filter(pair__in=build_in_subquery(change.pair_key for change in changes)).delete()
        descriptions = [describe_label_change(change) for change in changes]
        for change, description in zip(changes, descriptions, strict=True):
            summary = f"Confirmed a label change. {description}"
            record_label_change(transaction, AuditEvent.LABEL_CHANGE_CONFIRMED, summary, change, actor=user.username)
        title = f"{user.username} confirmed {format_count(len(changes), 'label change')}"
        enqueue_notification(transaction, Topic.SAFEGUARDS, title, join_descriptions(descriptions), POLICIES_PATH)
        return len(changes)
