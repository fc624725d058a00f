"""Parsing Terraform resource addresses, and rendering HCL."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

MAX_ADDRESS_LENGTH = 1000
_IDENTIFIER = r"[^\W\d][\w-]*"
# `[0]`, or `["key"]` with any escape sequence but no interpolation.
_INSTANCE_KEY = r'\[(?:[0-9]+|"(?:\$\$\{|%%\{|[$%](?!\{)|\\["\\nrt]|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|[^"\\$%])*+")\]'
_ADDRESS_PATTERN = re.compile(
    rf"(?P<module>(?:module\.{_IDENTIFIER}(?:{_INSTANCE_KEY})?\.)*)"
    rf"(?P<type>{_IDENTIFIER})\.(?P<name>{_IDENTIFIER})(?:{_INSTANCE_KEY})?"
)
_ESCAPE_SEQUENCES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}


@dataclass(frozen=True, slots=True)
class ResourceAddress:
    text: str
    # The module's address, or "" in the root module.
    module: str
    resource_type: str
    name: str

    @classmethod
    def parse(cls, text: str, resource_type: str) -> Self | None:
        """Return None unless `text` is the address of one resource of `resource_type`."""
        if len(text) > MAX_ADDRESS_LENGTH or not text.isprintable():
            return None
        match = _ADDRESS_PATTERN.fullmatch(text)
        if not match or match["type"] != resource_type:
            return None
        return cls(text, match["module"].removesuffix("."), resource_type, match["name"])

    @property
    def is_instance(self) -> bool:
        """Whether the resource, or a module that contains it, uses `count` or `for_each`."""
        return "[" in self.text

    @property
    def block_address(self) -> str:
        """The address without instance keys, which identifies the resource block."""
        return re.sub(_INSTANCE_KEY, "", self.text)

    @property
    def module_names(self) -> list[str]:
        """The name of each module call in the address, outermost first."""
        return self.block_address.split(".")[1:-2:2]


def quote_string(text: str) -> str:
    """Return a string literal that Terraform evaluates to exactly `text`."""
    escaped_text = re.sub(r"[$%]+\{?", _escape_template_sequence, "".join(map(_escape_character, text)))
    return f'"{escaped_text}"'


def _escape_character(character: str) -> str:
    if character in _ESCAPE_SEQUENCES:
        return _ESCAPE_SEQUENCES[character]
    return character if character.isprintable() else f"\\U{ord(character):08x}"


def _escape_template_sequence(match: re.Match[str]) -> str:
    """Escape a run of `$` and `%` if it precedes `{`, where it would start an interpolation or a directive."""
    if not match[0].endswith("{"):
        return match[0]
    signs = match[0].removesuffix("{")
    if len(signs) == 1:
        return signs * 2 + "{"
    # Doubling the sign is ambiguous after another sign.
    return "".join(f"\\u{ord(sign):04x}" for sign in signs) + "{"


def render_literal(value: bool | str) -> str:
    return quote_string(value) if isinstance(value, str) else str(value).lower()


def sanitize_identifier(text: str) -> str:
    return re.sub(r"^(?=[0-9])|[^A-Za-z0-9]", "_", text)


def render_comment(text: str) -> str:
    return "\n".join(f"# {line}".rstrip() for line in text.splitlines())


def render_arguments(arguments: Mapping[str, bool | str], indent: str) -> list[str]:
    """Return one line for each argument, with the equals signs aligned as `terraform fmt` aligns them."""
    width = max(map(len, arguments))
    return [f"{indent}{name:{width}} = {render_literal(value)}" for name, value in arguments.items()]


def render_instance_removal(address: ResourceAddress, temporary_address: str) -> list[str]:
    """Return the lines that remove the instance at `address` from the state without deleting it.

    A `removed` block accepts no instance key, so the instance first moves to `temporary_address`.
    """
    moved_block = ["moved {", f"  from = {address.text}", f"  to   = {temporary_address}", "}", ""]
    return moved_block + render_removed_block(temporary_address)


def render_removed_block(address: str) -> list[str]:
    return ["removed {", f"  from = {address}", "  lifecycle {", "    destroy = false", "  }", "}"]
