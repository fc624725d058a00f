"""The summary of a plan that its requester and its approver see. The pairs that differ from the rest come first."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import lru_cache

from django.core.paginator import Paginator

from replication.integrations.netapp.names import MAX_NAMED_VOLUMES, VolumeName
from replication.plans.domain.checks.findings import Finding
from replication.plans.domain.confirmation import get_confirmation_text
from replication.plans.domain.loss_description import describe_data_loss
from replication.plans.domain.plan import PairPlan, Plan, Wave
from replication.plans.domain.stages import build_wave_stages

_PAIRS_PER_PAGE = 25
# The exclusive upper limit of each bucket, by label.
_RECOVERY_POINT_AGE_BUCKETS = {
    "under 15 min": timedelta(minutes=15),
    "15 min to 1 h": timedelta(hours=1),
    "1 to 6 h": timedelta(hours=6),
    "6 to 24 h": timedelta(days=1),
    "over a day": timedelta.max,
}
_UNKNOWN_AGE_BUCKET = "unknown"
# Timestamps, durations, job ids and request ids.
_VARIABLE_PARTS = re.compile(r"\d{4}-\d\d-\d\d [\d:]+|\b\d+ (s|min|h|d)\b ?|(?<=[Jj]ob )\d+|(?<=[Rr]equest )\d+")


@dataclass(frozen=True, eq=False)
class FindingGroup:
    """The pairs for which one check has the same result."""

    pair_plans: list[PairPlan]
    finding: Finding
    is_blocking: bool

    @property
    def is_overridable(self) -> bool:
        return self.finding.is_overridable


@dataclass(frozen=True)
class LocationVolumes:
    location: str
    volume_count: int
    # At most `MAX_NAMED_VOLUMES`.
    names: list[str]
    omitted_count: int


@dataclass(frozen=True)
class WaveSummary:
    name: str
    pair_count: int
    requires_manual_start: bool


@dataclass(frozen=True)
class PlanSummary:
    first_pair: PairPlan
    has_many_pairs: bool
    data_loss: str
    confirmation_text: str
    kept_locations: list[LocationVolumes]
    peer_locations: list[LocationVolumes]
    risk_statements: list[tuple[str, list[PairPlan]]]
    finding_groups: list[FindingGroup]
    # The label and pair count of each bucket that is not empty.
    recovery_point_ages: list[tuple[str, int]]
    oldest_pair: PairPlan | None
    waves: list[WaveSummary]
    # The pairs with the most risk statements come first.
    rows: list[tuple[PairPlan, Wave]]


def build_plan_context(plan: Plan, page_number: str | None) -> dict[str, object]:
    """Return the context for `plans/plan.html`."""
    summary = _summarize_plan(plan)
    return {"plan": plan, "summary": summary, "page": Paginator(summary.rows, _PAIRS_PER_PAGE).get_page(page_number)}


@lru_cache(maxsize=8)
def _summarize_plan(plan: Plan) -> PlanSummary:
    statements = [
        (pair_plan, statement) for pair_plan in plan.pairs for statement in plan.get_risk_statements(pair_plan).values()
    ]
    statement_counts = Counter(pair_plan.key for pair_plan, _ in statements)
    sorted_pairs = sorted(
        plan.pairs,
        key=lambda pair: (-statement_counts[pair.key], pair.wave_index, pair.recovery_point or pair.checked_at),
    )
    dated_pairs = [pair_plan for pair_plan in plan.pairs if pair_plan.recovery_point]
    return PlanSummary(
        first_pair=plan.pairs[0],
        has_many_pairs=len(plan.pairs) > 1,
        data_loss=describe_data_loss(plan),
        confirmation_text=get_confirmation_text(plan),
        kept_locations=group_volumes_by_location(pair_plan.kept_volume for pair_plan in plan.pairs),
        peer_locations=group_volumes_by_location(pair_plan.peer_volume for pair_plan in plan.pairs),
        risk_statements=group_statements(statements),
        finding_groups=group_findings(plan),
        recovery_point_ages=_count_recovery_points_by_age(plan),
        oldest_pair=min(dated_pairs, key=lambda pair: pair.recovery_point or pair.checked_at, default=None),
        waves=_summarize_waves(plan) if plan.group_name else [],
        rows=[(pair_plan, plan.waves[pair_plan.wave_index]) for pair_plan in sorted_pairs],
    )


@lru_cache(maxsize=8)
def group_findings(plan: Plan) -> list[FindingGroup]:
    """Group the findings of all pairs. The most severe come first, then the blocking ones, then the rarest."""
    findings_by_result = defaultdict(list)
    for pair_plan in plan.pairs:
        blocking_findings = plan.get_blocking_findings(pair_plan.key)
        for finding in pair_plan.findings:
            # Opposite findings can share a risk statement, so the message must match too.
            text = _normalize_message(pair_plan, f"{finding.message} {finding.risk_statement}")
            result = (finding in blocking_findings, finding.status, finding.check_id, text)
            findings_by_result[result].append((pair_plan, finding))
    groups = [
        FindingGroup([pair_plan for pair_plan, _ in findings], _merge_findings(findings), is_blocking)
        for (is_blocking, *_), findings in findings_by_result.items()
    ]
    return sorted(
        groups, key=lambda group: (-group.finding.status.severity, not group.is_blocking, len(group.pair_plans))
    )


def group_statements(statements: Iterable[tuple[PairPlan, str]]) -> list[tuple[str, list[PairPlan]]]:
    """Return each distinct statement with the pairs that it applies to, rarest first."""
    statements_by_text = defaultdict(list)
    for pair_plan, text in statements:
        statements_by_text[_normalize_message(pair_plan, text)].append((pair_plan, text))
    groups = sorted(statements_by_text.values(), key=len)
    return [(merge_messages(group), [pair_plan for pair_plan, _ in group]) for group in groups]


def merge_messages(messages: Sequence[tuple[PairPlan, str]]) -> str:
    """Return one generic message if `messages` differ only in their volume names, or else the first as an example."""
    first_pair, first_message = messages[0]
    if len(messages) == 1:
        return first_message
    keeps_source = first_pair.kept_volume == first_pair.source
    kept_name = _get_generic_name([pair.kept_volume for pair, _ in messages], is_source=keeps_source)
    peer_name = _get_generic_name([pair.peer_volume for pair, _ in messages], is_source=not keeps_source)
    generic_messages = {_replace_volume_names(pair, text, kept_name, peer_name) for pair, text in messages}
    if len(generic_messages) > 1:
        return f"For example: {first_message}"
    return re.sub(r"(^|[.:] )the ", r"\1The ", generic_messages.pop())


def _get_generic_name(volumes: Iterable[VolumeName], *, is_source: bool) -> str:
    locations = {volume.location for volume in volumes}
    if len(locations) == 1:
        return f"the {locations.pop()} volume"
    return "the source volume" if is_source else "the destination volume"


def _replace_volume_names(pair_plan: PairPlan, text: str, kept_name: str, peer_name: str) -> str:
    text = text.replace(pair_plan.kept_volume.short_name, kept_name)
    return text.replace(pair_plan.peer_volume.short_name, peer_name)


def _normalize_message(pair_plan: PairPlan, text: str) -> str:
    """Return a key that is equal for messages that differ only in the pair's volume names and `_VARIABLE_PARTS`."""
    return _VARIABLE_PARTS.sub("", _replace_volume_names(pair_plan, text, "kept", "other"))


