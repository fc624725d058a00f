"""Converting dataclasses and `msgspec.Struct`s to and from JSON and model rows."""

from collections.abc import Hashable
from functools import cache
from typing import TYPE_CHECKING, cast

import msgspec
from msgspec import inspect

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_get_type_info = cache(inspect.type_info)


class StoredFormatError(ValueError):
    """Stored JSON has a field or a version that this release does not know, so decoding it would lose data."""


def decode_value[T](target_type: type[T], stored: object) -> T:
    """Decode JSON, or a row whose columns are named like the fields. Keys that `target_type` lacks are ignored."""
    return msgspec.convert(stored, target_type, from_attributes=True, dec_hook=_decode_custom_type)


def decode_document[T](target_type: type[T], stored: object) -> T:
    """Decode stored JSON. Raise `StoredFormatError` if it has a key, at any depth, that `target_type` lacks."""
    value = decode_value(target_type, stored)
    _reject_unknown_fields(_get_type_info(cast(Hashable, target_type)), stored)
    return value


def _reject_unknown_fields(type_info: inspect.Type, stored: object) -> None:
    if isinstance(type_info, inspect.UnionType):
        for member in type_info.types:
            _reject_unknown_fields(member, stored)
    elif isinstance(type_info, (inspect.DataclassType, inspect.StructType)) and isinstance(stored, dict):
        field_types = {field.encode_name: field.type for field in type_info.fields}
        if unknown_keys := stored.keys() - field_types.keys():
            raise StoredFormatError(
                f"The stored {type_info.cls.__name__} has unknown fields: {', '.join(sorted(unknown_keys))}."
            )
        for name, value in stored.items():
            if isinstance(value, (dict, list)):
                _reject_unknown_fields(field_types[name], value)
    elif isinstance(type_info, inspect.CollectionType) and isinstance(stored, list):
        for item in stored:
            _reject_unknown_fields(type_info.item_type, item)


@cache
def get_json_decoder[T](target_type: type[T]) -> msgspec.json.Decoder[T]:
    """Return a cached decoder. It is not strict, because SQLite stores booleans as integers."""
    return msgspec.json.Decoder(target_type, strict=False, dec_hook=_decode_custom_type)


def _decode_custom_type(target_type: type, text: str) -> object:
    """Construct a type that msgspec does not know, such as a `str` subclass, from its text."""
    return target_type(text)


def to_json_text(value: object) -> str:
    return msgspec.json.encode(value, enc_hook=str).decode()


def to_json_value(value: object) -> object:
    """Return `value` as the dictionaries, lists and scalars that a `JSONField` stores."""
    return msgspec.json.decode(to_json_text(value))


def to_column_values(value: DataclassInstance, *json_field_names: str) -> dict[str, object]:
    """Return the fields of `value` by name, with each of `json_field_names` converted for a JSON column."""
    columns = {name: getattr(value, name) for name in value.__dataclass_fields__}
    return columns | {name: to_json_value(columns[name]) for name in json_field_names if columns[name]}
