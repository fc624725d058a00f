import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("replication", "0008_terraform_resource_accessor"),
    ]

    operations = [
        migrations.AddField(
            model_name="step",
            name="outputs",
            field=models.JSONField(default=dict),
        ),
        migrations.AlterField(
            model_name="step",
            name="job_pair",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="steps", to="replication.jobpair"
            ),
        ),
    ]
