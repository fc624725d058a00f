"""The API's plan schemas, and the preview operation. Field names and descriptions are public."""

from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from ninja import Field, Router, Schema

from replication.authentication.tokens.api import Bearer, TokenHttpRequest
from replication.authentication.tokens.domain import TokenScope
from replication.common.api.errors import Detail
from replication.common.api.schemas import CaseInsensitive, StrictInput
from replication.failover.selectors.approvals import get_approval_requirement
from replication.failover.services.submission import PlanParameters, preview_plan
from replication.plans.domain.actions import ACTIONS
from replication.plans.domain.checks.findings import CheckStatus
from replication.plans.domain.loss_description import describe_data_loss
from replication.plans.domain.plan import MAX_PLAN_PAIRS, LossBoundary, PairPlan, Plan, PlanOptions
from replication.plans.domain.volume_selectors import VolumeSelector

router = Router(tags=["Requests"])

if TYPE_CHECKING:  # mypy cannot analyze an enum with computed members
    ActionName = StrEnum
else:
    ActionName = StrEnum("ActionName", {name: name for name in ACTIONS})


class VolumeSelectorInput(StrictInput):
    keep: str = Field(
        min_length=1,
        max_length=300,
        description="The volume whose data survives: LOCATION/VOLUME, PROJECT/LOCATION/VOLUME or its full name.",
        examples=["us-central1/orders"],
    )
    overwrite: str | None = Field(
        None, max_length=300, description="The other end. Required if the action overwrites, and refused if not."
    )


class PlanInput(StrictInput):
    action: Annotated[ActionName, CaseInsensitive] = Field(examples=["promote"])
    pairs: list[VolumeSelectorInput] = Field(min_length=1, max_length=MAX_PLAN_PAIRS)
    group: str = Field("", max_length=80, description="A group that has all these pairs. Its waves order the job.")
    overrides: list[Annotated[str, Field(max_length=80), CaseInsensitive]] = Field(
        [], max_length=50, description="Blocking checks to accept. Each becomes a named line that the approver sees."
    )
    force: bool = Field(True, description="For a promote: force the stop if Google refuses a plain one.")
    backup: bool = Field(True, description="Back up each overwritten volume first, where it has a vault.")
    vaults: list[Annotated[str, Field(max_length=300), CaseInsensitive]] = Field(
        [], max_length=200, description="Vault ids or full names, for the backups of volumes that have no vault."
    )

    def to_plan_parameters(self) -> PlanParameters:
        selectors = [VolumeSelector(pair.keep, pair.overwrite or "") for pair in self.pairs]
        options = PlanOptions(
            overrides=sorted(set(self.overrides)),
            should_force_stop=self.force,
            should_back_up=self.backup,
            vaults=sorted(set(self.vaults)),
        )
        return PlanParameters(str(self.action), selectors, self.group, options)


class FindingOut(Schema):
    check: str
    verdict: CheckStatus
    sentence: str
    remedy: str
    blocks: bool = Field(description="Whether it stands in the way, after the overrides.")
    overridable: bool

    def to_error_detail(self, kept_volume: str) -> Detail:
        message = f"{self.sentence} {self.remedy}".strip()
        return Detail(where=kept_volume, message=message, check=self.check, overridable=self.overridable)


class AcceptedRiskOut(Schema):
    check: str
    verdict: CheckStatus = Field(description="The worst result of that check that is accepted.")
    until: datetime | None = Field(description="If set, the same result about a later time is not accepted.")


class DataLossOut(Schema):
    volume: str
    boundary: LossBoundary = Field(description="Writes to the volume after this event are erased.")
    start: datetime | None = Field(description="No erased write is older. Null if that time is not known.")


class PairPlanOut(Schema):
    key: str
    keep: str
    overwrite: str | None
    recovery_point: datetime | None
    calls: list[str]
    wave: str
    lines: list[str] = Field(description="What the approver accepts by name.")
    accepted_risks: list[AcceptedRiskOut]
    data_loss: DataLossOut | None
    vault: str | None = Field(description="Where the safety backup goes.")
    checks: list[FindingOut]


class PlanOut(Schema):
    action: str
    title: str
    loss: str = Field(description="What is lost, in a sentence.")
    blocked: bool = Field(description="Whether a check would refuse the request.")
    pairs: list[PairPlanOut]


class PreviewOut(PlanOut):
    approvers: int = Field(description="How many the policies ask for.")
    needs_ticket: bool


def serialize_plan(plan: Plan) -> PlanOut:
    pairs = [_serialize_pair_plan(plan, pair_plan) for pair_plan in plan.pairs]
    return PlanOut(
        action=plan.action_name, title=plan.title, loss=describe_data_loss(plan), blocked=plan.is_blocked, pairs=pairs
    )


def _serialize_pair_plan(plan: Plan, pair_plan: PairPlan) -> PairPlanOut:
    blocking_findings = plan.get_blocking_findings(pair_plan.key)
    findings = [
        FindingOut(
            check=finding.check_id,
            verdict=finding.status,
            sentence=finding.message,
            remedy=finding.remedy,
            blocks=finding in blocking_findings,
            overridable=finding.is_overridable,
        )
        for finding in pair_plan.findings
    ]
    return PairPlanOut(
        key=pair_plan.key,
        keep=pair_plan.kept_volume,
        overwrite=pair_plan.overwritten_volume,
        recovery_point=pair_plan.recovery_point,
        calls=list(pair_plan.calls),
        wave=plan.waves[pair_plan.wave_index].name,
        lines=list(plan.get_risk_statements(pair_plan).values()),
        accepted_risks=[
            AcceptedRiskOut(check=risk.check_id, verdict=risk.status, until=risk.latest_event_at)
            for risk in pair_plan.accepted_risks
        ],
        data_loss=DataLossOut.from_orm(pair_plan.data_loss) if pair_plan.data_loss else None,
        vault=pair_plan.vault.name if pair_plan.vault else None,
        checks=findings,
    )


@router.post(
    "/previews",
    response=PreviewOut,
    auth=Bearer(TokenScope.PREVIEW),
    operation_id="preview_a_plan",
    summary="Preview A Plan",
)
def create_preview(request: TokenHttpRequest, body: PlanInput) -> PreviewOut:
    """Reads the pairs from Google, runs the wizard's checks and returns the plan. Nothing is filed."""
    plan = preview_plan(body.to_plan_parameters(), user=request.auth.owner)
    requirement = get_approval_requirement(plan)
    return PreviewOut(
        **dict(serialize_plan(plan)), approvers=requirement.approver_count, needs_ticket=requirement.requires_ticket
    )
