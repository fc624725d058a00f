"""Callbacks through which higher features react to label changes. `registrations.py` registers them.

Each runs inside the transaction that stores the change.
"""

from collections.abc import Callable, Mapping

from replication.audit.writer import AuditTransaction
from replication.inventory.domain.pair_state import PairState

# Receives a pair's state before and after an observation, before the new state is saved.
type ObservationHandler = Callable[[AuditTransaction, PairState, PairState], None]
# Receives the new label text by pair key, while `PairSearchIndex` still holds the previous text.
type SearchIndexHandler = Callable[[Mapping[str, str]], None]

_observation_handlers: list[ObservationHandler] = []
_search_index_handlers: list[SearchIndexHandler] = []


def register_observation_handler(handler: ObservationHandler) -> None:
    if handler not in _observation_handlers:
        _observation_handlers.append(handler)


def register_search_index_handler(handler: SearchIndexHandler) -> None:
    if handler not in _search_index_handlers:
        _search_index_handlers.append(handler)


def run_observation_handlers(transaction: AuditTransaction, before: PairState, after: PairState) -> None:
    for handler in _observation_handlers:
        handler(transaction, before, after)


def run_search_index_handlers(label_texts: Mapping[str, str]) -> None:
    for handler in _search_index_handlers:
        handler(label_texts)
