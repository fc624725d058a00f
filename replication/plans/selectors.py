"""The pending promote requests that block a resume (rule 2)."""

from django.db.models import F, Q, QuerySet

from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.types import STOPPED
from replication.plans.domain.actions import PROMOTE
from replication.plans.models import FailoverRequest


def get_pending_promotes() -> dict[VolumeName, int]:
    """Return the ids of the pending promote requests, by the volume to promote."""
    rows = list(_filter_pending_promotes().values_list("pairs", "id"))
    requests = FailoverRequest.objects.filter(id__in={request_id for _, request_id in rows})
    plans = {request.id: request.plan for request in requests}
    return {plans[request_id].pairs_by_key[pair_key].kept_volume: request_id for pair_key, request_id in rows}


def get_blocking_promote_ids() -> set[int]:
    """Return the ids of the pending promotes that include a stopped pair.

    Only a user may close one: its requester may have moved applications to the volume without an approval.
    """
    return set(_filter_pending_promotes(pairs__mirror_state=STOPPED).values_list("id", flat=True))


def _filter_pending_promotes(**conditions: object) -> QuerySet[FailoverRequest]:
    """Exclude a manual-start request from before the stop, which is no evidence that the volume is in use.

    `conditions` go into the same `filter` call, so that they apply to the same joined pair.
    """
    is_current = Q(requires_manual_start=False) | Q(created_at__gte=F("pairs__diverging_since"))
    return FailoverRequest.objects.pending().filter(is_current, action_name=PROMOTE.name, **conditions)
