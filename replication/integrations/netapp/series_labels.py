"""Identifies the volume of a Cloud Monitoring series, whose resource label names are not documented.

A false match would report a volume as idle on another volume's samples, so an ambiguous series matches nothing.
"""

import re
from collections.abc import Iterable, Mapping

from replication.integrations.netapp.names import VolumeName

# Label names only break ties between labels, since a pool, a location or a project can have a volume's id.
_OTHER_RESOURCE_LABEL = re.compile(r"pool|location|region|zone|project|container")
_VOLUME_LABEL = re.compile(r"volume|^(resource_)?(name|id)$")


class VolumeMatcher:
    """Matches resource labels against `volumes`, which are all in `project`."""

    def __init__(self, project: str, volumes: Iterable[VolumeName], project_ids_by_number: Mapping[str, str]) -> None:
        self._project = project
        self._project_ids_by_number = project_ids_by_number
        self._volumes = {(volume.location, volume.id): volume for volume in volumes}

    def find_volume(self, labels: Mapping[str, str]) -> tuple[VolumeName, str] | None:
        """Return the volume that `labels` identify, and the name of the label that holds its id or full name."""
        for key, value in labels.items():
            if labelled_volume := VolumeName.from_resource_name(value.removeprefix("//netapp.googleapis.com/")):
                volume = self._volumes.get((labelled_volume.location, labelled_volume.id))
                return (volume, key) if volume and self._is_project(labelled_volume.project) else None
        matches = [
            (volume, id_key)
            for id_key, volume_id in labels.items()
            for location_key, location in labels.items()
            if id_key != location_key
            and (volume := self._volumes.get((location, volume_id)))
            and self._is_unambiguous(labels, id_key, location_key)
        ]
        return matches[0] if len({volume for volume, _ in matches}) == 1 else None

    def _is_unambiguous(self, labels: Mapping[str, str], id_key: str, location_key: str) -> bool:
        """Return whether the other labels name the project, and none of them could be the id or location instead."""
        other_labels = {key: value for key, value in labels.items() if key not in (id_key, location_key)}
        # A metrics scope also returns the series of other projects.
        project_keys = [
            key
            for key, value in other_labels.items()
            if self._is_project(value.removeprefix("projects/")) and not _VOLUME_LABEL.search(key) and "pool" not in key
        ]
        if not project_keys or _OTHER_RESOURCE_LABEL.search(id_key):
            return False
        if any(value[:-1] == f"{labels[location_key]}-" for value in other_labels.values()):
            return False  # the series of a zonal volume, which also names its region
        competing_keys = [
            key for key in other_labels if key != project_keys[0] and not _OTHER_RESOURCE_LABEL.search(key)
        ]
        return not competing_keys or bool(_VOLUME_LABEL.search(id_key))

    def _is_project(self, id_or_number: str) -> bool:
        """Return whether `id_or_number` is the project. An unknown number is, unless the project's number is known."""
        if not id_or_number.isdigit():
            return id_or_number == self._project
        if id_or_number in self._project_ids_by_number:
            return self._project_ids_by_number[id_or_number] == self._project
        return self._project not in self._project_ids_by_number.values()