def _merge_findings(findings: Sequence[tuple[PairPlan, Finding]]) -> Finding:
    _, first_finding = findings[0]
    return replace(
        first_finding,
        message=merge_messages([(pair_plan, finding.message) for pair_plan, finding in findings]),
        remedy=merge_messages([(pair_plan, finding.remedy) for pair_plan, finding in findings]),
        risk_statement=merge_messages([(pair_plan, finding.risk_statement) for pair_plan, finding in findings]),
    )


def group_volumes_by_location(volumes: Iterable[VolumeName]) -> list[LocationVolumes]:
    sorted_volumes = sorted(volumes)
    has_many_projects = len({volume.project for volume in sorted_volumes}) > 1
    names_by_location = defaultdict(list)
    for volume in sorted_volumes:
        names_by_location[volume.location].append(f"{volume.id} ({volume.project})" if has_many_projects else volume.id)
    return [
        LocationVolumes(
            location=location,
            volume_count=len(names),
            names=names[:MAX_NAMED_VOLUMES],
            omitted_count=max(len(names) - MAX_NAMED_VOLUMES, 0),
        )
        for location, names in sorted(names_by_location.items())
    ]


def _summarize_waves(plan: Plan) -> list[WaveSummary]:
    """Return the waves that have pairs. The manual start of an empty wave applies to the next one."""
    pair_counts = Counter(pair_plan.wave_index for pair_plan in plan.pairs)
    requires_manual_start = False
    waves = []
    for index, stage in enumerate(build_wave_stages(plan)):
        requires_manual_start = requires_manual_start or stage.requires_manual_start
        if pair_counts[index]:
            waves.append(WaveSummary(stage.name, pair_counts[index], requires_manual_start))
            requires_manual_start = False
    return waves


def _count_recovery_points_by_age(plan: Plan) -> list[tuple[str, int]]:
    counts = Counter(_get_age_bucket(pair_plan) for pair_plan in plan.pairs)
    return [(label, counts[label]) for label in (*_RECOVERY_POINT_AGE_BUCKETS, _UNKNOWN_AGE_BUCKET) if counts[label]]


def _get_age_bucket(pair_plan: PairPlan) -> str:
    """Return the bucket of the recovery point's age at the time of the checks."""
    if pair_plan.recovery_point is None:
        return _UNKNOWN_AGE_BUCKET
    age = pair_plan.checked_at - pair_plan.recovery_point
    return next(label for label, limit in _RECOVERY_POINT_AGE_BUCKETS.items() if age < limit)
