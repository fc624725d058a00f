"""The API's pair operations. They return the state as of the last poll."""

from datetime import datetime
from typing import Annotated

from django.shortcuts import get_object_or_404
from django.utils import timezone
from ninja import Field, Query, Router, Schema

from replication.authentication.tokens.api import Bearer, TokenHttpRequest
from replication.authentication.tokens.domain import TokenScope
from replication.common.api.schemas import CaseInsensitive, Page, PaginationQuery, build_public_url, paginate_rows
from replication.inventory.domain.health import Health
from replication.inventory.domain.reconciliation import get_effective_state
from replication.inventory.forms import build_pair_filters
from replication.inventory.models.pairs import Pair
from replication.inventory.selectors.pairs import filter_pairs
from replication.inventory.selectors.resources import get_volumes_by_name
from replication.plans.domain.actions import suggest_next_action

router = Router(tags=["Pairs"], auth=Bearer(TokenScope.READ))

_FilterValue = Annotated[str, Field(max_length=100), CaseInsensitive]


class Mount(Schema):
    protocol: str
    path: str


class PairOut(Schema):
    key: str = Field(description="The same from either end, and after a reverse.")
    url: str
    source: str | None = Field(description="A full volume name. Null for an ONTAP system.")
    destination: str | None
    live_side: str | None = Field(description="The volume whose data must survive. Null if undeclared.")
    mirror_state: str
    health: Health
    schedule: str
    recovery_point: datetime | None
    read_at: datetime
    gone_at: datetime | None = Field(
        description="When its replication was found to be deleted, or it left the watched projects."
    )
    next_action: str | None = Field(description="The one step that makes sense now, if there is one.")


class PairDetail(PairOut):
    mounts: dict[str, list[Mount]] = Field(description="By volume.")


class PairPaging(PaginationQuery):
    after: str = Field("", max_length=20, description="Only later keys.")


class PairQuery(PairPaging):
    q: str = Field("", max_length=300, description="Words in a name or a label, as in the page's search.")
    health: Annotated[Health, CaseInsensitive] | None = None
    project: _FilterValue = ""
    location: _FilterValue = Field("", description="At either end.")
    source: _FilterValue = Field("", description="The source's location.")
    destination: _FilterValue = Field("", description="The destination's location.")
    problem: _FilterValue = Field(
        "", description="A problem's key, as in the attention page's links: undeclared, for one."
    )


@router.get("/pairs", response=Page[PairOut])
def list_pairs(request: TokenHttpRequest, query: Query[PairQuery]) -> object:
    """In the order of their keys."""
    now = timezone.now()
    filters = build_pair_filters(query.model_dump(exclude_none=True), now)
    pairs = filter_pairs(filters, now).filter(key__gt=query.after).order_by("key")
    return paginate_rows(
        request, pairs, query.limit, "after", lambda rows: [_serialize_pair(request, row, now) for row in rows]
    )


@router.get("/pairs/{key}", response=PairDetail, operation_id="get_a_pair", summary="Get A Pair")
def get_pair(request: TokenHttpRequest, key: str) -> object:
    now = timezone.now()
    row = get_object_or_404(Pair.objects.with_effective_health(now), key=key)
    volumes = get_volumes_by_name(row.state.volumes)
    return _serialize_pair(request, row, now) | {"mounts": {name: volume.mounts for name, volume in volumes.items()}}


def _serialize_pair(request: TokenHttpRequest, row: Pair, now: datetime) -> dict[str, object]:
    pair = get_effective_state(row.state, now)
    next_action = suggest_next_action(pair)
    return {
        "key": pair.key,
        "url": build_public_url(request, row.get_absolute_url()),
        "source": pair.source or None,
        "destination": pair.destination or None,
        "live_side": pair.active_volume,
        "mirror_state": pair.mirror_state,
        "health": row.effective_health,
        "schedule": pair.schedule,
        "recovery_point": pair.recovery_point,
        "read_at": pair.read_at,
        "gone_at": pair.removed_at,
        "next_action": next_action.name if next_action else None,
    }
