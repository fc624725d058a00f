"""The integrity page: the public key, the latest checkpoint and the gaps, and the form that declares a restore."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from replication.accounts.domain.roles import Role
from replication.audit.checkpoint_store import read_latest_checkpoint
from replication.audit.domain.events import GAP_EVENTS
from replication.audit.domain.signatures import format_public_key
from replication.audit.key_store import load_key_for_head
from replication.audit.models import AuditHead
from replication.audit.selectors import get_entries_by_event
from replication.audit.services.operations import declare_restore
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.authentication.reauthentication import is_recently_authenticated, redirect_to_reauthentication
from replication.notifications.domain import Topic
from replication.notifications.selectors import get_checkpoint_delivery_time, list_subscribed_channels

_MAX_LISTED_GAPS = 50


@role_required(Role.VIEWER)
def show_integrity(request: AuthenticatedHttpRequest) -> HttpResponse:
    """Every role may see this page, because the notification of a restore links to it."""
    signing_key = load_key_for_head(AuditHead.objects.get())
    context = {
        "public_key": format_public_key(signing_key.public_key()) if signing_key else None,
        "checkpoint": read_latest_checkpoint(),
        "channel_names": [channel.name for channel in list_subscribed_channels(Topic.CHECKPOINT)],
        "delivered_at": get_checkpoint_delivery_time(),
        "gaps": get_entries_by_event(*GAP_EVENTS)[:_MAX_LISTED_GAPS],
    }
    return render(request, "audit/integrity.html", context)


@role_required(Role.ADMIN)
@require_POST
def submit_restore_declaration(request: AuthenticatedHttpRequest) -> HttpResponse:
    if not is_recently_authenticated(request):
        return redirect_to_reauthentication(request, reverse("audit-integrity", fragment="declare-restore"))
    declare_restore(user=request.user)
    messages.success(request, "The restore is recorded. Open requests and jobs are cancelled, and API tokens revoked.")
    return redirect("audit-integrity")
