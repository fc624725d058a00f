"""The actions. Rule 1: a user chooses a goal and the volume to keep, and the API calls are derived from those."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Literal

from replication.integrations.netapp.calls import ApiMethod
from replication.integrations.netapp.names import VolumeName
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.reconciliation import get_effective_state


class Goal(StrEnum):
    MAKE_WRITABLE = "serve"  # stop the mirror, with the kept volume active
    REPROTECT = "protect"  # mirror the kept volume onto its peer
    SWITCH_OVER = "move"  # transfer every write to the kept volume, then reverse the mirror
    SYNCHRONIZE = "update"  # transfer the kept volume's changes to its peer
    TEST = "test"  # make the peer writable for a test, then overwrite the test writes


@dataclass(frozen=True, slots=True, kw_only=True)
class Action:
    """An operation that a user can request. Other modules branch on these fields, and not on an action's identity."""

    name: str
    goal: Goal
    kept_side: Literal["source", "destination"]
    calls: tuple[ApiMethod, ...]
    # Rule 8: it needs nothing from the source, takes a pair over from any job, and is not blocked by an unknown.
    is_emergency: bool = False
    # Its stop makes the kept volume the active one, and records that volume as promoted.
    promotes_kept_volume: bool = False
    # Applications must move to the kept volume.
    moves_active_volume: bool = False
    # False if the direction, the stopped state and the active volume all stay as they are.
    changes_mirror: bool = True
    # The peer is writable between the stop and the resume, and the resume needs the tester's confirmation.
    opens_test_copy: bool = False
    # An operator attests that clients have stopped writing, and a final sync is verified before the stop.
    requires_attestation: bool = False
    # A refused stop may be sent again with `force`, which aborts a running transfer.
    allows_force: bool = False
    # The requester may start it without the approvals that its policy requires.
    allows_break_glass: bool = False
    # Applies to each volume that no policy covers.
    default_approver_count: int = 1
    # The name of the action whose overwriting call this one also makes. That action's policies apply too.
    inherits_policies_from: str = ""

    @property
    def is_destructive(self) -> bool:
        return any(call.is_overwrite for call in self.calls)

    @property
    def requires_stopped_mirror(self) -> bool:
        return self.calls[0].is_overwrite

    @property
    def leaves_mirror_stopped(self) -> bool:
        return self.calls[-1] is ApiMethod.STOP

    def is_applicable(self, pair: PairState) -> bool:
        return self.is_emergency or pair.is_stopped == self.requires_stopped_mirror

    def get_kept_volume(self, pair: PairState) -> VolumeName:
        return pair.source if self.kept_side == "source" else pair.destination


PROMOTE = Action(
    name="promote",
    goal=Goal.MAKE_WRITABLE,
    kept_side="destination",
    calls=(ApiMethod.STOP,),
    is_emergency=True,
    promotes_kept_volume=True,
    moves_active_volume=True,
    allows_force=True,
    allows_break_glass=True,
)
PAUSE = Action(name="pause", goal=Goal.MAKE_WRITABLE, kept_side="source", calls=(ApiMethod.STOP,))
REVERSE_RESUME = Action(name="reverse-resume", goal=Goal.REPROTECT, kept_side="destination", calls=(ApiMethod.REVERSE,))
RESUME = Action(name="resume", goal=Goal.REPROTECT, kept_side="source", calls=(ApiMethod.RESUME,))
SWITCHOVER = Action(
    name="switchover",
    goal=Goal.SWITCH_OVER,
    kept_side="destination",
    # The first sync is a trial. The second follows the attestation, and transfers the last writes.
    calls=(ApiMethod.SYNC, ApiMethod.SYNC, ApiMethod.STOP, ApiMethod.REVERSE),
    moves_active_volume=True,
    requires_attestation=True,
    inherits_policies_from=REVERSE_RESUME.name,
)
SYNC = Action(
    name="sync",
    goal=Goal.SYNCHRONIZE,
    kept_side="source",
    calls=(ApiMethod.SYNC,),
    changes_mirror=False,
    default_approver_count=0,
)
DRILL = Action(
    name="drill",
    goal=Goal.TEST,
    kept_side="source",
    calls=(ApiMethod.STOP, ApiMethod.RESUME),
    opens_test_copy=True,
    inherits_policies_from=RESUME.name,
)

ACTIONS = {action.name: action for action in (PROMOTE, SWITCHOVER, DRILL, PAUSE, SYNC, REVERSE_RESUME, RESUME)}


def derive_action(goal: Goal, kept_volume: VolumeName, pair: PairState) -> Action | None:
    """Return the action with `goal` that keeps `kept_volume`, or None if there is none for `pair`."""
    for action in ACTIONS.values():
        if action.goal is goal and action.get_kept_volume(pair) == kept_volume:
            return action
    return None


def find_continuation_action(
    candidates: Iterable[Action], kept_volumes: Sequence[tuple[VolumeName, PairState]]
) -> Action | None:
    """Return the first of `candidates` that applies to every pair in `kept_volumes` and keeps the volume given."""
    for action in candidates:
        if all(action.get_kept_volume(pair) == volume and action.is_applicable(pair) for volume, pair in kept_volumes):
            return action
    return None


def suggest_next_action(pair: PairState, *, is_source_lost: bool = False) -> Action | None:
    """Return the next action in the recovery cycle of `pair`.

    Return None if the pair cannot be operated on, is waiting for a transfer, or has an unknown active volume.
    """
    if pair.is_hybrid or pair.removed_at:
        return None
    if not pair.is_stopped:
        if pair.is_failed_over and not is_source_lost:
            return None if pair.is_catching_up else SWITCHOVER
        return PROMOTE if pair.has_copy else None
    if is_source_lost and pair.declared_active_volume != pair.destination:
        return PROMOTE
    if not pair.declared_active_volume:
        return None
    return derive_action(Goal.REPROTECT, pair.declared_active_volume, pair)


def get_recovery_stage(stored_pair: PairState, now: datetime) -> str | None:
    """Return the name of the pair's next action, "undeclared" or "catching-up". None for a hybrid or removed pair."""
    pair = get_effective_state(stored_pair, now)
    if action := suggest_next_action(pair):
        return action.name
    if pair.is_hybrid or pair.removed_at:
        return None
    return "undeclared" if pair.is_stopped else "catching-up"
