"""Migration 0006 moves each scope of release 0.1.0 into a column. tests/upgrade runs it on a real database."""

from importlib import import_module
from unittest.mock import Mock

import pytest

from replication.plans.models import Policy

EXISTING_GROUP_ID = 12


def migrate_policy(scope):
    """Run the data migration on one policy with `scope`, and return the mock of its row."""
    row = Mock(scope=scope, group_id=None, project_id="", label_selector="")
    apps = Mock()
    apps.get_model().objects.values_list.return_value = [EXISTING_GROUP_ID]
    apps.get_model().objects.all.return_value = [row]
    import_module("replication.migrations.0006_policy_scope_columns").split_scopes(apps, schema_editor=Mock())
    return row


@pytest.mark.parametrize(
    "scope",
    ["everything", "group:12", "project:shop", "project:example.com:shop", "label:env", "label:env=", "label:env=prod"],
)
def test_migrated_policy_has_same_scope(scope):
    row = migrate_policy(scope)
    assert (row.save.call_count, row.delete.call_count) == (1, 0)
    assert Policy(group_id=row.group_id, project_id=row.project_id, label_selector=row.label_selector).scope == scope


def test_policy_of_missing_group_is_deleted_instead_of_covering_every_pair():
    row = migrate_policy("group:99")
    assert (row.save.call_count, row.delete.call_count) == (0, 1)
