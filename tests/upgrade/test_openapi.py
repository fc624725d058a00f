"""The current OpenAPI document is a superset of the one in release 0.1.0."""

import json
from functools import reduce
from operator import getitem

import pytest

from tests.upgrade.fixtures import RELEASE_DIRECTORY
from tests.upgrade.openapi import find_breaking_changes

DELETE = object()
SCHEMAS = ("components", "schemas")
LIST_JOBS = ("paths", "/api/v1/jobs", "get")


def load_release_document():
    return json.loads((RELEASE_DIRECTORY / "openapi.json").read_text())


def edit_release_document(keys, value):
    """Return the release's document with `value` at the path `keys`, or without that entry if `value` is `DELETE`."""
    document = load_release_document()
    parent = reduce(getitem, keys[:-1], document)
    if value is DELETE:
        del parent[keys[-1]]
    else:
        parent[keys[-1]] = value
    return document


def test_current_document_has_no_breaking_change(client):
    assert find_breaking_changes(load_release_document(), client.get("/api/v1/openapi.json").json()) == []


def test_current_document_keeps_every_schema_name(client):
    current_names = client.get("/api/v1/openapi.json").json()["components"]["schemas"].keys()
    assert load_release_document()["components"]["schemas"].keys() - current_names == set()


@pytest.mark.parametrize(
    ("keys", "value", "expected_message"),
    [
        (LIST_JOBS[:2], DELETE, "operation removed"),
        ((*LIST_JOBS, "operationId"), "renamed", "operationId changed"),
        ((*LIST_JOBS, "security"), [{"Bearer": ["audit"]}], "security changed"),
        ((*LIST_JOBS, "parameters", 0), DELETE, "query:limit: field removed"),
        ((*LIST_JOBS, "parameters", 0, "required"), True, "query:limit: input is now required"),
        ((*LIST_JOBS, "responses", "200"), DELETE, "response removed"),
        ((*SCHEMAS, "StepOut", "properties", "note"), DELETE, "steps[].note: field removed"),
        ((*SCHEMAS, "StepOut", "properties", "note", "type"), "integer", "type string removed"),
        ((*SCHEMAS, "StepOut", "properties", "note"), {"anyOf": [{"type": "string"}, {"type": "null"}]}, "null added"),
        ((*SCHEMAS, "StepOut", "required", 0), DELETE, "call: output is now optional"),
        ((*SCHEMAS, "Phase", "enum", 0), DELETE, "enum value waiting removed"),
        ((*SCHEMAS, "Filing", "properties", "hold"), DELETE, "hold: field removed"),
        ((*SCHEMAS, "Filing", "required"), ["ticket"], "ticket: input is now required"),
        ((*SCHEMAS, "Filing", "properties", "ticket", "maxLength"), 10, "maxLength is stricter"),
        ((*SCHEMAS, "Filing", "properties", "ticket", "enum"), ["none"], "input restricted to an enum"),
    ],
)
def test_comparison_reports_breaking_change(keys, value, expected_message):
    messages = find_breaking_changes(load_release_document(), edit_release_document(keys, value))
    assert any(message.endswith(expected_message) for message in messages), messages


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (("paths", "/api/v1/added"), {"get": {"operationId": "added", "responses": {}}}),
        ((*SCHEMAS, "Filing", "properties", "added"), {"type": "string"}),
        ((*SCHEMAS, "Filing", "properties", "ticket", "maxLength"), 1000),
    ],
)
def test_comparison_allows_addition(keys, value):
    assert find_breaking_changes(load_release_document(), edit_release_document(keys, value)) == []
