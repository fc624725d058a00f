"""Find the changes between two OpenAPI documents that break a client of the older one."""

# Keywords that restrict the values of an input, and the function that returns the stricter of two limits.
LIMIT_KEYWORDS = {
    **dict.fromkeys(["maximum", "exclusiveMaximum", "maxLength", "maxItems"], min),
    **dict.fromkeys(["minimum", "exclusiveMinimum", "minLength", "minItems"], max),
}


def find_breaking_changes(old_document, new_document):
    """Return one message for each breaking change. Schemas are compared by structure, so renaming one is allowed."""
    return list(DocumentComparison(old_document, new_document).compare_paths())


def resolve_variants(document, schema):
    """Return the alternatives of `schema`, with each `$ref` replaced by its target."""
    if "$ref" in schema:
        return resolve_variants(document, document["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
    if alternatives := schema.get("anyOf") or schema.get("oneOf"):
        return [variant for alternative in alternatives for variant in resolve_variants(document, alternative)]
    return [schema]


def get_enum_values(schema):
    return [schema["const"]] if "const" in schema else schema.get("enum")


def get_input_schema(operation):
    """Return the parameters and the request body of `operation` as the properties of one object schema."""
    parameters = {f"{item['in']}:{item['name']}": item for item in operation.get("parameters", [])}
    body = operation.get("requestBody", {})
    for media_type, content in body.get("content", {}).items():
        parameters[f"body:{media_type}"] = content | {"required": body.get("required")}
    return {
        "properties": {name: parameter["schema"] for name, parameter in parameters.items()},
        "required": [name for name, parameter in parameters.items() if parameter.get("required")],
    }


class DocumentComparison:
    def __init__(self, old_document, new_document):
        self.old_document = old_document
        self.new_document = new_document

    def compare_paths(self):
        for path, old_operations in self.old_document["paths"].items():
            for method, old in old_operations.items():
                location = f"{method.upper()} {path}"
                if new := self.new_document["paths"].get(path, {}).get(method):
                    yield from self._compare_operations(old, new, location)
                else:
                    yield f"{location}: operation removed"

    def _compare_operations(self, old, new, location):
        for keyword in ("operationId", "security"):
            if old.get(keyword) != new.get(keyword):
                yield f"{location}: {keyword} changed"
        yield from self._compare_schemas(get_input_schema(old), get_input_schema(new), location, "input")
        for status, response in old["responses"].items():
            for media_type, content in response["content"].items():
                new_content = new["responses"].get(status, {}).get("content", {}).get(media_type)
                if new_content is None:
                    yield f"{location} {status}: response removed"
                    continue
                yield from self._compare_schemas(
                    content["schema"], new_content["schema"], f"{location} {status}", "output"
                )

    def _compare_schemas(self, old, new, location, direction):
        old_variants = {variant.get("type"): variant for variant in resolve_variants(self.old_document, old)}
        new_variants = {variant.get("type"): variant for variant in resolve_variants(self.new_document, new)}
        if direction == "output":
            for type_name in new_variants.keys() - old_variants.keys():
                yield f"{location}: output type {type_name} added"
        for type_name, old_variant in old_variants.items():
            if type_name not in new_variants:
                yield f"{location}: type {type_name} removed"
                continue
            yield from self._compare_values(old_variant, new_variants[type_name], location, direction)
            yield from self._compare_members(old_variant, new_variants[type_name], location, direction)

    def _compare_values(self, old, new, location, direction):
        old_values = get_enum_values(old)
        new_values = get_enum_values(new)
        if old_values and new_values:
            yield from (f"{location}: enum value {value} removed" for value in old_values if value not in new_values)
        if direction != "input":
            return
        if new_values and not old_values:
            yield f"{location}: input restricted to an enum"
        for keyword, get_stricter in LIMIT_KEYWORDS.items():
            if keyword in new and (keyword not in old or get_stricter(old[keyword], new[keyword]) != old[keyword]):
                yield f"{location}: {keyword} is stricter"

    def _compare_members(self, old, new, location, direction):
        old_required = set(old.get("required", []))
        new_required = set(new.get("required", []))
        if direction == "input":
            yield from (f"{location}.{name}: input is now required" for name in sorted(new_required - old_required))
        for name, old_property in old.get("properties", {}).items():
            if name not in new.get("properties", {}):
                yield f"{location}.{name}: field removed"
                continue
            if direction == "output" and name in old_required - new_required:
                yield f"{location}.{name}: output is now optional"
            yield from self._compare_schemas(old_property, new["properties"][name], f"{location}.{name}", direction)
        for keyword in ("items", "additionalProperties"):
            if isinstance(old.get(keyword), dict) and isinstance(new.get(keyword), dict):
                yield from self._compare_schemas(old[keyword], new[keyword], f"{location}[]", direction)
