"""The API's request operations. None approves, commits or breaks glass: those need a signed-in user."""

from datetime import UTC, datetime
from typing import Annotated

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.utils import timezone
from ninja import Field, Header, Path, Query, Router, Schema, Status

from replication.authentication.tokens.api import Bearer, TokenHttpRequest
from replication.authentication.tokens.domain import TokenScope
from replication.common.api.errors import ApiError, Detail
from replication.common.api.schemas import (
    CaseInsensitive,
    Page,
    PaginationQuery,
    PositiveId,
    StrictInput,
    Timestamp,
    build_public_url,
    paginate_rows,
)
from replication.failover.api.plans import PlanInput, PlanOut, serialize_plan
from replication.failover.selectors.approvals import get_approval_status, list_reviews
from replication.failover.services.submission import (
    IdempotencyConflictError,
    PlanBlockedError,
    Submission,
    submit_with_token,
    withdraw_with_token,
)
from replication.jobs.selectors.outcomes import find_superseded_volumes
from replication.plans.domain.approval import get_expiry_reason
from replication.plans.domain.plan import MaintenanceWindow, Plan
from replication.plans.models import FailoverRequest

router = Router(tags=["Requests"], auth=Bearer(TokenScope.READ))


class MaintenanceWindowInput(StrictInput):
    start: Timestamp
    end: Timestamp


class RequestSubmission(PlanInput):
    reason: str = Field(min_length=1, max_length=2000, description="Why, for the approver.")
    ticket: str = Field("", max_length=200, description="A policy may require one.")
    hold: bool = Field(False, description="Once approved, wait until the owner commits it on its page.")
    window: MaintenanceWindowInput | None = Field(None, description="When a person may start it. It implies a hold.")

    def to_submission(self) -> Submission:
        window = None
        if self.window:
            window = MaintenanceWindow(self.window.start.astimezone(UTC), self.window.end.astimezone(UTC))
        return Submission(self.to_plan_parameters(), self.reason, self.ticket, self.hold, window)


class IdempotencyHeader(Schema):
    key: str = Field(
        alias="Idempotency-Key",
        pattern=r"^[!-~]{1,200}$",
        description="Yours to choose: up to 200 printable ASCII characters, with no spaces.",
        examples=["infra-4f2a9c1"],
    )


class ReviewOut(Schema):
    reviewer: str
    approved: bool
    at: datetime
    comment: str
    counted: bool = Field(description="False for an approval that expired, or whose approver lost the role.")


class RequestOut(Schema):
    id: int
    url: str = Field(description="The page for approvers.")
    status: FailoverRequest.Status = Field(description="Pending until its job starts, and approved from then on.")
    action: str
    title: str
    requester: str
    via: str = Field(description="The name of the token that filed it, if one did.")
    reason: str
    ticket: str
    hold: bool
    digest: str
    created_at: datetime
    closed_at: datetime | None
    closing_note: str
    reviews: list[ReviewOut]
    job: int | None = Field(description="Its job's id, once there is one.")


class ApprovalStatusOut(Schema):
    needed: int
    given: list[str] = Field(description="Those whose approval counts now. Approvals lapse.")
    awaited: list[str] = Field(description="Those who could still approve.")
    ticket_missing: bool = Field(description="A policy began to require a ticket after it was filed without one.")
    expiry_reason: str = Field(description="Empty unless it is too old to approve or commit. A promote may stay open.")


class RequestDetail(RequestOut):
    approvals: ApprovalStatusOut | None = Field(description="While it is pending.")


class SubmissionResponse(RequestDetail):
    replayed: bool = Field(description="Whether the key had filed it already.")
    undone: list[str] = Field(description="If its job succeeded: the kept volumes whose pairs have changed since.")


class RequestQuery(PaginationQuery):
    status: Annotated[FailoverRequest.Status, CaseInsensitive] | None = None
    pair: str = Field("", max_length=20, description="A pair's key.")
    before: PositiveId | None = Field(None, description="Only lower ids.")


def _get_request_queryset() -> QuerySet[FailoverRequest]:
    return FailoverRequest.objects.prefetch_related("reviews", "job").order_by("-id")


