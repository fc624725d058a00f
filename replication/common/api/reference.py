"""The subset of an OpenAPI document that the API reference page displays."""

from collections.abc import Iterator

import msgspec


class _Schema(msgspec.Struct, rename="camel"):
    ref: str = msgspec.field(default="", name="$ref")
    type: str = "any"
    format: str = ""
    description: str = ""
    enum: list[str] = []
    any_of: list[_Schema] = []
    all_of: list[_Schema] = []
    items: _Schema | None = None
    properties: dict[str, _Schema] = {}
    required: list[str] = []
    default: object = None

    @property
    def linked_type_name(self) -> str:
        nested_names = (schema.linked_type_name for schema in (*self.any_of, *self.all_of, self.items) if schema)
        return self.ref.rpartition("/")[2] or next(filter(None, nested_names), "")

    @property
    def type_label(self) -> str:
        if self.items:
            return f"list of {self.items.type_label}"
        choices = self.enum or [schema.type_label for schema in (*self.any_of, *self.all_of)]
        return " or ".join(choices) or self.linked_type_name or self.format or self.type

    @property
    def fields(self) -> Iterator[_Parameter]:
        return (_Parameter(name, schema, name in self.required) for name, schema in self.properties.items())

    @property
    def default_json(self) -> str:
        return msgspec.json.encode(self.default).decode() if self.default else ""


class _Parameter(msgspec.Struct):
    name: str
    schema: _Schema
    required: bool = False
    location: str = msgspec.field(default="", name="in")


class _MediaType(msgspec.Struct):
    schema: _Schema


class _Body(msgspec.Struct):
    content: dict[str, _MediaType] = {}


class _Operation(msgspec.Struct, rename="camel"):
    operation_id: str
    summary: str
    tags: list[str]
    security: list[dict[str, list[str]]]
    responses: dict[str, _Body]
    description: str = ""
    parameters: list[_Parameter] = []
    request_body: _Body | None = None


class OpenApiDocument(msgspec.Struct):
    paths: dict[str, dict[str, _Operation]]
    components: dict[str, dict[str, _Schema]]
