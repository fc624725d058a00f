"""Loading and filtering pairs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q

from replication.common.bulk import build_in_subquery, read_dataclasses
from replication.inventory.domain.label_syntax import normalize_label, split_search_terms
from replication.inventory.domain.name_matching import to_resource_name_fragment
from replication.inventory.domain.pair_state import PairState
from replication.inventory.models.pairs import Pair, PairQuerySet, PairSearchIndex


@dataclass(frozen=True)
class PairFilters:
    """The filters of the pair list. An empty value matches every pair."""

    search: str = ""
    health: str = ""
    # These two match either volume.
    project: str = ""
    location: str = ""
    source_location: str = ""
    destination_location: str = ""
    # Selects the pairs of one problem. Removed pairs then match too, since a deletion is a problem.
    problem_condition: Q | None = None


def get_pair_states(keys: Iterable[str]) -> dict[str, PairState]:
    """Return the stored states by key. Unknown keys are omitted."""
    rows = Pair.objects.filter(key__in=build_in_subquery(keys))
    return {pair.key: pair for pair in read_dataclasses(PairState, rows)}


def filter_pairs(filters: PairFilters, now: datetime) -> PairQuerySet:
    """Return the matching pairs with `effective_health`, worst health first."""
    pairs = Pair.objects.with_effective_health(now)
    pairs = pairs.monitored() if filters.problem_condition is None else pairs.filter(filters.problem_condition)
    if search_condition := match_search_terms(filters.search, name_column="names", label_column="labels"):
        pairs = pairs.filter(key__in=PairSearchIndex.objects.filter(search_condition).values("pair"))
    if filters.health:
        pairs = pairs.filter(Q(effective_health=filters.health))
    if filters.project:
        pairs = pairs.filter(Q(source_project=filters.project) | Q(destination_project=filters.project))
    if filters.location:
        pairs = pairs.filter(Q(source_location=filters.location) | Q(destination_location=filters.location))
    if filters.source_location:
        pairs = pairs.filter(source_location=filters.source_location)
    if filters.destination_location:
        pairs = pairs.filter(destination_location=filters.destination_location)
    return pairs.order_by_health(now)


def list_pairs_by_key(keys: Sequence[str], now: datetime) -> list[Pair]:
    """Return the rows of `keys` in that order, with `effective_health`. Removed pairs are included."""
    rows = Pair.objects.with_effective_health(now).in_bulk(keys)
    return [rows[key] for key in keys if key in rows]


def match_search_terms(search: str, *, name_column: str, label_column: str) -> Q:
    """Return a condition that each term of `search` is in one of the two columns, which must be lower case."""
    condition = Q()
    for term in split_search_terms(search):
        matches_name = Q((f"{name_column}__contains", to_resource_name_fragment(term)))
        matches_label = Q((f"{label_column}__contains", normalize_label(term)))
        condition &= matches_name | matches_label
    return condition


def has_outbound_pairs(location: str) -> bool:
    """Return whether a failover out of `location` would promote any pair."""
    return Pair.objects.outbound_from(location).exists()
