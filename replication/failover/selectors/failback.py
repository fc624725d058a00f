"""The progress of failed-over pairs towards their original direction."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from django.db.models import Case, Count, F, Min, Q, QuerySet, When

from replication.common.bulk import read_dataclasses
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.timing import ACTIVE_VOLUME_TIMEOUT
from replication.inventory.models.pairs import HAS_ORIGINAL_SOURCE, Pair
from replication.inventory.selectors.pairs import get_pair_states
from replication.plans.domain.actions import RESUME, REVERSE_RESUME, SWITCHOVER, get_recovery_stage
from replication.plans.domain.plan import MAX_PLAN_PAIRS

_UNPROTECTED_STAGES = (REVERSE_RESUME.name, RESUME.name, "undeclared")


@dataclass(frozen=True)
class FailbackProgress:
    """Pair counts by recovery stage."""

    reverse_resume_count: int
    resume_count: int
    undeclared_count: int
    catching_up_count: int
    switchover_count: int
    # The earliest time since which one of the pairs has been unprotected.
    unprotected_since: datetime | None

    @property
    def unprotected_count(self) -> int:
        return self.reverse_resume_count + self.resume_count + self.undeclared_count


class _PairClass(NamedTuple):
    """Pairs that have the same recovery stage and origin."""

    representative: PairState
    pair_count: int = 1


def get_failback_progress(pairs: Iterable[PairState], now: datetime) -> FailbackProgress:
    return _summarize_progress(map(_PairClass, pairs), now)


def get_failback_progress_by_origin(now: datetime) -> dict[str, FailbackProgress]:
    """Return the progress of all failed-over pairs, sorted by origin: `LOCATION` or `PROJECT/LOCATION`."""
    classes_by_origin = _group_by_origin(_list_pair_classes(now))
    return {origin: _summarize_progress(classes_by_origin[origin], now) for origin in sorted(classes_by_origin)}


def list_failback_pair_keys(origin: str, recovery_stage: str, now: datetime) -> list[str]:
    """Return the pairs behind one count of `get_failback_progress_by_origin`, evaluating each pair individually."""
    pairs = read_dataclasses(PairState, _get_pairs_with_origin())
    origin_classes = _group_by_origin(map(_PairClass, pairs)).get(origin, [])
    return [pair.key for pair, _ in origin_classes if get_recovery_stage(pair, now) == recovery_stage]


def _get_pairs_with_origin() -> QuerySet[Pair]:
    return Pair.objects.filter(HAS_ORIGINAL_SOURCE, removed_at=None)


def _list_pair_classes(now: datetime) -> list[_PairClass]:
    """Group the pairs in SQL: a lost region has thousands of pairs, but only a few classes.

    The grouping must include every property that `get_recovery_stage` and `_group_by_origin` depend on.
    """
    has_original_direction = Q(original_source=F("source"))
    rows = (
        _get_pairs_with_origin()
        .values(
            "mirror_state",
            "is_hybrid",
            origin_project=Case(When(has_original_direction, then="source_project"), default="destination_project"),
            origin_location=Case(When(has_original_direction, then="source_location"), default="destination_location"),
            has_original_direction=has_original_direction,
            is_source_active=Q(declared_active_volume=F("source")),
            has_active_volume_expired=Q(last_observed_at__lte=now - ACTIVE_VOLUME_TIMEOUT),
            lacks_active_volume=Q(declared_active_volume=None),
            lacks_promoted_volume=Q(promoted_volume=None),
            lacks_stop_time=Q(stopped_at=None),
            lacks_recovery_point=Q(recovery_point=None),
        )
        .annotate(
            first_key=Min("key"),
            pair_count=Count("*"),
            first_stopped_at=Min("stopped_at"),
            oldest_recovery_point=Min("recovery_point"),
        )
    )
    pairs = get_pair_states(row["first_key"] for row in rows)
    return [
        _PairClass(
            replace(
                pairs[row["first_key"]], stopped_at=row["first_stopped_at"], recovery_point=row["oldest_recovery_point"]
            ),
            row["pair_count"],
        )
        for row in rows
    ]


def _group_by_origin(pair_classes: Iterable[_PairClass]) -> dict[str, list[_PairClass]]:
    """Group the failed-over pairs by location, and also by project where a location has more than `MAX_PLAN_PAIRS`."""
    failed_over_classes = []
    counts_by_location = Counter[str]()
    for pair_class in pair_classes:
        original_source = pair_class.representative.original_source
        if original_source and pair_class.representative.is_failed_over:
            failed_over_classes.append((original_source, pair_class))
            counts_by_location[original_source.location] += pair_class.pair_count
    classes_by_origin = defaultdict(list)
    for original_source, pair_class in failed_over_classes:
        origin = original_source.location
        if counts_by_location[origin] > MAX_PLAN_PAIRS:
            origin = f"{original_source.project}/{origin}"
        classes_by_origin[origin].append(pair_class)
    return classes_by_origin


def _summarize_progress(pair_classes: Iterable[_PairClass], now: datetime) -> FailbackProgress:
    counts_by_stage = Counter[str | None]()
    unprotected_times = []
    for pair, pair_count in pair_classes:
        stage = get_recovery_stage(pair, now)
        counts_by_stage[stage] += pair_count
        if stage in _UNPROTECTED_STAGES and pair.unprotected_since:
            unprotected_times.append(pair.unprotected_since)
    return FailbackProgress(
        reverse_resume_count=counts_by_stage[REVERSE_RESUME.name],
        resume_count=counts_by_stage[RESUME.name],
        undeclared_count=counts_by_stage["undeclared"],
        catching_up_count=counts_by_stage["catching-up"],
        switchover_count=counts_by_stage[SWITCHOVER.name],
        unprotected_since=min(unprotected_times, default=None),
    )
