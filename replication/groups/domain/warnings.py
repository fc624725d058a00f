"""Problems in a group's definition that do not prevent saving it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from replication.common.formatting import format_count
from replication.groups.domain.waves import WaveRule
from replication.integrations.netapp.names import VolumeName
from replication.inventory.domain.pair_state import PairState


@dataclass(frozen=True, slots=True)
class GroupWarning:
    code: str
    message: str


def list_group_warnings(wave_sizes: Iterable[tuple[WaveRule, int]], pairs: Iterable[PairState]) -> list[GroupWarning]:
    return [*_check_waves(wave_sizes), *_check_directions(pairs)]


def _check_waves(wave_sizes: Iterable[tuple[WaveRule, int]]) -> Iterator[GroupWarning]:
    for index, (wave, size) in enumerate(wave_sizes):
        if size:
            continue
        cause = "earlier waves take all that it names"
        if wave.labels:
            cause = f"no replication{' outside earlier waves' if index else ''} is labelled {' and '.join(wave.labels)}"
        yield GroupWarning("empty_wave", f"The wave {wave.name} is empty: {cause}. A job skips it.")


def _check_directions(pairs: Iterable[PairState]) -> Iterator[GroupWarning]:
    """Warn of each region that some pairs leave and others enter. Within one region, zones are compared."""
    outgoing: Counter[str] = Counter()
    incoming: Counter[str] = Counter()
    for pair in pairs:
        if pair.removed_at:
            continue
        source, destination = map(_get_region, pair.volumes)
        if source == destination:
            source = pair.source.location
            destination = pair.destination.location
        if source != destination:
            outgoing[source] += 1
            incoming[destination] += 1
    if locations := sorted(outgoing.keys() & incoming.keys()):
        location = locations[0]
        yield GroupWarning(
            "mixed_directions",
            f"This group replicates in both directions: {format_count(outgoing[location], 'replication')} "
            f"out of {location} and {incoming[location]:,} into it. "
            "Failing over all of it would leave its active volumes in different locations.",
        )


def _get_region(volume: VolumeName) -> str:
    return volume.project_region.rpartition("/")[2]
