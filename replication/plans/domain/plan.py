"""A plan: the calls for each pair, and the findings that the approver sees. It never changes once submitted."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from functools import cached_property

from replication.common.formatting import format_count
from replication.integrations.netapp.calls import ApiMethod
from replication.integrations.netapp.names import VolumeName, compute_pair_key
from replication.integrations.netapp.types import STOPPED, BackupVault
from replication.plans.domain.actions import ACTIONS, Action
from replication.plans.domain.checks.data_protection import describe_retention
from replication.plans.domain.checks.findings import CheckStatus, Finding, Risk
from replication.plans.domain.planned_steps import PlannedStep, Stage

MAX_PLAN_PAIRS = 1000
# The stored format that this release writes. `plan_format` reads the earlier ones.
PLAN_FORMAT_VERSION = 2


class LossBoundary(StrEnum):
    """The event after which writes to the overwritten volume are erased."""

    RECOVERY_POINT = "recovery-point"
    STOP = "stop"
    ATTESTATION = "attestation"


@dataclass(frozen=True, slots=True)
class DataLoss:
    """The writes that a plan erases (rule 4)."""

    volume: VolumeName
    boundary: LossBoundary
    # No erased write is older. None if the recovery point is unknown, or the boundary is the attestation.
    start: datetime | None


@dataclass(frozen=True)
class PairPlan:
    """One pair of a plan: its state when it was checked, the findings, and the calls to send."""

    source: VolumeName
    destination: VolumeName
    kept_volume: VolumeName
    overwritten_volume: VolumeName | None
    calls: tuple[ApiMethod, ...]
    mirror_state: str
    active_volume: VolumeName | None
    generation: int
    recovery_point: datetime | None
    checked_at: datetime
    findings: tuple[Finding, ...]
    accepted_risks: tuple[Risk, ...] = ()
    data_loss: DataLoss | None = None
    # The vaults that can take a safety backup of the overwritten volume, and the chosen one.
    vault_options: tuple[BackupVault, ...] = ()
    has_assigned_vault: bool = False
    vault: BackupVault | None = None
    wave_index: int = 0

    @cached_property
    def key(self) -> str:
        return compute_pair_key(self.source, self.destination)

    @property
    def is_stopped(self) -> bool:
        return self.mirror_state == STOPPED

    @property
    def peer_volume(self) -> VolumeName:
        return self.destination if self.kept_volume == self.source else self.source


@dataclass(frozen=True, slots=True)
class Wave:
    name: str = ""
    requires_manual_start: bool = False


@dataclass(frozen=True, slots=True)
class ExcludedPair:
    volume: VolumeName
    reason: str


@dataclass(frozen=True, slots=True)
class MaintenanceWindow:
    """The interval that an approval covers, instead of the next hour."""

    start: datetime
    end: datetime


@dataclass(frozen=True)
class PlanOptions:
    """What the requester chooses after seeing the checks."""

    # Check ids.
    overrides: Collection[str] = ()
    # Pair keys, or check ids. A check id excludes every pair that the check blocks.
    exclusions: Collection[str] = ()
    should_force_stop: bool = True
    should_back_up: bool = True
    # Vault ids or full names, for the volumes that have no vault of their own.
    vaults: Collection[str] = ()


@dataclass(frozen=True)
class Plan:
    action_name: str
    pairs: tuple[PairPlan, ...]
    excluded_pairs: tuple[ExcludedPair, ...] = ()
    # Whether a refused stop is sent again with force, which aborts a running transfer.
    should_force_stop: bool = False
    # Whether a volume's short name is also that of a volume in another project.
    has_ambiguous_names: bool = False
    group_name: str = ""
    notes: str = ""
    waves: tuple[Wave, ...] = (Wave(),)
    # What the job runs. Empty until `compile_stages`, which follows the checks.
    stages: tuple[Stage, ...] = ()
    window: MaintenanceWindow | None = None
    version: int = PLAN_FORMAT_VERSION

    def __hash__(self) -> int:
        """Hash only the first pair: every page looks a plan up in caches, and it can have a thousand."""
        return hash((self.action_name, len(self.pairs), self.pairs[:1]))

    @property
    def action(self) -> Action:
        return ACTIONS[self.action_name]

    @property
    def title(self) -> str:
        subject = self.action_name.capitalize()
        if self.group_name:
            subject += f" {self.group_name}"
        if self.action.opens_test_copy:
            return f"{subject}: keep {self.kept_volumes_label}, test and then overwrite {self.peer_volumes_label}"
        if self.pairs[0].overwritten_volume:
            return f"{subject}: keep {self.kept_volumes_label}, overwrite {self.peer_volumes_label}"
        separator = ": " if self.group_name else " "
        return f"{subject}{separator}{self.kept_volumes_label}"

    @cached_property
    def kept_volumes_label(self) -> str:
        return format_volumes_label([pair_plan.kept_volume for pair_plan in self.pairs])

    @cached_property
    def peer_volumes_label(self) -> str:
        return format_volumes_label([pair_plan.peer_volume for pair_plan in self.pairs])

    @cached_property
    def pairs_by_key(self) -> dict[str, PairPlan]:
        return {pair_plan.key: pair_plan for pair_plan in self.pairs}

    @cached_property
    def pair_counts_by_project(self) -> Counter[str]:
        """The number of pairs whose destination is in each project, and which therefore share its quota."""
        return Counter(pair_plan.destination.project for pair_plan in self.pairs)

    @cached_property
    def steps_by_pair(self) -> dict[str | None, list[tuple[int, PlannedStep]]]:
        """Each pair's steps in order, with their stage indexes. The key None has the steps without a pair."""
        steps_by_pair: dict[str | None, list[tuple[int, PlannedStep]]] = defaultdict(list)
        for stage_index, stage in enumerate(self.stages):
            for step in stage.steps:
                for pair_key in step.pair_keys or [None]:
                    steps_by_pair[pair_key].append((stage_index, step))
        return dict(steps_by_pair)

    @cached_property
    def overridden_pairs_by_check(self) -> dict[str, list[PairPlan]]:
        """The pairs for which each blocking check was overridden, by check id."""
        pair_plans_by_check = defaultdict(list)
        for pair_plan in self.pairs:
            for risk in pair_plan.accepted_risks:
                if risk.status is CheckStatus.BLOCK:
                    pair_plans_by_check[risk.check_id].append(pair_plan)
        return dict(sorted(pair_plans_by_check.items()))

    @property
    def is_blocked(self) -> bool:
        return any(self.get_blocking_findings(key) for key in self.pairs_by_key)

    @cached_property
    def unread_pair_keys(self) -> list[str]:
        """The pairs that are blocked by a check whose result is unknown."""
        return [
            key
            for key in self.pairs_by_key
            if any(finding.status is CheckStatus.UNKNOWN for finding in self.get_blocking_findings(key))
        ]

    def get_mounted_volume(self, pair_plan: PairPlan) -> VolumeName:
        """Return the volume whose mount paths clients need."""
        return pair_plan.peer_volume if self.action.opens_test_copy else pair_plan.kept_volume

    def get_blocking_findings(
        self, key: str, findings: tuple[Finding, ...] | None = None, confirmed_risks: Iterable[Risk] = ()
    ) -> list[Finding]:
        """Return those of `findings`, by default the plan's own, that block the pair `key`.

        Except in a promote (rule 8), that includes every risk that neither the plan nor `confirmed_risks` accepts.
        """
        pair_plan = self.pairs_by_key[key]
        action = self.action
        accepted_risks = (*pair_plan.accepted_risks, *confirmed_risks)
        return [
            finding
            for finding in (pair_plan.findings if findings is None else findings)
            if (finding.is_blocking(action) or (finding.risk_statement and not action.is_emergency))
            and not finding.is_accepted(accepted_risks)
        ]

    def get_risk_statements(self, pair_plan: PairPlan) -> dict[str, str]:
        """Return the statements that the approver accepts for `pair_plan`, by check id."""
        statements = {
            finding.check_id: finding.risk_statement
            for finding in pair_plan.findings
            if finding.is_accepted(pair_plan.accepted_risks)
        }
        if self.should_force_stop:
            statements["force"] = "If Google refuses a plain stop, it is forced, which aborts the running transfer."
        if vault := pair_plan.vault:
            statement = f"{pair_plan.peer_volume.short_name} is backed up to the vault {vault.id} first"
            statements["backup"] = f"{statement}, and the job waits for that. {describe_retention(vault)}".strip()
        elif pair_plan.vault_options:
            volume = pair_plan.peer_volume.short_name
            statements["no-backup"] = f"{volume} is not backed up first, although it could be."
        return statements

    def apply_options(self, options: PlanOptions) -> Plan:
        """Return a copy with `options` applied. An override covers only the pairs that its check blocks now."""
        pair_plans = []
        excluded_pairs = []
        for pair_plan in self.pairs:
            findings = self.get_blocking_findings(pair_plan.key)
            exclusion_keys = [pair_plan.key, *(finding.check_id for finding in findings)]
            if findings and any(key in options.exclusions for key in exclusion_keys):
                excluded_pairs.append(ExcludedPair(pair_plan.kept_volume, findings[0].message))
                continue
            overridden_risks = [
                finding.risk
                for finding in findings
                if finding.risk and finding.check_id in options.overrides and finding.status is CheckStatus.BLOCK
            ]
            pair_plan = replace(pair_plan, accepted_risks=(*overridden_risks, *pair_plan.accepted_risks))
            if options.should_back_up and pair_plan.vault_options:
                pair_plan = _add_backup(pair_plan, options.vaults)
            pair_plans.append(pair_plan)
        return replace(
            self,
            pairs=tuple(pair_plans),
            excluded_pairs=tuple(excluded_pairs),
            should_force_stop=options.should_force_stop and self.action.allows_force,
        )


