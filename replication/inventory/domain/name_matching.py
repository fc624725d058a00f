"""Resolving names to volumes and pairs. One name that matches none, or several, rejects the whole selection."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from replication.common.errors import DomainError
from replication.common.formatting import format_count
from replication.integrations.netapp.names import VolumeName
from replication.inventory.domain.paste.records import ParsedText, PasteRecord, get_field_name
from replication.inventory.domain.volume_references import VolumePattern, VolumeReference, parse_volume_reference
lazy from replication.inventory.domain.paste.parser import parse_pasted_text

_MAX_LISTED_CANDIDATES = 4
_MAX_LISTED_IGNORED = 10

# By target, the volume that matched. The target None stands for any volume that is in no pair.
type _Matches = dict[str | None, VolumeName]


@dataclass(frozen=True, slots=True)
class PairSelection:
    # Empty if there are errors.
    pair_keys: tuple[str, ...] = ()
    errors: tuple[DomainError, ...] = ()
    # What was ignored in the text.
    notes: tuple[str, ...] = ()


class VolumeIndex:
    """Resolves references to targets, such as pair keys."""

    def __init__(
        self,
        targets: Iterable[tuple[VolumeName, str | None]],
        project_ids_by_number: Mapping[str, str],
        replication_names: Mapping[VolumeName, str] | None = None,
    ) -> None:
        """`targets` must include the volumes that are in no pair, with None, since they make a name ambiguous."""
        self._project_ids_by_number = project_ids_by_number
        self._by_volume_id: defaultdict[VolumePattern, _Matches] = defaultdict(dict)
        self._by_replication_id: defaultdict[VolumePattern, _Matches] = defaultdict(dict)
        for volume, target in targets:
            for pattern in _generate_patterns(volume, volume.id):
                self._by_volume_id[pattern].setdefault(target, volume)
            if replication_name := (replication_names or {}).get(volume):
                for pattern in _generate_patterns(volume, replication_name.rpartition("/")[2]):
                    self._by_replication_id[pattern].setdefault(target, volume)

    def find_matches(self, reference: VolumeReference) -> _Matches:
        matches: _Matches = {}
        for pattern in reference.patterns:
            key = replace(pattern, project=self._project_ids_by_number.get(pattern.project, pattern.project))
            if reference.may_be_replication_id:
                matches |= self._by_replication_id.get(key, {})
            if reference.may_be_volume_id:
                matches |= self._by_volume_id.get(key, {})
        return matches

    def resolve_record(self, record: PasteRecord) -> str:
        """Return the one target that every reference in `record` matches, or raise `DomainError`."""
        all_matches = [self.find_matches(reference) for reference in record]
        for reference, matches in zip(record, all_matches, strict=True):
            if matches.keys() <= {None}:
                raise self._build_no_match_error(reference, matches)
        first_matches, *other_matches = all_matches
        common_matches = {
            target: volume
            for target, volume in first_matches.items()
            if all(target in other for other in other_matches)
        }
        if len(common_matches) > 1:
            candidates = sorted(common_matches.items(), key=lambda item: item[1])[:_MAX_LISTED_CANDIDATES]
            names = [
                f"{volume.project}/{volume.short_name}{'' if target else ' (no replication)'}"
                for target, volume in candidates
            ]
            raise DomainError(f"{record[0].text} could be {' or '.join(names)}.", code="volume_ambiguous")
        if not (target := next(iter(common_matches), None)):
            texts = " and ".join(reference.text for reference in record)
            raise DomainError(f"{texts} are not in one pair.", code="volumes_in_different_pairs")
        return target

    def _build_no_match_error(self, reference: VolumeReference, matches: _Matches) -> DomainError:
        if not reference.patterns:
            return DomainError(f"{reference.text} is not a volume name.", code="volume_name_invalid")
        message = f"{reference.text} is not a volume in any pair"
        project = reference.patterns[0].project
        if matches:
            return DomainError(f"{message}: it has no replication that Mirrordeck has read.", code="volume_unpaired")
        if project.isdecimal() and project not in self._project_ids_by_number:
            return DomainError(
                f"{message}: the project number {project} is unknown. Use the project id.",
                code="project_number_unknown",
            )
        return DomainError(f"{message}.", code="volume_not_found")


def _generate_patterns(volume: VolumeName, resource_id: str) -> Iterator[VolumePattern]:
    for project in ("", volume.project):
        for location in ("", volume.location):
            yield VolumePattern(project, location, resource_id.lower())


def select_pairs(text: str, index: VolumeIndex) -> PairSelection:
    """Return the pairs that the pasted `text` names, in order. The targets of `index` are pair keys."""
    if not text.strip():
        return PairSelection()
    try:
        parsed = parse_pasted_text(text)
    except DomainError as error:
        return PairSelection(errors=(error,))
    keys = []
    errors = _find_ambiguous_headers(parsed, index)
    for record in dict.fromkeys(parsed.records):
        try:
            keys.append(index.resolve_record(record))
        except DomainError as error:
            errors.append(error)
    if not errors and not keys:
        errors.append(DomainError("The text has no volume names outside comments and headers.", code="paste_empty"))
    if errors:
        return PairSelection(errors=tuple(errors))
    return PairSelection(tuple(dict.fromkeys(keys)), notes=tuple(_describe_ignored_text(parsed)))


def _find_ambiguous_headers(parsed: ParsedText, index: VolumeIndex) -> list[DomainError]:
    """Return an error for each header that is also a volume id, such as `source` in a list of ids.

    A table of over two columns that names every volume by resource name is not ambiguous.
    """
    references = (reference for record in parsed.records for reference in record)
    if len(parsed.headers) > 2 and all(reference.text.startswith("projects/") for reference in references):
        return []
    return [
        DomainError(
            f"{header} could be a column header or a volume. "
            "Rename the column, or write each volume as location/volume.",
            code="paste_ambiguous_header",
        )
        for header in dict.fromkeys(parsed.headers)
        if index.find_matches(replace(parse_volume_reference(header), may_be_replication_id=False))
    ]


def _describe_ignored_text(parsed: ParsedText) -> Iterator[str]:
    if columns := [header for header in dict.fromkeys(parsed.headers) if header and not get_field_name(header)]:
        yield f"Selected every row of the table. Ignored columns: {_format_truncated_list(columns)}."
    if line_numbers := [str(number) for number in parsed.comment_line_numbers]:
        comments = format_count(len(line_numbers), "comment")
        noun = "line" if len(line_numbers) == 1 else "lines"
        yield f"Ignored {comments}, on {noun} {_format_truncated_list(line_numbers)}."


def _format_truncated_list(items: list[str]) -> str:
    omitted_count = len(items) - _MAX_LISTED_IGNORED
    listed_items = ", ".join(item[:40] for item in items[:_MAX_LISTED_IGNORED])
    return f"{listed_items} and {omitted_count:,} more" if omitted_count > 0 else listed_items


def to_resource_name_fragment(term: str) -> str:
    """Return the substring of a volume's resource name that the search `term` stands for.

    `term` may be a replication's resource name, `location/volume` or `project/location/volume`.
    """
    term = term.partition("/replications/")[0]
    parts = term.split("/")
    if {"projects", "locations", "volumes"} & set(parts[:-1]):
        return term
    match parts:
        case [location, volume_id]:
            return f"{location}/volumes/{volume_id}"
        case [project, location, volume_id]:
            return f"{project}/locations/{location}/volumes/{volume_id}"
        case _:
            return term
