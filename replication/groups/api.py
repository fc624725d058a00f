"""The `/groups` operations. The schemas' class and field names are public."""

from django.shortcuts import get_object_or_404
from ninja import Field, Path, Query, Router, Schema

from replication.authentication.tokens.api import Bearer, TokenHttpRequest
from replication.authentication.tokens.domain import TokenScope
from replication.common.api.schemas import Page, PaginationQuery, PositiveId, build_public_url, paginate_rows
from replication.groups.models import Group
from replication.groups.selectors.members import get_group_members

router = Router(tags=["Pairs"], auth=Bearer(TokenScope.READ))


class WaveOut(Schema):
    name: str
    labels: list[str]
    pause: bool = Field(description="Whether a person has to start it.")


class GroupOut(Schema):
    id: int
    url: str
    name: str
    notes: str
    waves: list[WaveOut]


class GroupDetail(GroupOut):
    members: dict[str, int] = Field(description="Each pair's key, with the index of its wave.")


class GroupQuery(PaginationQuery):
    after: PositiveId | None = Field(None, description="Only higher ids.")


def _serialize_group(request: TokenHttpRequest, group: Group) -> dict[str, object]:
    url = build_public_url(request, group.get_absolute_url())
    waves = [{"name": wave.name, "labels": wave.labels, "pause": wave.requires_manual_start} for wave in group.waves]
    return {"id": group.id, "url": url, "name": group.name, "notes": group.notes, "waves": waves}


@router.get("/groups", response=Page[GroupOut])
def list_groups(request: TokenHttpRequest, query: Query[GroupQuery]) -> object:
    groups = Group.objects.filter(id__gt=query.after or 0).order_by("id")
    return paginate_rows(
        request, groups, query.limit, "after", lambda page: [_serialize_group(request, group) for group in page]
    )


@router.get("/groups/{id}", response=GroupDetail, operation_id="get_a_group", summary="Get A Group")
def get_group(request: TokenHttpRequest, id: Path[PositiveId]) -> object:
    group = get_object_or_404(Group, id=id)
    return _serialize_group(request, group) | {"members": get_group_members(group)}
