"""The stored formats of a plan.

A stored plan is covered by its digest, so it is never rewritten: an old one is upgraded in memory only.
The `V1` classes are frozen. Their field names are the keys that release 0.1.0 wrote.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from replication.common.serialization import StoredFormatError, decode_document
from replication.integrations.netapp.calls import ApiMethod
from replication.integrations.netapp.names import VolumeName, compute_pair_key
from replication.integrations.netapp.types import BackupVault
from replication.plans.domain.actions import ACTIONS, Action
from replication.plans.domain.checks.data_protection import WRITES_CHECK_ID
from replication.plans.domain.checks.findings import CheckStatus, Finding, Risk
from replication.plans.domain.checks.overwrite import OBSERVATION_GAP_CHECK_ID
from replication.plans.domain.plan import PLAN_FORMAT_VERSION, ExcludedPair, MaintenanceWindow, PairPlan, Plan, Wave
from replication.plans.domain.plan_builder import get_data_loss, get_disclosed_risks
from replication.plans.domain.stages import compile_stages


@dataclass(frozen=True, slots=True)
class FindingV1:
    check: str
    verdict: CheckStatus
    sentence: str
    remedy: str
    line: str
    offer: str
    advisory: bool


@dataclass(frozen=True, slots=True)
class PairPlanV1:
    source: VolumeName
    destination: VolumeName
    keep: VolumeName
    overwritten: VolumeName | None
    calls: tuple[ApiMethod, ...]
    mirror_state: str
    live_side: VolumeName | None
    era: int
    recovery_point: datetime | None
    checked_at: datetime
    findings: tuple[FindingV1, ...]
    vault: str
    wave: int


@dataclass(frozen=True, slots=True)
class OverrideV1:
    check: str
    pairs: frozenset[str]


@dataclass(frozen=True, slots=True)
class ExcludedPairV1:
    volume: VolumeName
    why: str


@dataclass(frozen=True, slots=True)
class WaveV1:
    name: str
    pause: bool


@dataclass(frozen=True, slots=True)
class WindowV1:
    start: datetime
    end: datetime


@dataclass(frozen=True, slots=True)
class PlanV1:
    action_name: str
    pairs: tuple[PairPlanV1, ...]
    overrides: tuple[OverrideV1, ...]
    left_out: tuple[ExcludedPairV1, ...]
    force: bool
    ambiguous: bool
    group: str
    notes: str
    waves: tuple[WaveV1, ...]
    window: WindowV1 | None
    version: int


def decode_plan(stored: Mapping[str, object]) -> Plan:
    """Decode a plan of any known format. Raise `StoredFormatError` for an unknown version or field."""
    version = stored.get("version")
    if version == PLAN_FORMAT_VERSION:
        return decode_document(Plan, stored)
    if version == 1:
        return upgrade_plan_v1(decode_document(PlanV1, stored))
    raise StoredFormatError(f"The plan has format version {version!r}; this release reads 1 to {PLAN_FORMAT_VERSION}.")


def upgrade_plan_v1(stored: PlanV1) -> Plan:
    """Return the equivalent current plan. It accepts only the risks whose statements the approver was shown."""
    action = ACTIONS[stored.action_name]
    plan = Plan(
        action_name=stored.action_name,
        pairs=tuple(_upgrade_pair_v1(action, stored_pair, stored.overrides) for stored_pair in stored.pairs),
        excluded_pairs=tuple(ExcludedPair(excluded.volume, excluded.why) for excluded in stored.left_out),
        should_force_stop=stored.force,
        has_ambiguous_names=stored.ambiguous,
        group_name=stored.group,
        notes=stored.notes,
        waves=tuple(Wave(wave.name, requires_manual_start=wave.pause) for wave in stored.waves),
        window=MaintenanceWindow(stored.window.start, stored.window.end) if stored.window else None,
    )
    return compile_stages(plan)


def _upgrade_pair_v1(action: Action, stored: PairPlanV1, overrides: tuple[OverrideV1, ...]) -> PairPlan:
    pair_key = compute_pair_key(stored.source, stored.destination)
    findings = tuple(_upgrade_finding_v1(finding, stored.checked_at) for finding in stored.findings)
    risks = [Risk(override.check, CheckStatus.BLOCK) for override in overrides if pair_key in override.pairs]
    risks += get_disclosed_risks(action, findings)
    # Format 1 showed this warning to the approver without a risk statement.
    if any(finding.check_id == WRITES_CHECK_ID and finding.status is CheckStatus.WARN for finding in findings):
        risks.append(
            Risk(WRITES_CHECK_ID, CheckStatus.WARN, None if action.requires_attestation else stored.checked_at)
        )
    vault = BackupVault(stored.vault) if stored.vault else None
    pair_plan = PairPlan(
        source=stored.source,
        destination=stored.destination,
        kept_volume=stored.keep,
        overwritten_volume=stored.overwritten,
        calls=stored.calls,
        mirror_state=stored.mirror_state,
        active_volume=stored.live_side,
        generation=stored.era,
        recovery_point=stored.recovery_point,
        checked_at=stored.checked_at,
        findings=findings,
        accepted_risks=tuple(risks),
        vault_options=(vault,) if vault else (),
        vault=vault if ApiMethod.BACKUP in stored.calls else None,
        wave_index=stored.wave,
    )
    return replace(pair_plan, data_loss=get_data_loss(action, pair_plan))


def _upgrade_finding_v1(stored: FindingV1, checked_at: datetime) -> Finding:
    return Finding(
        check_id=stored.check,
        status=stored.verdict,
        message=stored.sentence,
        remedy=stored.remedy,
        risk_statement=stored.line,
        suggested_action=stored.offer,
        is_advisory=stored.advisory,
        # Format 1 does not record when an outage began, only that it was before the checks.
        latest_event_at=checked_at if stored.check == OBSERVATION_GAP_CHECK_ID else None,
    )