def _serialize_request(request: TokenHttpRequest, failover_request: FailoverRequest) -> RequestOut:
    reviews = [
        ReviewOut(
            reviewer=review.reviewer_name,
            approved=review.is_approved,
            at=review.created_at,
            comment=review.comment,
            counted=is_counted,
        )
        for review, is_counted in list_reviews(failover_request)
    ]
    return RequestOut(
        id=failover_request.id,
        url=build_public_url(request, failover_request.get_absolute_url()),
        status=FailoverRequest.Status(failover_request.status),
        action=failover_request.action_name,
        title=failover_request.title,
        requester=failover_request.requester_name,
        via=failover_request.token_name,
        reason=failover_request.reason,
        ticket=failover_request.ticket,
        hold=failover_request.requires_manual_start,
        digest=failover_request.digest,
        created_at=failover_request.created_at,
        closed_at=failover_request.closed_at,
        closing_note=failover_request.close_reason,
        reviews=reviews,
        job=failover_request.id if hasattr(failover_request, "job") else None,
    )


def _serialize_approval_status(failover_request: FailoverRequest) -> ApprovalStatusOut:
    now = timezone.now()
    status = get_approval_status(failover_request, now)
    expiry_reason = get_expiry_reason(failover_request.plan, failover_request.created_at, status, now)
    return ApprovalStatusOut(
        needed=status.requirement.approver_count,
        given=list(status.expiry_by_approver),
        awaited=[] if expiry_reason else status.awaited_approvers,
        ticket_missing=status.is_ticket_missing,
        expiry_reason=expiry_reason,
    )


def _get_request_detail(request: TokenHttpRequest, request_id: int) -> RequestDetail:
    failover_request = get_object_or_404(_get_request_queryset(), id=request_id)
    is_pending = failover_request.status == FailoverRequest.Status.PENDING
    approvals = _serialize_approval_status(failover_request) if is_pending else None
    return RequestDetail(**dict(_serialize_request(request, failover_request)), approvals=approvals)


def _list_blocking_details(plan: Plan) -> list[Detail]:
    return [
        finding.to_error_detail(pair.keep)
        for pair in serialize_plan(plan).pairs
        for finding in pair.checks
        if finding.blocks
    ]


@router.post(
    "/requests",
    response={201: SubmissionResponse, 200: SubmissionResponse},
    auth=Bearer(TokenScope.REQUEST),
    operation_id="file_a_request",
    summary="File A Request",
)
def submit_request(
    request: TokenHttpRequest, body: RequestSubmission, headers: Header[IdempotencyHeader]
) -> Status[SubmissionResponse]:
    """Runs the wizard's checks and files the request as the token's owner: 201. The same key and body again
    return the same request: 200."""
    token = request.auth
    try:
        failover_request, is_created = submit_with_token(
            body.to_submission(), user=token.owner, token_name=token.name, idempotency_key=headers.key
        )
    except IdempotencyConflictError as error:
        raise ApiError(422, "key_reused", str(error)) from error
    except PlanBlockedError as error:
        message = f"Nothing was filed. {error}".strip()
        raise ApiError(409, "blocked", message, _list_blocking_details(error.plan)) from error
    response = SubmissionResponse(
        **dict(_get_request_detail(request, failover_request.id)),
        replayed=not is_created,
        undone=list(find_superseded_volumes(failover_request)),
    )
    return Status(201 if is_created else 200, response)


@router.get("/requests", response=Page[RequestOut])
def list_requests(request: TokenHttpRequest, query: Query[RequestQuery]) -> object:
    """Newest first."""
    filters = {"status": query.status, "pairs": query.pair, "id__lt": query.before}
    queryset = _get_request_queryset().filter(**{lookup: value for lookup, value in filters.items() if value})
    return paginate_rows(
        request, queryset, query.limit, "before", lambda rows: [_serialize_request(request, row) for row in rows]
    )


@router.get("/requests/{id}", response=RequestDetail, operation_id="get_a_request", summary="Get A Request")
def get_request(request: TokenHttpRequest, id: Path[PositiveId]) -> RequestDetail:
    return _get_request_detail(request, id)


@router.get("/requests/{id}/plan", response=PlanOut, operation_id="get_a_request_plan", summary="Get A Request Plan")
def get_request_plan(request: TokenHttpRequest, id: Path[PositiveId]) -> PlanOut:
    """The plan as it was filed. It never changes."""
    return serialize_plan(get_object_or_404(FailoverRequest, id=id).plan)


@router.post(
    "/requests/{id}/withdraw",
    response=RequestDetail,
    auth=Bearer(TokenScope.REQUEST),
    operation_id="withdraw_a_request",
    summary="Withdraw A Request",
)
def withdraw_own_request(request: TokenHttpRequest, id: Path[PositiveId]) -> RequestDetail:
    """Only a pending one, which a token of the same owner filed."""
    withdraw_with_token(get_object_or_404(FailoverRequest, id=id), user=request.auth.owner)
    return _get_request_detail(request, id)
