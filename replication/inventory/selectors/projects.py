"""The projects that pairs belong to."""

from collections.abc import Collection

from replication.inventory.models.pairs import Pair


def load_pair_projects(pair_keys: Collection[str]) -> dict[str, set[str]]:
    """Return the one or two project ids of each pair, by pair key. An ONTAP endpoint has no project."""
    rows = Pair.objects.filter(key__in=pair_keys).values_list("key", "source_project", "destination_project")
    return {key: {source_project, destination_project} - {""} for key, source_project, destination_project in rows}
