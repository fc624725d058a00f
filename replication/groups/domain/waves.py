"""The stored definition of a group's waves."""

import msgspec


class WaveRule(msgspec.Struct, frozen=True, rename={"pair_keys": "keys", "requires_manual_start": "pause"}):
    """A wave contains `pair_keys` and every pair that has all of `labels`, except the pairs of earlier waves.

    The encoded names are stored in `Group.waves_json`, in pending changes and in audit entries.
    """

    name: str
    labels: tuple[str, ...] = ()
    pair_keys: tuple[str, ...] = ()
    requires_manual_start: bool = False
