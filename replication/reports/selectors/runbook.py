"""The runbook's contents, from the database alone."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from django.conf import settings

from replication.common.bulk import read_dataclasses
from replication.common.serialization import decode_value
from replication.groups.models import Group
from replication.groups.selectors.members import get_group_members
from replication.integrations.netapp.names import ONTAP_VOLUME
from replication.integrations.netapp.types import MountPath
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.reconciliation import get_effective_state
from replication.inventory.domain.timing import ACTIVE_VOLUME_TIMEOUT
from replication.inventory.models.pairs import Pair
from replication.inventory.models.resources import Volume
from replication.reports.domain.runbook import RunbookEntry


@dataclass(frozen=True)
class RunbookWave:
    """One wave of a group, or the pairs that are in no group."""

    title: str
    entries: list[RunbookEntry]
    # Members whose commands are listed under an earlier group.
    duplicate_entries: list[RunbookEntry] = field(default_factory=list)
    # Members that have no command.
    excluded_entries: list[RunbookEntry] = field(default_factory=list)
    notes: str = ""
    requires_manual_start: bool = False


@dataclass(frozen=True)
class RunbookSection:
    """The pairs whose source is in `location`."""

    location: str
    waves: list[RunbookWave]
    excluded_entries: list[RunbookEntry]
    # The zones of this region that have their own sections.
    zones: list[str]

    @property
    def command_count(self) -> int:
        return sum(len(wave.entries) for wave in self.waves)

    @property
    def entries_to_recheck(self) -> list[RunbookEntry]:
        return [entry for entry in self.excluded_entries if entry.should_recheck]


@dataclass(frozen=True)
class Runbook:
    created_at: datetime
    sections: list[RunbookSection]
    oldest_read_at: datetime | None
    is_emulated: bool

    @property
    def is_stale(self) -> bool:
        return self.oldest_read_at is not None and self.created_at - self.oldest_read_at > ACTIVE_VOLUME_TIMEOUT


def build_runbook(now: datetime, source: str = "") -> Runbook:
    """`source` is a lower-case location that limits the runbook to the pairs from it. A region includes its zones."""
    mounts_by_volume = dict(Volume.objects.filter(has_replication=True).values_list("name", "mounts"))
    entries_by_location: defaultdict[str, dict[str, RunbookEntry]] = defaultdict(dict)
    for stored_state in read_dataclasses(PairState, Pair.objects.filter(removed_at=None).order_by("destination")):
        pair = get_effective_state(stored_state, now)
        source_region = pair.source.project_region.rpartition("/")[2]
        if source in ("", pair.source.location.lower(), source_region):
            mounts = decode_value(tuple[MountPath, ...], mounts_by_volume.get(pair.destination, ()))
            entries_by_location[pair.source.location][pair.key] = RunbookEntry(pair, mounts)
    memberships = [(group, get_group_members(group)) for group in Group.objects.all()]
    locations = sorted(entries_by_location, key=lambda location: (location == ONTAP_VOLUME.location, location))
    sections = [
        RunbookSection(
            location,
            _build_waves(entries_by_location[location], memberships),
            excluded_entries=[entry for entry in entries_by_location[location].values() if entry.exclusion_reason],
            zones=[zone for zone in locations if zone.startswith(f"{location}-")],
        )
        for location in locations
    ]
    read_times = (entry.pair.read_at for entries in entries_by_location.values() for entry in entries.values())
    return Runbook(now, sections, min(read_times, default=None), is_emulated=bool(settings.EMULATOR_HOST))


def _build_waves(
    entries_by_key: dict[str, RunbookEntry], memberships: list[tuple[Group, dict[str, int]]]
) -> list[RunbookWave]:
    """Assign each pair's command to the first group that contains it. `memberships` has wave indexes by pair key."""
    promotable = {key: entry for key, entry in entries_by_key.items() if not entry.exclusion_reason}
    unassigned = dict(promotable)
    runbook_waves = []
    for group, wave_indexes in memberships:
        keys_by_wave_index = defaultdict(list)
        for key in entries_by_key:
            keys_by_wave_index[wave_indexes.get(key)].append(key)
        is_first_wave = True
        requires_manual_start = False
        for index, wave in enumerate(group.waves):
            # The manual start of an empty wave carries over to the next one.
            requires_manual_start = requires_manual_start or wave.requires_manual_start
            keys = keys_by_wave_index[index]
            if not keys:
                continue
            duplicate_entries = [promotable[key] for key in keys if key in promotable and key not in unassigned]
            runbook_waves.append(
                RunbookWave(
                    title=f"{group.name}, wave {index + 1}: {wave.name}",
                    entries=[unassigned.pop(key) for key in keys if key in unassigned],
                    duplicate_entries=duplicate_entries,
                    excluded_entries=[entries_by_key[key] for key in keys if key not in promotable],
                    notes=group.notes if is_first_wave else "",
                    requires_manual_start=requires_manual_start and not is_first_wave,
                )
            )
            is_first_wave = False
            requires_manual_start = False
    if unassigned:
        title = "In no group" if runbook_waves else "All pairs"
        runbook_waves.append(RunbookWave(title, list(unassigned.values())))
    return runbook_waves
