"""The I/O half of a step type, and the registration of step types."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol

from django.db import DatabaseError

from replication.audit.writer import AuditTransaction
from replication.inventory.domain.pair_state import PairState
from replication.jobs.domain.step import StepContext, StepState
from replication.jobs.domain.step_type import STEP_TYPES, Response, StepType
from replication.jobs.models import Job

logger = logging.getLogger("mirrordeck.jobs")


@dataclass(frozen=True, slots=True)
class ObservedStep[Pair: PairState | None, Observation]:
    step: StepState
    pair: Pair
    observation: Observation
    # Whether `pair` holds a new read, which must be saved even if the step does not change.
    is_pair_refreshed: bool = False


class StepDriver[Pair: PairState | None, Observation](Protocol):
    """Reads and sends for one or more step types. It gets all its leased steps at once, by step id."""

    def prepare_reads(
        self, contexts: Mapping[int, StepContext[Pair]], now: datetime
    ) -> Callable[[], Mapping[int, Observation]]:
        """Return a function that runs the reads. It is called in another thread, and must not use the database.

        A step that is missing from its result is retried later, as after an internal error.
        """

    def store_observations(
        self, transaction: AuditTransaction, job: Job, steps: Mapping[int, ObservedStep[Pair, Observation]]
    ) -> Mapping[int, ObservedStep[Pair, Observation]]:
        """Return `steps` with the observations applied to their pairs. This runs in the decisions' transaction."""
        return steps

    def send_request(self, context: StepContext[Pair]) -> Response:
        """Send the committed request once, and never after `context.step.deadline`.

        This is called in another thread, and must not use the database. An exception counts as `OutcomeUnknown`.
        """


type AnyStepDriver = StepDriver[Any, Any]

# By step type name.
STEP_DRIVERS: dict[str, AnyStepDriver] = {}


def register_step_type[Pair: PairState | None, Observation](
    step_type: StepType[Pair, Observation], driver: StepDriver[Pair, Observation]
) -> None:
    STEP_TYPES[step_type.name] = step_type
    STEP_DRIVERS[step_type.name] = driver


@contextmanager
def log_step_errors(step_id: int, pair: PairState | None) -> Iterator[None]:
    """Log and suppress an exception for one step, other than a database error, so that its batch continues."""
    try:
        yield
    except DatabaseError:
        raise
    except Exception:
        logger.exception("Processing step %s (pair %s) failed.", step_id, pair.key if pair else "none")
