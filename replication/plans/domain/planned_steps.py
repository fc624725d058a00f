"""The stages and steps that a plan lists. The plan's digest covers them, and its job runs no others."""

from collections.abc import Mapping
from dataclasses import dataclass, field

type StepParameters = Mapping[str, str | int | bool | list[str] | None]


@dataclass(frozen=True, slots=True)
class PlannedStep:
    """A step that runs once for each of `pair_keys`, or once without a pair if there are none."""

    type_name: str
    pair_keys: tuple[str, ...] = ()
    parameters: StepParameters = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Stage:
    name: str
    # They run concurrently, except that each pair's run in this order.
    steps: tuple[PlannedStep, ...] = ()
    requires_manual_start: bool = False
    requires_attestation: bool = False
    # If an operator starts the next stage early, the unfinished steps of this one are cancelled.
    is_barrier: bool = False
