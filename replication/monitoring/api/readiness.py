"""The readiness operation of the API. The names of the schemas and of their fields are public."""

from datetime import datetime
from typing import Literal

from django.utils import timezone
from ninja import Field, Query, Router, Schema

from replication.authentication.tokens.api import Bearer, TokenHttpRequest
from replication.authentication.tokens.domain import TokenScope
from replication.common.api.schemas import Page, PaginationQuery, paginate_rows
from replication.monitoring.domain.readiness import READINESS_LIMITATIONS, ReadinessReport
from replication.monitoring.selectors.readiness import list_readiness_reports

router = Router(tags=["Pairs"], auth=Bearer(TokenScope.READ))


class Remark(Schema):
    key: str = Field(validation_alias="pair_key")
    check: str = Field(validation_alias="check_id")
    sentence: str = Field(validation_alias="message")


class Assessment(Schema):
    kind: Literal["location", "group"] = Field(validation_alias="scope_type")
    name: str
    group: int | None = Field(validation_alias="group_id")
    sentence: str = Field(validation_alias="message")
    at: datetime = Field(validation_alias="assessed_at")
    stale: bool = Field(description="True if it is too old to rely on.")
    total: int = Field(validation_alias="pair_count", description="Pairs that are promoted already are not counted.")
    ready: int = Field(validation_alias="ready_count")
    warned: int = Field(validation_alias="warning_count", description="How many of the ready have a warning.")
    loss_seconds: int | None = Field(
        validation_alias="max_loss_seconds", description="The age of the oldest recovery point among the ready."
    )
    unknown_loss: int = Field(
        validation_alias="unknown_loss_count", description="How many of the ready have no known recovery point."
    )
    obstacles: list[Remark] = Field(
        validation_alias="blocking_findings", description="The first few pairs that are not ready."
    )
    caveats: list[Remark] = Field(
        validation_alias="warnings", description="The first few of the ready that have a warning."
    )
    split: str = Field(
        validation_alias="split_description",
        description="Where a group's active volumes would be, if in more than one location.",
    )

    @staticmethod
    def resolve_stale(report: ReadinessReport) -> bool:
        return report.is_stale(timezone.now())


class ReadinessPage(Page[Assessment]):
    not_checked: list[str]


class ReadinessQuery(PaginationQuery):
    after: str = Field("", max_length=100, description="Only those later than this KIND:NAME.")


def _get_cursor(report: ReadinessReport) -> str:
    return f"{report.scope_type}:{report.name}"


@router.get("/readiness", response=ReadinessPage)
def list_readiness(request: TokenHttpRequest, query: Query[ReadinessQuery]) -> object:
    """Whether a promote would work, for each group and then each source location, as of the last sweep."""
    reports = [report for report in list_readiness_reports() if _get_cursor(report) > query.after]
    reports.sort(key=_get_cursor)
    page = paginate_rows(request, reports, query.limit, "after", list, _get_cursor)
    return page | {"not_checked": READINESS_LIMITATIONS}
