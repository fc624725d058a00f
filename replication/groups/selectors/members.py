"""The members of groups."""

from collections.abc import Collection, Iterable
from datetime import datetime

from django.conf import settings
from django.db.models import Case, Q, QuerySet, When

from replication.common.bulk import build_in_subquery
from replication.groups.models import Group, ReadinessSnapshot
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.timing import EVENT_RETENTION
from replication.inventory.models.pairs import IS_REMOVED, Pair, PairSearchIndex
from replication.inventory.models.resources import Volume
from replication.inventory.selectors.pairs import get_pair_states


def get_group_members(group: Group) -> dict[str, int]:
    """Return the wave index of each member, by pair key, in wave order.

    A pair that a wave lists by key remains a member after its deletion, so that plans report it as missing.
    """
    return match_waves(group, _get_existing_pairs())


def get_members_by_group(pair_keys: Iterable[str]) -> dict[str, list[PairState]]:
    """Return every member of each group that contains one of `pair_keys`, by group name."""
    selected_keys = set(pair_keys)
    member_keys_by_group = {}
    for group in Group.objects.all():
        member_keys = get_group_members(group)
        if not selected_keys.isdisjoint(member_keys):
            member_keys_by_group[group.name] = member_keys
    pairs = get_pair_states({key for keys in member_keys_by_group.values() for key in keys})
    return {name: [pairs[key] for key in keys if key in pairs] for name, keys in member_keys_by_group.items()}


def get_group_sizes(groups: Collection[Group]) -> list[int]:
    """Return the member count of each of `groups`: as of the last poll, unless its waves have changed since."""
    snapshots = ReadinessSnapshot.objects.filter(group__in=[group.id for group in groups])
    snapshots_by_group_id = {row.group_id: row for row in snapshots.only("group", "member_count", "waves_json")}
    sizes = []
    for group in groups:
        snapshot = snapshots_by_group_id.get(group.id)
        if snapshot and snapshot.waves_json == group.waves_json:
            sizes.append(snapshot.member_count)
        else:
            sizes.append(len(get_group_members(group)))
    return sizes


def get_pair_keys_with_labels(labels: Collection[str]) -> Iterable[str]:
    """Return the keys of the existing pairs that have all of `labels`. Each is `key=value`, or `key` for any value."""
    if not labels:
        return ()
    return _get_existing_pairs().filter(_build_label_filter(labels)).values_list("pair", flat=True)


def find_deleted_members(group: Group, now: datetime) -> list[str]:
    """Return the keys of the deleted pairs that `group` had by label, and that no new replication has replaced.

    Such a pair counts for `EVENT_RETENTION`, and after that while one of its volumes has the labels of a wave.
    """
    wave_labels = [wave.labels for wave in group.waves if wave.labels]
    deleted_pairs = list(Pair.objects.filter(IS_REMOVED).values_list("key", "removed_at", "source", "destination"))
    if not (wave_labels and deleted_pairs):
        return []
    volume_names = build_in_subquery(name for _, _, *names in deleted_pairs for name in names if name)
    replacements = Pair.objects.filter(Q(source__in=volume_names) | Q(destination__in=volume_names), removed_at=None)
    replicated_volumes = {name for names in replacements.values_list("source", "destination") for name in names if name}
    has_wave_labels = Q(*(_build_label_filter(labels, "label_text") for labels in wave_labels), _connector=Q.OR)
    volumes = Volume.objects.filter(has_wave_labels, name__in=volume_names, project__in=settings.PROJECTS)
    labelled_volumes = set(volumes.values_list("name", flat=True))
    snapshots = ReadinessSnapshot.objects.filter(group=group, waves_json=group.waves_json)
    former_member_keys = {
        *(snapshots.values_list("member_keys", flat=True).first() or ()),
        *match_waves(group, PairSearchIndex.objects.filter(pair__removed_at__isnull=False)),
    }
    deleted_member_keys = []
    for key, removed_at, *names in deleted_pairs:
        is_replaced = not replicated_volumes.isdisjoint(names)
        is_still_labelled = not labelled_volumes.isdisjoint(names)
        is_recent_member = key in former_member_keys and removed_at and now - removed_at < EVENT_RETENTION
        if not is_replaced and (is_still_labelled or is_recent_member):
            deleted_member_keys.append(key)
    return deleted_member_keys


def match_waves(group: Group, candidates: QuerySet[PairSearchIndex]) -> dict[str, int]:
    """Return the index of the first matching wave by pair key, in wave order. Labels match only `candidates`."""
    waves = group.waves
    wave_indexes: dict[str, int] = {}
    for index, wave in enumerate(waves):
        for key in wave.pair_keys:
            wave_indexes.setdefault(key, index)
    labels_by_index = {index: wave.labels for index, wave in enumerate(waves) if wave.labels}
    if labels_by_index:
        # Waves usually share a label, such as their application's. Testing it first excludes most pairs.
        shared_labels = set.intersection(*map(set, labels_by_index.values()))
        conditions = [When(_build_label_filter(labels), then=index) for index, labels in labels_by_index.items()]
        matches = (
            candidates.filter(_build_label_filter(sorted(shared_labels)))
            .annotate(wave_index=Case(*conditions, default=-1))
            .filter(wave_index__gte=0)
        )
        indexes_by_label: dict[str, int] = dict(matches.values_list("pair", "wave_index"))
        for key, index in indexes_by_label.items():
            wave_indexes[key] = min(index, wave_indexes.get(key, index))
    return dict(sorted(wave_indexes.items(), key=lambda item: item[1]))


def _build_label_filter(labels: Iterable[str], column: str = "labels") -> Q:
    """Match the rows whose `column` contains all of `labels`.

    Google does not replicate labels, so a pair's column combines those of both volumes and of the replication.
    """
    condition = Q()
    for label in map(str.lower, labels):
        fragment = f" {label} " if "=" in label else f" {label}="
        condition &= Q((f"{column}__contains", fragment))
    return condition


def _get_existing_pairs() -> QuerySet[PairSearchIndex]:
    return PairSearchIndex.objects.exclude(pair__in=Pair.objects.filter(IS_REMOVED).values("key"))
