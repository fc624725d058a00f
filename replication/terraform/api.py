"""The operation that `mirrordeck tfcheck` calls. The names of the schemas and of their fields are public."""

from datetime import datetime
from typing import Annotated

from ninja import Field, Router, Schema

from replication.authentication.tokens.api import Bearer, TokenHttpRequest
from replication.authentication.tokens.domain import TokenScope
from replication.common.api.schemas import StrictInput, Timestamp
from replication.common.serialization import decode_value, to_json_value
from replication.terraform.domain.plan_summary import (
    PROVIDER_PATTERN,
    ClosedBy,
    Effect,
    PlanSummary,
    ResourceOption,
)
from replication.terraform.services.plan_checks import record_terraform_plan

router = Router(tags=["Terraform"], auth=Bearer(TokenScope.TERRAFORM))

_Text = Annotated[str, Field(max_length=4096)]


class PlannedMirror(StrictInput, str_strip_whitespace=False):
    source: _Text
    destination: _Text
    stopped: bool | None
    enabled: bool | None = Field(description="`replication_enabled` after the apply. Null if it is unknown.")
    deletes_destination: bool = False
    description: _Text | None = None
    labels: Annotated[dict[_Text, _Text], Field(max_length=64)] | None = None
    provider: Annotated[str, Field(max_length=200, pattern=PROVIDER_PATTERN)] | None = None
    options: dict[ResourceOption, bool | _Text] = {}
    is_hybrid: bool = Field(False, description="Whether one endpoint is an ONTAP system.")


class PlannedResource(StrictInput):
    address: _Text
    volume: _Text = Field(description="The volume, or the one through which the replication is managed.")
    effect: Effect
    mirror: PlannedMirror | None = Field(None, description="Null for a volume.")
    replicated: bool = False
    settings: list[_Text] = Field([], max_length=200, description="The names of the synced settings that change.")
    harmless: bool = Field(False, description="Whether those changes would harm neither end.")
    importing: bool = Field(False, description="Whether it enters the state only with this plan.")
    previous_address: _Text = Field("", description="Its address in the state, if the plan moves it.")
    remote_module_depth: int | None = Field(
        None,
        ge=0,
        le=1000,
        description="The depth of the outermost downloaded module in its address, from 1, or 0 if there is none.",
    )


class PlanExtract(StrictInput):
    resources: list[PlannedResource] = Field(max_length=2000)
    made_at: Timestamp | None = None
    whole: bool = Field(True, description="False for a plan made with -target, which closes no task.")


class Known(Schema):
    """What a server knows about the pair that `volume` is in."""

    volume: str
    source: str
    destination: str
    stopped: bool
    live_side: str | None
    held_by: str
    moved_at: datetime | None


class OpenTask(Schema):
    pair: str
    address: str
    closed_by: ClosedBy


class Answer(Schema):
    known: tuple[Known, ...]
    closed_tasks: int
    open_tasks: tuple[OpenTask, ...] = ()


@router.post("/terraform/plans", response=Answer)
def check_a_terraform_plan(request: TokenHttpRequest, plan: PlanExtract) -> object:
    """Say what is known of the pairs in a plan, learn their addresses, and update their Terraform tasks.

    A state that shows an applied re-import closes a task, and an unsafe plan reopens one. A safe plan closes nothing.

    `mirrordeck tfcheck` calls this with an extract. Never send a whole plan, which may hold secrets.
    """
    summary = decode_value(PlanSummary, plan.model_dump())
    return to_json_value(record_terraform_plan(summary, user=request.auth.owner, token_name=request.auth.name))
