"""The actions that the wizard offers for a set of pairs, each identified by the volumes that it keeps (rule 1)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from replication.audit.domain.hash_chain import compute_json_digest
from replication.integrations.netapp.names import VolumeName
from replication.inventory.domain.pair_state import PairState
from replication.plans.domain.actions import ACTIONS, Action
from replication.plans.domain.plan import format_volumes_label


@dataclass(frozen=True)
class ActionChoice:
    action: Action
    pairs: Sequence[PairState]

    @cached_property
    def _ordered_kept_volumes(self) -> list[VolumeName]:
        return [self.action.get_kept_volume(pair) for pair in self.pairs]

    @property
    def kept_volumes(self) -> dict[str, VolumeName]:
        """The volume to keep, by pair key."""
        return {pair.key: volume for pair, volume in zip(self.pairs, self._ordered_kept_volumes, strict=True)}

    @property
    def value(self) -> str:
        """The form value. It identifies the kept volumes, so a form from before a reverse cannot keep their peers."""
        volumes = sorted(self._ordered_kept_volumes)
        return f"{self.action.goal}:{volumes[0] if len(volumes) == 1 else compute_json_digest(volumes)}"

    @property
    def kept_label(self) -> str:
        return format_volumes_label(self._ordered_kept_volumes)

    @cached_property
    def peer_label(self) -> str:
        return format_volumes_label(
            list(map(PairState.get_peer_volume, self.pairs, self._ordered_kept_volumes, strict=True))
        )

    @cached_property
    def is_applicable(self) -> bool:
        return any(self.action.is_applicable(pair) for pair in self.pairs)

    @property
    def overwrites_active_volume(self) -> bool:
        return self.action.requires_stopped_mirror and any(
            pair.active_volume not in (None, self.action.get_kept_volume(pair)) for pair in self.pairs
        )


def get_action_choices(pairs: Sequence[PairState]) -> dict[str, ActionChoice]:
    """Return a choice for every action, by action name."""
    return {name: ActionChoice(action, pairs) for name, action in ACTIONS.items()}
