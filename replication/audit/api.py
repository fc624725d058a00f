"""`GET /audit`. The schemas' class and field names, and the operation's name and docstring, are public."""

from typing import Annotated

from ninja import Field, Query, Router, Schema
from pydantic import JsonValue

from replication.audit.domain.events import EVENT_KINDS
from replication.audit.models import AuditEntry
from replication.authentication.tokens.api import Bearer, TokenHttpRequest
from replication.authentication.tokens.domain import TokenScope
from replication.common.api.errors import ApiError
from replication.common.api.schemas import CaseInsensitive, Page, PaginationQuery, PositiveId, Timestamp, paginate_rows
from replication.reports.selectors.audit_details import add_derived_fields
from replication.reports.selectors.audit_search import AuditSearch

router = Router(tags=["Audit log"], auth=Bearer(TokenScope.AUDIT))


class DerivedFields(Schema):
    volumes: list[str] = Field(description="Of the entry's pair, or else of its request.")
    ticket: str = Field(description="Its request's.")
    approvers: list[str] = Field(description="The users whose approval it records.")
    comment: str = Field(description="`reason`, unless that is only a copy of the request's.")
    corrected_summary: str = Field(description="Replaces a misleading `summary` by release 0.1.0. Otherwise empty.")


class AuditEntryOut(Schema):
    seq: int
    at: str = Field(description="ISO 8601, spelt as the hash covers it.")
    actor: str
    event: str
    summary: str
    reason: str
    pair: str
    projects: str
    request: int | None
    action: str
    operation: str
    details: dict[str, JsonValue]
    hash: str
    derived: DerivedFields | None = Field(None, description="Only with `derived=true`. The hash does not cover it.")


class AuditQuery(PaginationQuery):
    kind: Annotated[str, CaseInsensitive] = Field("", description=f"One of {', '.join(EVENT_KINDS)}.")
    event: Annotated[str, CaseInsensitive] = Field("", max_length=100, description="Such as request.submitted.")
    actor: str = Field("", max_length=200)
    project: Annotated[str, CaseInsensitive] = Field("", max_length=100)
    pair_key: str = Field("", alias="pair", max_length=20, description="A pair's key.")
    ticket: str = Field("", max_length=200, description="A whole identifier in the request's ticket, in any case.")
    request_id: PositiveId | None = Field(None, alias="request")
    since: Timestamp | None = None
    until: Timestamp | None = Field(None, description="Up to, but not at.")
    before: PositiveId | None = Field(None, description="Only lower numbers.")
    after: int | None = Field(None, ge=0, le=2**53, description="Only higher numbers, oldest first: for tailing.")
    # Optional, because clients check the chain by hashing every field except `hash`.
    derived: bool = Field(False, description="Add `derived` to each entry.")


@router.get("/audit", response=Page[AuditEntryOut], exclude_unset=True)
def list_audit_entries(request: TokenHttpRequest, query: Query[AuditQuery]) -> object:
    """Newest first, unless `after` is given."""
    if query.kind and query.kind not in EVENT_KINDS:
        raise ApiError(422, "invalid", f"kind: It must be one of {', '.join(EVENT_KINDS)}.")
    search = AuditSearch(**query.model_dump(exclude={"limit", "after", "derived"}))
    serialize = _serialize_with_derived_fields if query.derived else _serialize_entries
    if query.after is None:
        return paginate_rows(request, search.list_newest(query.limit + 1), query.limit, "before", serialize)
    entries = search.list_oldest(query.limit + 1, after=query.after)
    return paginate_rows(request, entries, query.limit, "after", serialize)


def _serialize_entries(entries: list[AuditEntry]) -> list[dict[str, object]]:
    return [entry.get_exported_content() for entry in entries]


def _serialize_with_derived_fields(entries: list[AuditEntry]) -> list[dict[str, object]]:
    return [entry.get_exported_content() | {"derived": fields} for entry, fields in add_derived_fields(entries)]
