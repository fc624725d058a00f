import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("replication", "0007_lock_targets"),
    ]

    operations = [
        migrations.AlterField(
            model_name="terraformresource",
            name="pair",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE,
                primary_key=True,
                related_name="terraform_resource",
                serialize=False,
                to="replication.pair",
            ),
        ),
    ]
