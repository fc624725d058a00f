"""Replace the `scope` string of a policy with a foreign key to its group, a project id and a label selector."""

import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def split_scopes(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    group_ids = set(apps.get_model("replication", "Group").objects.values_list("id", flat=True))
    for policy in apps.get_model("replication", "Policy").objects.all():
        kind, _, value = policy.scope.partition(":")
        if kind == "group" and int(value) in group_ids:
            policy.group_id = int(value)
        elif kind == "project" and value:
            policy.project_id = value
        elif kind == "label" and value:
            policy.label_selector = value
        elif policy.scope != "everything":
            # It covered no pair. With all three columns empty it would cover every pair.
            policy.delete()
            continue
        policy.save()
    if schema_editor.connection.vendor == "postgresql":
        # ALTER TABLE fails while a deferred foreign key check is pending.
        schema_editor.execute("SET CONSTRAINTS ALL IMMEDIATE")


class Migration(migrations.Migration):
    dependencies = [("replication", "0005_standard_names")]

    operations = [
        migrations.AddField(
            model_name="policy",
            name="group",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="policies", to="replication.group"
            ),
        ),
        migrations.AddField(model_name="policy", name="project_id", field=models.TextField(default="")),
        migrations.AddField(model_name="policy", name="label_selector", field=models.TextField(default="")),
        migrations.RunPython(split_scopes),
        migrations.RemoveConstraint(model_name="policy", name="one_policy_per_scope"),
        migrations.RemoveField(model_name="policy", name="scope"),
        migrations.AddConstraint(
            model_name="policy",
            constraint=models.CheckConstraint(
                condition=models.Q(project_id="", label_selector="")
                | models.Q(group=None, project_id="")
                | models.Q(group=None, label_selector=""),
                name="one_scope_per_policy",
            ),
        ),
        migrations.AddConstraint(
            model_name="policy",
            constraint=models.UniqueConstraint(fields=["action_name", "group"], name="one_policy_per_group"),
        ),
        migrations.AddConstraint(
            model_name="policy",
            constraint=models.UniqueConstraint(
                fields=["action_name", "project_id", "label_selector"],
                condition=models.Q(group=None),
                name="one_policy_per_scope",
            ),
        ),
    ]
