"""What the parsers return, and how a table row or a JSON or YAML object names a pair."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from replication.common.errors import DomainError
from replication.inventory.domain.volume_references import VolumeReference, parse_volume_reference_or_url

# Each field, with the normalized column headers and keys that stand for it.
_ALIASES_BY_FIELD = {
    "name": "name resourcename",
    "volume": "volume volumename volumeid",
    "replication": "replication replicationname replicationid",
    "source": "source sourcevolume sourcevolumename",
    "destination": "destination destinationvolume destinationvolumename",
    "zone": "zone",
    "location": "location region gcpregion",
    "project": "project projectid gcpproject",
    "project_number": "projectnumber",
    "source_location": "sourcelocation sourceregion sourcezone primaryregion",
    "source_project": "sourceproject",
    "destination_location": "destinationlocation destinationregion destinationzone",
    "destination_project": "destinationproject",
}
_FIELDS_BY_ALIAS = {alias: name for name, aliases in _ALIASES_BY_FIELD.items() for alias in aliases.split()}
NAME_FIELDS = frozenset({"name", "volume", "replication", "source", "destination"})

# References that must all belong to one pair.
type PasteRecord = tuple[VolumeReference, ...]


@dataclass
class ParsedText:
    records: list[PasteRecord] = field(default_factory=list)
    comment_line_numbers: list[int] = field(default_factory=list)
    headers: list[str] = field(default_factory=list)


def get_field_name(header: str) -> str:
    """Return the field that a column header or key stands for, or "" if it is ignored."""
    return _FIELDS_BY_ALIAS.get(re.sub(r"[\s_*`'\"-]", "", header.lower()), "")


def build_record(items: Iterable[tuple[str, str]], position: str) -> PasteRecord:
    """Return the references in `items`, which are field names and values. `position` starts each error message."""
    values: dict[str, str] = {}
    for name, raw_value in items:
        value = raw_value.strip().strip("'\"`")
        if name and value and values.setdefault(name, value) != value:
            raise DomainError(f"{position} has more than one value for {name}. Keep one.", code="paste_duplicate_field")
    for name_fields in _get_name_field_priority(values):
        if record := tuple(_build_reference(name, values, position) for name in name_fields if name in values):
            return record
    raise DomainError(f"{position} has no volume name. Add one, or remove it.", code="paste_name_missing")


def _get_name_field_priority(values: Mapping[str, str]) -> list[tuple[str, ...]]:
    """`name` identifies the row if it is a resource name. Otherwise it may name an application or a user."""
    if values.get("name", "").startswith("projects/"):
        return [("name",)]
    return [("volume",), ("source", "destination"), ("replication",), ("name",)]


def _build_reference(name_field: str, values: Mapping[str, str], position: str) -> VolumeReference:
    location_fields = ["zone", "location", "source_location"]
    project_fields = ["project", "project_number", "source_project"]
    if name_field == "source":
        location_fields.insert(0, "source_location")
        project_fields.insert(0, "source_project")
    elif name_field == "destination":
        # Beside a source, an unqualified location or project describes the source.
        location_fields = ["destination_location", *([] if "source" in values else location_fields[:2])]
        project_fields = ["destination_project", *([] if "source" in values else project_fields[:2])]
    location = next((values[name].lower() for name in location_fields if name in values), "")
    project = next((values[name].lower() for name in project_fields if name in values), "")
    if project and not re.fullmatch(r"[0-9]+|[a-z][a-z0-9.:-]*", project):
        raise DomainError(f"{position}: “{project}” is not a project id or number.", code="paste_invalid_project")

    reference = parse_volume_reference_or_url(values[name_field])
    patterns = tuple(
        replace(pattern, project=pattern.project or project, location=pattern.location or location)
        for pattern in reference.patterns
        if not (pattern.location and location) or f"{pattern.location}-".startswith(f"{location}-")
    )
    if reference.patterns and not patterns:
        raise DomainError(
            f"{position}: the location {location} contradicts {reference.text}.", code="paste_location_conflict"
        )
    is_bare_id = reference.may_be_replication_id
    return VolumeReference(
        str(patterns[0]) if is_bare_id else reference.text,
        patterns,
        may_be_volume_id=not (is_bare_id and name_field == "replication"),
        may_be_replication_id=is_bare_id and name_field in ("name", "replication"),
    )
