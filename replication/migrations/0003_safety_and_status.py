import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("replication", "0002_guards"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Continuity",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("active_at", models.DateTimeField(null=True)),
                ("run_id", models.TextField(default="")),
                ("boot_id", models.TextField(default="")),
                ("interrupted_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="LabelHold",
            fields=[
                (
                    "pair",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="replication.pair",
                    ),
                ),
                ("keys", models.JSONField()),
                ("labels", models.JSONField()),
                ("pending_since", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Overwrite",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("volume", models.TextField()),
                ("recovery_point", models.DateTimeField(null=True)),
                ("last_write_at", models.DateTimeField(null=True)),
                ("detected_at", models.DateTimeField()),
                ("acknowledged_at", models.DateTimeField(db_index=True, null=True)),
                ("acknowledged_by", models.TextField(default="")),
            ],
        ),
        migrations.AddField(
            model_name="assessment",
            name="is_invalidated",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="assessment",
            name="member_keys",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="channel",
            name="next_send_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="draft",
            name="previous_job",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="replication.job"
            ),
        ),
        migrations.AddField(
            model_name="episode",
            name="is_unverified",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="episode",
            name="subjects",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="job",
            name="attested_at_google",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="notified_prompts",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="managed",
            name="remote_module_depths",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="managed",
            name="unsafe_plan_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="managed",
            name="unsafe_plan_kind",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="pair",
            name="destination_failed_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="pair",
            name="has_unavailable_volume",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="pair",
            name="idle_sample_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="pair",
            name="live_side_seen_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="pair",
            name="mirror_health",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="pair",
            name="operations_pruned_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="pair",
            name="prior_beyond",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="pair",
            name="prior_within",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="pair",
            name="replication_state",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="pair",
            name="restarted_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="pair",
            name="source_diverged_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="pair",
            name="source_failed_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="pair",
            name="min_stopped_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="pair",
            name="target_changed_at",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="pair",
            name="unprotected_since",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="pair",
            name="volume_conditions",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="poller",
            name="clock_offset",
            field=models.DurationField(null=True),
        ),
        migrations.AddField(
            model_name="poller",
            name="lease_owner",
            field=models.UUIDField(null=True),
        ),
        migrations.AddField(
            model_name="poller",
            name="stalled_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="project",
            name="ontap_pools",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="project",
            name="pools_listed_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="request",
            name="announced_requirement",
            field=models.TextField(default="approval"),
        ),
        migrations.AddField(
            model_name="step",
            name="checked_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="step",
            name="confirmed_risks",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="step",
            name="timer_started_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="summary",
            name="objective_seconds",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="volume",
            name="access",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="volume",
            name="state",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="volume",
            name="state_details",
            field=models.TextField(default=""),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(fields=["ticket", "id"], name="request_ticket"),
        ),
        migrations.AddField(
            model_name="overwrite",
            name="pair",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="overwrites", to="replication.pair"
            ),
        ),
    ]
