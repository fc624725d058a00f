"""The input and output of a poll cycle. Importing these does not load Google's SDK."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.types import ApiFailure, KnownPair, Operation, PairObservation, VolumeResource


@dataclass(frozen=True)
class PollScope[Pair: KnownPair = KnownPair]:
    """What one poll cycle reads."""

    # The maximum number of calls to each monitored project.
    call_limits: Mapping[str, int]
    # The names of the stored volumes, by project and then location.
    known_volumes: Mapping[str, Mapping[str, set[str]]]
    # Least recently polled first, since those beyond the call limit are deferred to the next cycle.
    pairs: Sequence[Pair]
    # Volumes with a replication that has never been read.
    unpaired_volumes: Sequence[VolumeName]
    project_ids_by_number: Mapping[str, str]
    # The projects whose storage pools are due to be listed.
    pool_projects: Collection[str] = ()


@dataclass(frozen=True, slots=True)
class VolumeListing:
    """Every volume of a project in one location or in `ALL_LOCATIONS`, or the failure to list them."""

    project: str
    location: str
    volumes: Sequence[VolumeResource] = ()
    failure: ApiFailure | None = None


@dataclass
class PollBatch:
    """The results that have arrived since the previous batch."""

    listings: list[VolumeListing] = field(default_factory=list)
    # (pair key, observation). A pair can have several partial observations.
    observations: list[tuple[str, PairObservation]] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
