"""Replace the `scope` string of a readiness snapshot with a foreign key to its group, or the name of its location."""

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def copy_snapshots(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Keep the rows, because `member_keys` cannot be recomputed for a pair that was deleted with its labels."""
    snapshot_model = apps.get_model("replication", "ReadinessSnapshot")
    group_ids = set(apps.get_model("replication", "Group").objects.values_list("id", flat=True))
    for columns in apps.get_model("replication", "LegacyReadinessSnapshot").objects.values():
        kind, _, identifier = columns.pop("scope").partition(":")
        if kind == "location":
            snapshot_model.objects.create(location=identifier, **columns)
        elif int(identifier) in group_ids:
            snapshot_model.objects.create(group_id=int(identifier), **columns)
    if schema_editor.connection.vendor == "postgresql":
        # ALTER TABLE fails while a deferred foreign key check is pending.
        schema_editor.execute("SET CONSTRAINTS ALL IMMEDIATE")


class Migration(migrations.Migration):
    dependencies = [("replication", "0009_steps_without_pair")]

    operations = [
        migrations.RenameModel("ReadinessSnapshot", "LegacyReadinessSnapshot"),
        migrations.CreateModel(
            name="ReadinessSnapshot",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("group", models.OneToOneField("replication.group", models.CASCADE, null=True, related_name="+")),
                ("location", models.TextField(null=True, unique=True)),
                ("report_json", models.JSONField()),
                ("is_invalidated", models.BooleanField(default=False)),
                ("compliance_json", models.JSONField(null=True)),
                ("compliance_computed_at", models.DateTimeField(null=True)),
                ("member_count", models.PositiveIntegerField(default=0)),
                ("waves_json", models.JSONField(null=True)),
                ("member_keys", models.JSONField(default=list)),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(group=None, location__isnull=False)
                        | models.Q(group__isnull=False, location=None),
                        name="one_subject_per_readiness_snapshot",
                    )
                ]
            },
        ),
        migrations.RunPython(copy_snapshots),
        migrations.DeleteModel("LegacyReadinessSnapshot"),
    ]
