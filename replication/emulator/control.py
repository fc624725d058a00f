"""The control API, which calls methods of `Cloud` with keyword arguments given as JSON.

Its method names, argument names and result keys are public: docs/emulator.md lists them. The method and argument
names are those of `Cloud`.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from typing import get_type_hints

import msgspec

from replication.emulator.behaviour import Behaviour
from replication.emulator.cloud import Cloud
from replication.emulator.errors import ApiError, StatusCode
from replication.emulator.pair import Mirror

CONTROL_METHODS = frozenset(
    {
        "add_storage_pool",
        "add_vault",
        "advance",
        "allow",
        "assign_vault",
        "backups",
        "begin_transfer",
        "bring_back",
        "clear_faults",
        "clear_overrides",
        "contents",
        "delete_pair",
        "deny",
        "disable_api",
        "disable_key",
        "enable_key",
        "forget_operations",
        "grant",
        "inject",
        "mirror",
        "now",
        "outside",
        "override",
        "set_clock_offset",
        "status",
        "take_down",
        "transfer",
        "write",
    }
)
# These take `name`, and any other argument is a field in the API's JSON form.
_METHODS_WITH_API_FIELDS = frozenset({"add_storage_pool", "override"})
# The public key of each result field whose Python name differs.
_MIRROR_KEYS = {
    "started_at": "since",
    "is_healthy": "healthy",
    "is_just_reversed": "just_reversed",
    "stopped_or_reversed_at": "turned_at",
    "transfer_count": "transfers",
    "last_transfer_ended_at": "last_transfer_end",
    "last_transfer_duration": "last_transfer_time",
    "total_transfer_duration": "total_transfer_time",
}


def run_control_method(cloud: Cloud, method: str, arguments: Mapping[str, object]) -> object:
    """Run the control method `method` and return a result that msgspec can encode as JSON.

    Raise `ApiError` with NOT_FOUND for an unknown method, and with INVALID_ARGUMENT for invalid `arguments`.
    """
    try:
        if method == "configure":
            return _configure_behaviour(cloud.behaviour, arguments)
        if method == "calls":
            return _call_with_arguments(partial(_list_calls, cloud), get_type_hints(_list_calls), arguments)
        if method in CONTROL_METHODS:
            return _call_cloud_method(cloud, method, arguments)
    except (ValueError, OverflowError, msgspec.ValidationError) as error:
        raise ApiError(StatusCode.INVALID_ARGUMENT, f"{method}: {error}") from error
    known_methods = ", ".join(sorted([*CONTROL_METHODS, "calls", "configure"]))
    raise ApiError(StatusCode.NOT_FOUND, f"Unknown control method '{method}'. Expected one of: {known_methods}")


def _call_cloud_method(cloud: Cloud, method: str, arguments: Mapping[str, object]) -> object:
    function = getattr(cloud, method)
    if method in _METHODS_WITH_API_FIELDS:
        parameter_types = dict.fromkeys(arguments, object) | {"name": str}
    else:
        parameter_types = get_type_hints(function)
    result = _call_with_arguments(function, parameter_types, arguments)
    return _serialize_mirror(result) if isinstance(result, Mirror) else result


def _call_with_arguments(
    function: Callable[..., object], parameter_types: Mapping[str, object], arguments: Mapping[str, object]
) -> object:
    try:
        inspect.signature(function).bind(**arguments)
    except TypeError as error:
        raise ValueError(error) from error
    return function(**_convert_arguments(arguments, parameter_types))


def _convert_arguments(arguments: Mapping[str, object], parameter_types: Mapping[str, object]) -> dict[str, object]:
    converted_arguments = {}
    for name, value in arguments.items():
        if name not in parameter_types:
            raise ValueError(f"unknown field '{name}'")
        try:
            converted_arguments[name] = msgspec.convert(value, parameter_types[name])
        except msgspec.ValidationError as error:
            raise ValueError(f"{name}: {error}") from error
    return converted_arguments


def _configure_behaviour(behaviour: Behaviour, switches: Mapping[str, object]) -> dict[str, object]:
    for name, value in _convert_arguments(switches, get_type_hints(Behaviour)).items():
        setattr(behaviour, name, value)
    return asdict(behaviour)


def _list_calls(cloud: Cloud, method: str = "", accepted: bool | None = None) -> list[dict[str, object]]:
    return [asdict(call) for call in cloud.calls if method in ("", call.method) and accepted in (None, call.accepted)]


def _serialize_mirror(mirror: Mirror) -> dict[str, object]:
    return {_MIRROR_KEYS.get(name, name): getattr(mirror, name) for name in mirror.__dataclass_fields__}
