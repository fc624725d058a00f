"""Template tags and filters for the audit log."""

from datetime import datetime

from django import template

from replication.audit.domain.attribution import correct_summary
from replication.audit.models import AuditHead
from replication.failover.selectors.approvals import list_reviews

register = template.Library()
register.filter(correct_summary)
register.filter(list_reviews)


@register.simple_tag
def is_audit_log_broken() -> bool:
    """Return whether tampering has been detected, so that new entries are unsigned."""
    return AuditHead.objects.filter(seq__gt=0, signature="").exists()


@register.simple_tag
def get_unreviewed_restore_time() -> datetime | None:
    """Return the time of the latest restore, unless a user has signed it off."""
    return AuditHead.objects.values_list("restored_at", flat=True).get()
