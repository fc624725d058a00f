"""JSON and YAML, as gcloud prints them. An object is a tuple of items, so that no duplicate key is lost."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

import yaml

from replication.common.errors import DomainError
from replication.inventory.domain.paste.records import PasteRecord, build_record, get_field_name
from replication.inventory.domain.volume_references import parse_volume_reference_or_url

_MAX_YAML_DEPTH = 20
_NON_SPACE = re.compile(r"\S")
_YAML_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def parse_json(text: str) -> list[PasteRecord]:
    """Parse one JSON value, or several in sequence."""
    decoder = json.JSONDecoder(object_pairs_hook=tuple, parse_int=str)
    documents = []
    offset = 0
    try:
        while start := _NON_SPACE.search(text, offset):
            document, offset = decoder.raw_decode(text, start.start())
            documents.append(document)
        return _build_records(documents)
    except json.JSONDecodeError as error:
        raise DomainError(f"The text is not valid JSON: {error}.", code="paste_invalid_json") from None
    except RecursionError:
        raise DomainError("The JSON is nested too deeply.", code="paste_invalid_json") from None


def parse_yaml(lines: Sequence[str]) -> list[PasteRecord]:
    # In Cloud Shell, gcloud prints a table as `COLUMN: value` lines, with a blank line between rows.
    is_flattened_table = all(re.match(r"[A-Z_]+:|#|\s*$", line) for line in lines)
    text = "\n".join("---" if is_flattened_table and not line.strip() else line for line in lines)
    try:
        _validate_yaml_size(text)
        return _build_records(_convert_node(node) for node in yaml.compose_all(text, _YAML_LOADER))
    except (yaml.YAMLError, UnicodeError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise DomainError(f"The text is not valid YAML: {cause}.", code="paste_invalid_yaml") from None


def _validate_yaml_size(text: str) -> None:
    """Reject aliases, which expand exponentially, and deep nesting, which overflows the stack of libyaml's composer."""
    depth = 0
    for event in yaml.parse(text, _YAML_LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if isinstance(event, yaml.AliasEvent):
            raise DomainError("YAML aliases are not supported.", code="paste_invalid_yaml")
        if depth > _MAX_YAML_DEPTH:
            raise DomainError(f"The YAML is nested over {_MAX_YAML_DEPTH} levels deep.", code="paste_invalid_yaml")


def _convert_node(node: yaml.Node) -> object:
    if isinstance(node, yaml.MappingNode):
        return tuple((str(key.value), _convert_node(value)) for key, value in node.value)
    if isinstance(node, yaml.SequenceNode):
        return [_convert_node(item) for item in node.value]
    return node.value


def _iterate_items(values: Iterable[object]) -> Iterator[object]:
    """Yield the elements of `values`, and of its lists and list responses."""
    for value in values:
        match value:
            case list():
                yield from value
            case (("volumes" | "replications", list(items)),):
                yield from items
            case _:
                yield value


def _build_records(documents: Iterable[object]) -> list[PasteRecord]:
    records: list[PasteRecord] = []
    for number, item in enumerate((item for item in _iterate_items(documents) if item != ""), start=1):
        if isinstance(item, str):
            records.append((parse_volume_reference_or_url(item),))
        else:
            items = item if isinstance(item, tuple) else ()
            fields = ((get_field_name(key), value) for key, value in items if isinstance(value, str))
            records.append(build_record(fields, f"Item {number}"))
    return records
