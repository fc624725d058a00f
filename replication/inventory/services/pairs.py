"""Applying observations to the stored pairs."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from replication.audit.domain.events import OUT_OF_BAND_ACTOR, SYSTEM_ACTOR
from replication.audit.domain.snapshots import build_pair_snapshot
from replication.audit.writer import AuditTransaction
from replication.common.bulk import bulk_upsert
from replication.integrations.netapp.types import LocationStatus, PairObservation, ReplicationEndpoint
from replication.inventory.domain.health import get_mirror_health
from replication.inventory.domain.objectives import ObjectiveSettings
from replication.inventory.domain.overwrites import find_data_losses
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.reconciliation import apply_observation
from replication.inventory.models.pairs import Pair
from replication.inventory.selectors.pairs import get_pair_states
from replication.inventory.selectors.resources import get_project_locations
from replication.inventory.services.handlers import run_observation_handlers
from replication.inventory.services.lag_history import update_lag_history
from replication.inventory.services.overwrites import record_overwrite
from replication.inventory.services.search_index import update_search_index


def record_observation(
    transaction: AuditTransaction,
    pair: PairState,
    observation: PairObservation,
    locations: Mapping[str, LocationStatus],
) -> PairState:
    """Apply `observation` to `pair`, audit the changes and return the new state.

    The caller must save the result in the same transaction.
    """
    updated_pair, changes = apply_observation(pair, observation, locations, transaction.now)
    run_observation_handlers(transaction, pair, updated_pair)
    for change in changes:
        transaction.record_event(
            change.event,
            change.message,
            actor=OUT_OF_BAND_ACTOR if change.is_out_of_band else SYSTEM_ACTOR,
            pair_key=pair.key,
            operation=change.operation_name,
            details={"before": build_pair_snapshot(pair), "after": build_pair_snapshot(updated_pair)},
        )
    for loss in find_data_losses(pair, updated_pair, changes, observation):
        record_overwrite(transaction, pair.key, loss)
    return updated_pair


def save_pairs(
    pairs: Iterable[PairState],
    locations: Mapping[str, LocationStatus],
    now: datetime,
    *,
    endpoints: Mapping[str, ReplicationEndpoint] | None = None,
    objective_settings: Mapping[str, ObjectiveSettings] | None = None,
    poll_delays: Mapping[str, int] | None = None,
) -> None:
    """Store `pairs` with their derived columns, and update their lag history and search index.

    The optional mappings are by pair key. `endpoints` supplies transfer statistics. `objective_settings` and
    `poll_delays` (in seconds) replace the stored values.
    """
    states = list(pairs)
    monitoring_columns = update_lag_history(states, endpoints or {}, objective_settings or {}, poll_delays or {})
    stored_labels = dict(Pair.objects.filter(key__in=monitoring_columns).values_list("key", "label_text"))
    rows = [
        Pair.from_state(state, get_mirror_health(state, locations, now), monitoring_columns[state.key])
        for state in states
    ]
    bulk_upsert(Pair, rows)
    relabelled_rows = [row for row in rows if stored_labels.get(row.key) != row.label_text]
    update_search_index([row.source or row.destination for row in relabelled_rows])


def save_observations(
    transaction: AuditTransaction, observations: Mapping[str, PairObservation]
) -> dict[str, PairState]:
    """Apply and save `observations`, which are by pair key. Return the new state of each pair that exists."""
    locations = get_project_locations()
    stored_pairs = get_pair_states(observations)
    pairs = {
        key: record_observation(transaction, pair, observations[key], locations) for key, pair in stored_pairs.items()
    }
    changed_pairs = [pair for key, pair in pairs.items() if pair != stored_pairs[key]]
    save_pairs(changed_pairs, locations, transaction.now)
    return pairs


def refresh_pair_states(transaction: AuditTransaction, keys: Iterable[str]) -> dict[str, PairState]:
    """Return the current states by key, after saving the expiry of any active volume. Makes no API call."""
    return save_observations(transaction, dict.fromkeys(keys, PairObservation(transaction.now)))