def get_default_vault(pair_plan: PairPlan) -> BackupVault | None:
    """Return the volume's own vault, or else the region's only one unless it makes backups undeletable."""
    if len(pair_plan.vault_options) != 1:
        return None
    (vault,) = pair_plan.vault_options
    return vault if pair_plan.has_assigned_vault or vault.retention_days == 0 else None


def _add_backup(pair_plan: PairPlan, chosen_vaults: Collection[str]) -> PairPlan:
    """Return `pair_plan` with a backup as its first call, or with a blocking finding if its vault is ambiguous."""
    vault_options = pair_plan.vault_options
    if chosen_vaults and not pair_plan.has_assigned_vault:
        matches = [vault for vault in vault_options if vault.name in chosen_vaults or vault.id in chosen_vaults]
        vault = matches[0] if len(matches) == 1 else None
    else:
        vault = get_default_vault(pair_plan)
    if vault:
        return replace(pair_plan, calls=(ApiMethod.BACKUP, *pair_plan.calls), vault=vault)
    finding = Finding(
        "backup-vault",
        CheckStatus.BLOCK,
        f"{pair_plan.peer_volume.short_name} has no backup vault of its own.",
        f"Choose one for its safety backup ({', '.join(option.id for option in vault_options)}), or go without it.",
    )
    return replace(pair_plan, findings=(finding, *pair_plan.findings))


def format_volumes_label(volumes: Sequence[VolumeName]) -> str:
    """Return the short name of a single volume, or else a count with the locations."""
    if len(volumes) == 1:
        return volumes[0].short_name
    locations = sorted({volume.location for volume in volumes})
    locations_label = " and ".join(locations) if len(locations) <= 2 else format_count(len(locations), "location")
    return f"{format_count(len(volumes), 'volume')} in {locations_label}"
