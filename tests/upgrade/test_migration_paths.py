"""A new database runs the squashed migration, and an upgraded one runs the migrations that it replaces."""

import pytest
from django.apps import apps
from django.db.migrations.autodetector import MigrationAutodetector
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.state import ProjectState


@pytest.mark.parametrize("is_new_database", [True, False])
def test_migrations_produce_the_schema_of_the_models(is_new_database):
    loader = MigrationLoader(None, replace_migrations=False)
    for key, migration in loader.replacements.items():
        if is_new_database:
            loader.graph.remove_replaced_nodes(key, migration.replaces)
        else:
            loader.graph.remove_replacement_node(key, migration.replaces)

    autodetector = MigrationAutodetector(loader.project_state(), ProjectState.from_apps(apps))
    assert autodetector.changes(loader.graph) == {}
