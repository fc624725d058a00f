"""The parts of the API's responses that `mirrordeck request` reads. The field names are the API's."""

from datetime import datetime

import msgspec


class CheckResponse(msgspec.Struct):
    check: str
    verdict: str
    sentence: str
    remedy: str
    blocks: bool
    overridable: bool


class PlannedPairResponse(msgspec.Struct):
    keep: str
    overwrite: str | None
    lines: list[str]
    checks: list[CheckResponse]


class PlanResponse(msgspec.Struct):
    title: str
    loss: str
    blocked: bool
    approvers: int
    needs_ticket: bool
    pairs: list[PlannedPairResponse]


class ApprovalsResponse(msgspec.Struct):
    needed: int
    given: list[str]
    awaited: list[str]
    ticket_missing: bool = False
    expiry_reason: str = ""


class RequestResponse(msgspec.Struct):
    id: int
    url: str
    title: str
    status: str
    digest: str
    requester: str
    closing_note: str
    approvals: ApprovalsResponse | None
    job: int | None


class SubmissionResponse(RequestResponse):
    created_at: datetime
    replayed: bool
    undone: list[str]


class JobResponse(msgspec.Struct):
    id: int
    url: str
    status: str
    pairs: dict[str, int]


class StepResponse(msgspec.Struct):
    question: str | None = None


class JobPairResponse(msgspec.Struct):
    keep: str
    phase: str
    note: str
    steps: list[StepResponse]


class JobPairPage(msgspec.Struct):
    items: list[JobPairResponse]
    next: str | None
