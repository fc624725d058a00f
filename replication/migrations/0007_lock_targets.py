"""Replace the `scope` string of a lock with foreign keys to its pair or group."""

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def copy_locks(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    lock_model = apps.get_model("replication", "Lock")
    for old_lock in apps.get_model("replication", "LegacyLock").objects.order_by("created_at"):
        kind, _, identifier = old_lock.scope.partition(":")
        if kind == "pair" and apps.get_model("replication", "Pair").objects.filter(key=identifier).exists():
            target = {"pair_id": identifier}
        elif kind == "group" and apps.get_model("replication", "Group").objects.filter(id=identifier).exists():
            target = {"group_id": int(identifier)}
        elif old_lock.scope == "everything":
            target = {"is_global": True}
        else:
            # Its target does not exist, so it covered no pair.
            continue
        lock_model.objects.create(
            reason=old_lock.reason, created_by=old_lock.created_by, created_at=old_lock.created_at, **target
        )
    if schema_editor.connection.vendor == "postgresql":
        # ALTER TABLE fails while a deferred foreign key check is pending.
        schema_editor.execute("SET CONSTRAINTS ALL IMMEDIATE")


class Migration(migrations.Migration):
    dependencies = [("replication", "0006_policy_scope_columns")]

    operations = [
        migrations.RenameModel("Lock", "LegacyLock"),
        migrations.CreateModel(
            name="Lock",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("pair", models.OneToOneField("replication.pair", models.PROTECT, null=True, related_name="+")),
                ("group", models.OneToOneField("replication.group", models.PROTECT, null=True, related_name="+")),
                ("is_global", models.BooleanField(default=False)),
                ("reason", models.TextField()),
                ("created_by", models.TextField()),
                ("created_at", models.DateTimeField()),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(is_global=True, pair=None, group=None)
                        | models.Q(is_global=False, pair__isnull=False, group=None)
                        | models.Q(is_global=False, pair=None, group__isnull=False),
                        name="one_target_per_lock",
                    ),
                    models.UniqueConstraint(
                        fields=["is_global"], condition=models.Q(is_global=True), name="one_global_lock"
                    ),
                ]
            },
        ),
        migrations.RunPython(copy_locks),
        migrations.DeleteModel("LegacyLock"),
        # These rename only Python attributes.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField("audithead", "stamp", "signature"),
                migrations.AlterField("audithead", "signature", models.TextField(db_column="stamp", default="")),
                migrations.AlterField(
                    "drillresumeplan",
                    "job",
                    models.OneToOneField(
                        "replication.job", models.PROTECT, primary_key=True, related_name="resume_plan", serialize=False
                    ),
                ),
            ]
        ),
    ]
