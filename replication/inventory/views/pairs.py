"""The pair list and the pair page."""

from dataclasses import dataclass

from django.conf import settings
from django.core.paginator import Paginator
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, render
from django.utils import timezone

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.common.database import read_snapshot
from replication.common.http.downloads import is_csv_requested
from replication.common.http.forms import format_form_errors, get_pinned_row_keys
from replication.failover.selectors.requests import describe_pending_requests
from replication.groups.models import Lock
from replication.groups.selectors.locks import get_pair_locks
from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.types import ErrorCategory
from replication.inventory.domain.health import Health
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.reconciliation import get_effective_state
from replication.inventory.domain.timing import EVENT_RETENTION
from replication.inventory.domain.volume_conditions import VolumeCondition
from replication.inventory.forms import PairFilterForm, build_pair_filters
from replication.inventory.models.pairs import Pair
from replication.inventory.models.resources import ProjectLocation, Volume
from replication.inventory.selectors.overview import get_unreachable_locations, list_location_names
from replication.inventory.selectors.pairs import filter_pairs, list_pairs_by_key
from replication.inventory.selectors.resources import get_volumes_by_name
from replication.inventory.views.exports import build_pairs_csv
from replication.inventory.views.lag_history import CHART_RANGES, build_lag_history
from replication.jobs.selectors.jobs import get_active_job_pairs
from replication.monitoring.selectors.problem_rules import get_problem_title
from replication.plans.domain.actions import suggest_next_action
from replication.plans.models import FailoverRequest
from replication.reports.selectors.audit_details import list_pair_timeline

_PAGE_SIZE = 50
_MAX_LISTED_OVERWRITES = 5


@dataclass(frozen=True)
class VolumeCard:
    name: VolumeName
    # Both are None if the volume's location has not been listed.
    volume: Volume | None
    project_location: ProjectLocation | None
    condition: VolumeCondition


@role_required(Role.VIEWER)
@read_snapshot()
def list_pairs(request: AuthenticatedHttpRequest) -> HttpResponseBase:
    now = timezone.now()
    form = PairFilterForm(request.GET)
    is_valid = form.is_valid()
    filters = form.cleaned_data
    pairs = filter_pairs(build_pair_filters(filters, now), now) if is_valid else Pair.objects.none()
    keys = pairs.values_list("key", flat=True)
    if is_valid and is_csv_requested(request):
        return build_pairs_csv(list(keys))
    # A search loads all its keys, because a separate COUNT query would repeat the scan.
    page = Paginator(list(keys) if filters.get("q") else keys, _PAGE_SIZE).get_page(request.GET.get("page"))
    page_keys = list(page)
    displayed_keys = get_pinned_row_keys(request.GET) or page_keys
    filtered_locations = [filters[name] for name in ("source", "destination") if filters.get(name)]
    context = {
        "filters": filters,
        "has_filters": any(filters.values()),
        "error": format_form_errors(form),
        "page": page,
        "rows": [(row, get_effective_state(row.state, now), "") for row in list_pairs_by_key(displayed_keys, now)],
        "pinned_row_keys": ",".join(displayed_keys),
        "has_order_changed": displayed_keys != page_keys,
        "unreachable_locations": get_unreachable_locations(),
        "problem_title": get_problem_title(filters.get("problem", ""), now),
        "health_choices": list(Health),
        "project_choices": settings.PROJECTS,
        "location_choices": sorted({*list_location_names(), *filtered_locations}),
    }
    return render(request, "inventory/pair_list.html", context, status=200 if is_valid else 400)


@role_required(Role.VIEWER)
@read_snapshot()
def show_pair(request: AuthenticatedHttpRequest, key: str) -> HttpResponse:
    now = timezone.now()
    row = get_object_or_404(Pair.objects.with_effective_health(now), key=key)
    pair = get_effective_state(row.state, now)
    cards = _build_volume_cards(pair)
    source_location = next(card.project_location for card in cards if card.name == pair.source)
    is_source_unreachable = source_location is not None and source_location.cause == ErrorCategory.UNREACHABLE
    action = suggest_next_action(pair, is_source_lost=is_source_unreachable)
    kept_volume = action.get_kept_volume(pair) if action else None
    recent_overwrites = row.overwrites.exclude(acknowledged_at__lt=now - EVENT_RETENTION).order_by("-detected_at")
    context = {
        "row": row,
        "pair": pair,
        "cards": cards,
        "is_leftward": cards[0].name == pair.destination,
        "action": action,
        "kept_volume": kept_volume,
        "peer_volume": None if kept_volume is None else pair.get_peer_volume(kept_volume),
        "is_source_unreachable": is_source_unreachable,
        "destination_condition": pair.get_volume_condition(pair.destination),
        "overwrites": recent_overwrites[:_MAX_LISTED_OVERWRITES],
        "has_writes_on_both_volumes": pair.has_writes_on_both_volumes(now),
        "lock_message": get_pair_locks().get(key),
        "lock": Lock.objects.filter(pair=key).first(),
        "active_job_pair": get_active_job_pairs([key]).get(key),
        "pending_requests": describe_pending_requests(FailoverRequest.objects.pending().filter(pairs=key), now),
        "chart_ranges": CHART_RANGES,
        "history": build_lag_history(row, request.GET.get("range", ""), now),
        "timeline": list_pair_timeline(key),
    }
    return render(request, "inventory/pair_detail.html", context)


def _build_volume_cards(pair: PairState) -> list[VolumeCard]:
    """Return the cards sorted by name, so that a reverse flips only the arrow between them."""
    volumes = get_volumes_by_name(pair.volumes)
    locations = ProjectLocation.objects.in_bulk([name.project_location for name in pair.volumes])
    return [
        VolumeCard(name, volumes.get(name), locations.get(name.project_location), pair.get_volume_condition(name))
        for name in sorted(pair.volumes)
    ]
