"""Creates the schema in one step, for a new database. A database of release 0.1.0 runs the replaced migrations."""

import datetime
import uuid
from importlib import import_module

import django.db.models.deletion
import django.db.models.functions.text
from django.apps.registry import Apps
from django.conf import settings
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.utils import timezone

_guards = import_module("replication.migrations.0002_guards")


def create_triggers_and_singleton_rows(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Do what `0002_guards` and `0004_backfill` do to an empty database."""
    for statement in _guards._SQLITE if schema_editor.connection.vendor == "sqlite" else _guards._POSTGRESQL:
        schema_editor.execute(statement)
    now = timezone.now()
    apps.get_model("replication", "AuditHead").objects.create()
    apps.get_model("replication", "Continuity").objects.create()
    apps.get_model("replication", "Poller").objects.create(due_at=now)
    for queue in ("polls", "jobs"):
        apps.get_model("replication", "Heartbeat").objects.create(queue=queue, received_at=now)


class Migration(migrations.Migration):
    replaces = [
        ("replication", "0001_initial"),
        ("replication", "0002_guards"),
        ("replication", "0003_safety_and_status"),
        ("replication", "0004_backfill"),
        ("replication", "0005_standard_names"),
        ("replication", "0006_policy_scope_columns"),
        ("replication", "0007_lock_targets"),
        ("replication", "0008_terraform_resource_accessor"),
        ("replication", "0009_steps_without_pair"),
        ("replication", "0010_readiness_snapshot_subjects"),
    ]

    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Acknowledgement",
            fields=[
                ("problem_key", models.TextField(primary_key=True, serialize=False)),
                ("owner", models.TextField()),
                ("note", models.TextField()),
                ("created_by", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField()),
                ("fingerprints", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("key", models.TextField(primary_key=True, serialize=False)),
                ("state", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="AuditHead",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("epoch", models.PositiveIntegerField(default=0)),
                ("seq", models.BigIntegerField(default=0)),
                (
                    "hash",
                    models.CharField(
                        default="0000000000000000000000000000000000000000000000000000000000000000", max_length=64
                    ),
                ),
                ("signature", models.TextField(db_column="stamp", default="")),
                ("latest_entry_at", models.DateTimeField(null=True)),
                ("max_clock_regression", models.DurationField(default=datetime.timedelta)),
                ("handled_mismatches", models.JSONField(default=list)),
                ("restored_at", models.DateTimeField(null=True)),
                ("checkpoint_sent_at", models.DateTimeField(null=True)),
            ],
        ),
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
            name="DailyLagSamples",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "day", "key", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("day", models.DateField()),
                ("key", models.CharField(max_length=20)),
                ("encoded_intervals", models.BinaryField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="DailyLagSummary",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "day", "key", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("day", models.DateField()),
                ("key", models.CharField(max_length=20)),
                ("compliant_seconds", models.IntegerField()),
                ("noncompliant_seconds", models.IntegerField()),
                ("max_lag_seconds", models.IntegerField()),
                ("transfer_count", models.IntegerField()),
                ("max_transfer_seconds", models.IntegerField()),
                ("transferred_kib", models.BigIntegerField()),
                ("rpo_target_seconds", models.PositiveIntegerField(null=True)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Drill",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("stop_sent_at", models.DateTimeField()),
                ("result", models.TextField(default="")),
                ("tester", models.TextField(default="")),
                ("notes", models.TextField(default="")),
                ("result_recorded_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(db_index=True, null=True)),
                ("reminded_at", models.DateTimeField(null=True)),
                ("achieved_rpo", models.DurationField(null=True)),
                ("time_to_writable", models.DurationField()),
                ("test_duration", models.DurationField(null=True)),
                ("unprotected_duration", models.DurationField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="FailoverRequest",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("requester_name", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("action_name", models.TextField()),
                ("title", models.TextField()),
                ("plan_json", models.JSONField()),
                ("digest", models.CharField(max_length=64)),
                ("reason", models.TextField()),
                ("ticket", models.TextField()),
                ("token_name", models.TextField(default="")),
                ("idempotency_key", models.TextField(default="")),
                ("idempotency_digest", models.TextField(default="")),
                ("requires_manual_start", models.BooleanField(default=False)),
                ("announced_requirement", models.TextField(default="approval")),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("pending", "Pending"),
                            ("approved", "Approved"),
                            ("rejected", "Rejected"),
                            ("withdrawn", "Withdrawn"),
                            ("void", "Void"),
                        ],
                        db_index=True,
                        default="pending",
                    ),
                ),
                ("closed_at", models.DateTimeField(null=True)),
                ("close_reason", models.TextField(default="")),
                ("approved_digest", models.CharField(default="", max_length=64)),
                ("break_glass_reason", models.TextField(default="")),
                ("break_glass_reviewer_name", models.TextField(default="")),
                ("break_glass_reviewed_at", models.DateTimeField(null=True)),
                ("break_glass_review_comment", models.TextField(default="")),
            ],
            options={
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                ("queue", models.TextField(primary_key=True, serialize=False)),
                ("received_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="JobPair",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("is_active", models.BooleanField(default=True)),
            ],
        ),
        migrations.CreateModel(
            name="Pair",
            fields=[
                ("key", models.CharField(max_length=20, primary_key=True, serialize=False)),
                ("removed_at", models.DateTimeField(null=True)),
                ("health", models.TextField()),
                ("fresh_until", models.DateTimeField()),
                ("source_project", models.TextField()),
                ("source_location", models.TextField()),
                ("destination_project", models.TextField()),
                ("destination_location", models.TextField()),
                ("source", models.TextField(db_index=True)),
                ("destination", models.TextField(db_index=True)),
                ("mirror_state", models.TextField()),
                ("first_seen_at", models.DateTimeField()),
                ("read_at", models.DateTimeField()),
                ("last_poll_attempt_at", models.DateTimeField()),
                ("last_observed_at", models.DateTimeField()),
                ("replication_names", models.JSONField()),
                ("schedule", models.TextField()),
                ("is_healthy", models.BooleanField(null=True)),
                ("is_hybrid", models.BooleanField()),
                ("transfer_error", models.TextField()),
                ("replication_state", models.TextField(default="")),
                ("volume_conditions", models.JSONField(default=list)),
                ("labels", models.JSONField()),
                ("read_error", models.TextField()),
                ("recovery_point", models.DateTimeField(null=True)),
                ("is_recovery_point_final", models.BooleanField()),
                ("stopped_at", models.DateTimeField(null=True)),
                ("min_stopped_at", models.DateTimeField(null=True)),
                ("is_reversal_unsynced", models.BooleanField()),
                ("declared_active_volume", models.TextField(null=True)),
                ("promoted_volume", models.TextField(null=True)),
                ("paused_source_volume", models.TextField(null=True)),
                ("original_source", models.TextField(null=True)),
                ("drill_volume", models.TextField(null=True)),
                ("observation_gap_started_at", models.DateTimeField(null=True)),
                ("active_volume_seen_at", models.DateTimeField(null=True)),
                ("source_failed_at", models.DateTimeField(null=True)),
                ("destination_failed_at", models.DateTimeField(null=True)),
                ("source_written_at", models.DateTimeField(null=True)),
                ("destination_written_at", models.DateTimeField(null=True)),
                ("source_diverged_at", models.DateTimeField(null=True)),
                ("idle_sample_at", models.DateTimeField(null=True)),
                ("restarted_at", models.DateTimeField(null=True)),
                ("last_drill_passed_at", models.DateTimeField(null=True)),
                ("generation", models.PositiveIntegerField()),
                ("known_operation_names", models.JSONField()),
                ("running_operation_names", models.JSONField()),
                ("operations_pruned_until", models.DateTimeField(null=True)),
                ("in_flight_call", models.JSONField(null=True)),
                ("abandoned_call", models.JSONField(null=True)),
                ("last_call_applied_at", models.DateTimeField(null=True)),
                ("stale_reads_until", models.DateTimeField(null=True)),
                ("label_text", models.TextField()),
                ("diverging_since", models.DateTimeField(null=True)),
                ("unprotected_since", models.DateTimeField(null=True)),
                ("mirror_health", models.TextField(default="")),
                ("has_unavailable_volume", models.BooleanField(default=False)),
                ("rpo_target_missed_at", models.DateTimeField(null=True)),
                ("drill_due_at", models.DateTimeField(null=True)),
                ("next_problem_at", models.DateTimeField()),
                ("rpo_target_seconds", models.PositiveIntegerField(null=True)),
                ("drill_interval_days", models.PositiveIntegerField(null=True)),
                ("overwritten_at", models.DateTimeField(null=True)),
                ("unhealthy_since", models.DateTimeField(null=True)),
                ("lag_interval_start", models.BigIntegerField()),
                ("transferred_bytes_baseline", models.BigIntegerField(null=True)),
                ("poll_delay_seconds", models.PositiveIntegerField()),
                ("target_changed_at", models.BigIntegerField(default=0)),
                ("prior_compliant_seconds", models.PositiveIntegerField(default=0)),
                ("prior_noncompliant_seconds", models.PositiveIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Lock",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("is_global", models.BooleanField(default=False)),
                ("reason", models.TextField()),
                ("created_by", models.TextField()),
                ("created_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="MissingPermissions",
            fields=[
                ("project", models.TextField(primary_key=True, serialize=False)),
                ("permission_names", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="Notification",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                ("created_at", models.DateTimeField(db_index=True)),
                ("topic", models.TextField()),
                ("level", models.TextField(default="info")),
                ("title", models.TextField()),
                ("body", models.TextField()),
                ("path", models.TextField()),
                ("resolved_ids", models.JSONField(default=list)),
            ],
        ),
        migrations.CreateModel(
            name="Objective",
            fields=[
                ("scope", models.TextField(primary_key=True, serialize=False)),
                ("rpo_target_seconds", models.PositiveIntegerField(null=True)),
                ("drill_interval_days", models.PositiveIntegerField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="OutOfBandOverwrite",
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
        migrations.CreateModel(
            name="PendingChange",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.TextField()),
                ("payload", models.JSONField()),
                ("description", models.TextField()),
                ("expires_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Policy",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("action_name", models.TextField()),
                ("project_id", models.TextField(default="")),
                ("label_selector", models.TextField(default="")),
                ("approver_count", models.PositiveSmallIntegerField()),
                ("requires_ticket", models.BooleanField()),
            ],
        ),
        migrations.CreateModel(
            name="Poller",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("due_at", models.DateTimeField()),
                ("leased_until", models.DateTimeField(null=True)),
                ("lease_owner", models.UUIDField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                ("stalled_at", models.DateTimeField(null=True)),
                ("clock_offset", models.DurationField(null=True)),
                ("deferred_read_count", models.PositiveIntegerField(default=0)),
                ("polls_per_full_refresh", models.PositiveIntegerField(default=1)),
            ],
        ),
        migrations.CreateModel(
            name="ProblemOccurrence",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("problem_key", models.TextField()),
                ("title", models.TextField()),
                ("severity", models.TextField()),
                ("message", models.TextField()),
                ("pair_count", models.PositiveIntegerField()),
                ("started_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(db_index=True, null=True)),
                ("changed_at", models.DateTimeField(db_index=True)),
                ("subjects", models.JSONField(default=list)),
                ("is_unverified", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Project",
            fields=[
                ("id", models.TextField(primary_key=True, serialize=False)),
                ("number", models.TextField(default="")),
                ("first_read_at", models.DateTimeField(null=True)),
                ("cause", models.TextField(null=True)),
                ("message", models.TextField(default="")),
                ("has_unread_replications", models.BooleanField(default=False)),
                ("ontap_pools", models.JSONField(default=list)),
                ("pools_listed_at", models.DateTimeField(null=True)),
                ("recent_calls", models.JSONField(default=list)),
            ],
        ),
        migrations.CreateModel(
            name="ProjectLocation",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("project", models.TextField()),
                ("location", models.TextField()),
                ("read_at", models.DateTimeField(null=True)),
                ("failing_since", models.DateTimeField(null=True)),
                ("cause", models.TextField(null=True)),
                ("message", models.TextField(default="")),
            ],
        ),
        migrations.CreateModel(
            name="ReadinessSnapshot",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("location", models.TextField(null=True, unique=True)),
                ("report_json", models.JSONField()),
                ("is_invalidated", models.BooleanField(default=False)),
                ("compliance_json", models.JSONField(null=True)),
                ("compliance_computed_at", models.DateTimeField(null=True)),
                ("member_count", models.PositiveIntegerField(default=0)),
                ("waves_json", models.JSONField(null=True)),
                ("member_keys", models.JSONField(default=list)),
            ],
        ),
        migrations.CreateModel(
            name="Review",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("reviewer_name", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("is_approved", models.BooleanField()),
                ("digest", models.CharField(max_length=64)),
                ("comment", models.TextField()),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.PositiveSmallIntegerField()),
                ("stage", models.PositiveSmallIntegerField()),
                ("partition_key", models.TextField()),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
                ("lease", models.UUIDField(null=True)),
                ("changed_at", models.DateTimeField()),
                ("type_name", models.TextField()),
                ("phase", models.TextField()),
                ("status_message", models.TextField()),
                ("retry_count", models.PositiveSmallIntegerField()),
                ("failed_read_count", models.PositiveSmallIntegerField()),
                ("first_sent_at", models.DateTimeField(null=True)),
                ("target", models.TextField()),
                ("is_forced", models.BooleanField()),
                ("deadline", models.DateTimeField(null=True)),
                ("operation_name", models.TextField()),
                ("responded_at", models.DateTimeField(null=True)),
                ("error", models.TextField()),
                ("is_refused", models.BooleanField()),
                ("is_operation_adopted", models.BooleanField()),
                ("was_stopped", models.BooleanField()),
                ("may_have_applied", models.BooleanField()),
                ("has_lost_response", models.BooleanField()),
                ("previous_recovery_point", models.DateTimeField(null=True)),
                ("uses_scheduled_transfer", models.BooleanField()),
                ("prompt", models.TextField(null=True)),
                ("prompt_details", models.JSONField()),
                ("confirmed_until", models.DateTimeField(null=True)),
                ("checked_at", models.DateTimeField(null=True)),
                ("confirmed_risks", models.JSONField(default=list)),
                ("timer_started_at", models.DateTimeField(null=True)),
                ("outputs", models.JSONField(default=dict)),
            ],
            options={
                "ordering": ["job_pair_id", "position"],
            },
        ),
        migrations.CreateModel(
            name="StoredCheckpoint",
            fields=[
                ("seq", models.BigIntegerField(primary_key=True, serialize=False)),
                ("line", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Volume",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("project", models.TextField()),
                ("location", models.TextField()),
                ("capacity_gib", models.BigIntegerField()),
                ("used_gib", models.BigIntegerField()),
                ("service_level", models.TextField()),
                ("has_replication", models.BooleanField()),
                ("mounts", models.JSONField()),
                ("labels", models.JSONField()),
                ("label_text", models.TextField()),
                ("state", models.TextField(default="")),
                ("state_details", models.TextField(default="")),
                ("access", models.JSONField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="ApiToken",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("owner_credential_version", models.PositiveIntegerField()),
                ("name", models.TextField()),
                ("secret_hash", models.CharField(max_length=64, unique=True)),
                ("secret_suffix", models.CharField(max_length=4)),
                ("scopes", models.JSONField()),
                ("created_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField()),
                ("revoked_at", models.DateTimeField(null=True)),
                ("last_used_at", models.DateTimeField(null=True)),
                ("last_refused_at", models.DateTimeField(null=True)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="tokens", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                ("seq", models.BigIntegerField(primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
                ("actor", models.TextField()),
                ("event", models.TextField()),
                ("summary", models.TextField()),
                ("reason", models.TextField()),
                ("pair_key", models.TextField()),
                ("projects", models.TextField()),
                ("request_id", models.BigIntegerField(null=True)),
                ("action", models.TextField()),
                ("operation", models.TextField()),
                ("details", models.JSONField()),
                ("hash", models.CharField(max_length=64)),
                ("facet", models.BigIntegerField()),
            ],
            options={
                "indexes": [
                    models.Index(fields=["pair_key", "seq"], name="replication_pair_ke_dfb567_idx"),
                    models.Index(fields=["request_id", "seq"], name="replication_request_fd8a92_idx"),
                    models.Index(fields=["facet", "seq"], name="replication_facet_ffd160_idx"),
                    models.Index(fields=["at", "seq"], name="replication_at_2ea2a7_idx"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Channel",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("service", models.TextField()),
                ("secret", models.TextField()),
                ("destination_label", models.TextField()),
                ("mail_settings", models.JSONField(null=True)),
                ("topics", models.JSONField(default=list)),
                ("addresses", models.JSONField(default=list)),
                ("should_email_users", models.BooleanField(default=False)),
                ("origin", models.TextField()),
                ("revision", models.PositiveIntegerField(default=0)),
                ("is_removed", models.BooleanField(default=False)),
                ("last_sent_at", models.DateTimeField(null=True)),
                ("next_send_at", models.DateTimeField(null=True)),
                ("failing_since", models.DateTimeField(null=True)),
                ("last_error", models.TextField(default="")),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        django.db.models.functions.text.Lower("name"),
                        condition=models.Q(("is_removed", False)),
                        name="one_channel_per_name",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("address", models.TextField(default="")),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
                ("failure_count", models.PositiveIntegerField(default=0)),
                ("sent_at", models.DateTimeField(null=True)),
                ("last_error", models.TextField(default="")),
                (
                    "channel",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="deliveries", to="replication.channel"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Draft",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "stage",
                    models.PositiveSmallIntegerField(
                        choices=[(1, "Intent"), (2, "Checks"), (3, "Review"), (4, "Confirm")], default=1
                    ),
                ),
                ("action_name", models.TextField(default="")),
                ("kept_volumes", models.JSONField(default=dict)),
                ("checked_plan_json", models.TextField(default="")),
                ("plan_json", models.TextField(default="")),
                ("read_pair_count", models.PositiveIntegerField(default=0)),
                ("total_pair_count", models.PositiveIntegerField(default=0)),
                ("owner", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL)),
            ],
        ),
        migrations.CreateModel(
            name="Facet",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("actor", models.TextField()),
                ("event", models.TextField()),
                ("action", models.TextField()),
                ("projects", models.TextField()),
                ("entry_count", models.BigIntegerField()),
            ],
            options={
                "indexes": [models.Index(fields=["event"], name="replication_event_269201_idx")],
            },
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "request",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="job",
                        serialize=False,
                        to="replication.failoverrequest",
                    ),
                ),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("running", "Running"),
                            ("stuck", "Needs a person"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        default="running",
                    ),
                ),
                ("approved_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField()),
                ("started_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("stage", models.PositiveSmallIntegerField(default=0)),
                ("accepted_failure_count", models.PositiveIntegerField(default=0)),
                ("attested_at", models.DateTimeField(null=True)),
                ("attested_at_google", models.DateTimeField(null=True)),
                ("is_cancelled", models.BooleanField(default=False)),
                ("notified_prompts", models.JSONField(default=list)),
            ],
        ),
        migrations.AddField(
            model_name="failoverrequest",
            name="draft",
            field=models.OneToOneField(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="request", to="replication.draft"
            ),
        ),
        migrations.AddField(
            model_name="failoverrequest",
            name="requester",
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to=settings.AUTH_USER_MODEL),
        ),
        migrations.CreateModel(
            name="Group",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("notes", models.TextField(default="")),
                ("waves_json", models.JSONField(default=list)),
            ],
            options={
                "ordering": [django.db.models.functions.text.Lower("name")],
                "constraints": [
                    models.UniqueConstraint(django.db.models.functions.text.Lower("name"), name="one_group_per_name")
                ],
            },
        ),
        migrations.AddField(
            model_name="draft",
            name="group",
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, to="replication.group"),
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
                ("label_keys", models.JSONField()),
                ("confirmed_labels", models.JSONField()),
                ("pending_since", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="PairSearchIndex",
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
                ("labels", models.TextField()),
                ("names", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="TerraformResource",
            fields=[
                (
                    "pair",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="terraform_resource",
                        serialize=False,
                        to="replication.pair",
                    ),
                ),
                ("address", models.TextField()),
                ("target_volume", models.TextField()),
                ("volume_addresses", models.JSONField(default=dict)),
                ("description", models.TextField(null=True)),
                ("labels", models.JSONField(null=True)),
                ("provider", models.TextField(default="")),
                ("options", models.JSONField(default=dict)),
                ("remote_module_depths", models.JSONField(default=dict)),
                ("reconciled_source", models.TextField(default="")),
                ("was_stopped_when_reconciled", models.BooleanField(default=False)),
                ("reconciled_generation", models.PositiveIntegerField(default=0)),
                ("reconciled_at", models.DateTimeField(null=True)),
                ("reconciled_by", models.TextField(default="")),
                ("unsafe_plan_kind", models.TextField(default="")),
                ("unsafe_plan_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.AddIndex(
            model_name="pair",
            index=models.Index(
                fields=["next_problem_at", "key", "mirror_state"], name="replication_next_pr_cf2347_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="pair",
            index=models.Index(
                fields=[
                    "source_location",
                    "destination_location",
                    "health",
                    "mirror_state",
                    "fresh_until",
                    "recovery_point",
                    "removed_at",
                ],
                name="replication_source__c37b88_idx",
            ),
        ),
        migrations.AddIndex(
            model_name="pair",
            index=models.Index(condition=models.Q(("removed_at__isnull", False)), fields=["key"], name="gone_pairs"),
        ),
        migrations.AddIndex(
            model_name="pair",
            index=models.Index(
                condition=models.Q(("original_source__isnull", False)), fields=["key"], name="failed_over_pairs"
            ),
        ),
        migrations.AddField(
            model_name="jobpair",
            name="pair",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="job_pairs", to="replication.pair"
            ),
        ),
        migrations.AddField(
            model_name="failoverrequest",
            name="pairs",
            field=models.ManyToManyField(related_name="requests", to="replication.pair"),
        ),
        migrations.AddField(
            model_name="drill",
            name="pair",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="drills", to="replication.pair"
            ),
        ),
        migrations.AddField(
            model_name="draft",
            name="pairs",
            field=models.ManyToManyField(to="replication.pair"),
        ),
        migrations.AddField(
            model_name="lock",
            name="group",
            field=models.OneToOneField(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="replication.group"
            ),
        ),
        migrations.AddField(
            model_name="lock",
            name="pair",
            field=models.OneToOneField(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="replication.pair"
            ),
        ),
        migrations.AddField(
            model_name="delivery",
            name="notification",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="deliveries", to="replication.notification"
            ),
        ),
        migrations.AddField(
            model_name="outofbandoverwrite",
            name="pair",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="overwrites", to="replication.pair"
            ),
        ),
        migrations.AddField(
            model_name="pendingchange",
            name="proposer",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name="policy",
            name="group",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="policies", to="replication.group"
            ),
        ),
        migrations.AddField(
            model_name="readinesssnapshot",
            name="group",
            field=models.OneToOneField(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="replication.group"
            ),
        ),
        migrations.AddField(
            model_name="review",
            name="request",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="reviews", to="replication.failoverrequest"
            ),
        ),
        migrations.AddField(
            model_name="review",
            name="reviewer",
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name="step",
            name="job_pair",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="steps", to="replication.jobpair"
            ),
        ),
        migrations.AddIndex(
            model_name="volume",
            index=models.Index(fields=["location", "has_replication"], name="replication_locatio_d049cf_idx"),
        ),
        migrations.AddIndex(
            model_name="volume",
            index=models.Index(fields=["project", "location"], name="replication_project_b33ddc_idx"),
        ),
        migrations.AddIndex(
            model_name="volume",
            index=models.Index(
                condition=models.Q(("has_replication", False)),
                fields=["project", "name", "has_replication"],
                name="unreplicated_volumes",
            ),
        ),
        migrations.CreateModel(
            name="DrillResumePlan",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="resume_plan",
                        serialize=False,
                        to="replication.job",
                    ),
                ),
                ("plan_text", models.TextField()),
            ],
        ),
        migrations.AddField(
            model_name="step",
            name="job",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="steps", to="replication.job"
            ),
        ),
        migrations.AddField(
            model_name="jobpair",
            name="job",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="job_pairs", to="replication.job"
            ),
        ),
        migrations.AddField(
            model_name="drill",
            name="job",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="drills", to="replication.job"
            ),
        ),
        migrations.AddField(
            model_name="draft",
            name="previous_job",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="replication.job"
            ),
        ),
        migrations.AddIndex(
            model_name="failoverrequest",
            index=models.Index(
                condition=models.Q(("break_glass_reason__gt", ""), ("break_glass_reviewed_at__isnull", True)),
                fields=["id"],
                name="unreviewed_break_glass",
            ),
        ),
        migrations.AddIndex(
            model_name="failoverrequest",
            index=models.Index(fields=["ticket", "id"], name="request_ticket"),
        ),
        migrations.AddConstraint(
            model_name="failoverrequest",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_key", ""), _negated=True),
                fields=("requester", "idempotency_key"),
                name="one_request_per_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="lock",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("group", None), ("is_global", True), ("pair", None)),
                    models.Q(("group", None), ("is_global", False), ("pair__isnull", False)),
                    models.Q(("group__isnull", False), ("is_global", False), ("pair", None)),
                    _connector="OR",
                ),
                name="one_target_per_lock",
            ),
        ),
        migrations.AddConstraint(
            model_name="lock",
            constraint=models.UniqueConstraint(
                condition=models.Q(("is_global", True)), fields=("is_global",), name="one_global_lock"
            ),
        ),
        migrations.AddConstraint(
            model_name="policy",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("label_selector", ""), ("project_id", "")),
                    models.Q(("group", None), ("project_id", "")),
                    models.Q(("group", None), ("label_selector", "")),
                    _connector="OR",
                ),
                name="one_scope_per_policy",
            ),
        ),
        migrations.AddConstraint(
            model_name="policy",
            constraint=models.UniqueConstraint(fields=("action_name", "group"), name="one_policy_per_group"),
        ),
        migrations.AddConstraint(
            model_name="policy",
            constraint=models.UniqueConstraint(
                condition=models.Q(("group", None)),
                fields=("action_name", "project_id", "label_selector"),
                name="one_policy_per_scope",
            ),
        ),
        migrations.AddConstraint(
            model_name="readinesssnapshot",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("group", None), ("location__isnull", False)),
                    models.Q(("group__isnull", False), ("location", None)),
                    _connector="OR",
                ),
                name="one_subject_per_readiness_snapshot",
            ),
        ),
        migrations.AddConstraint(
            model_name="jobpair",
            constraint=models.UniqueConstraint(
                condition=models.Q(("is_active", True)), fields=("pair",), name="one_job_per_pair"
            ),
        ),
        migrations.AddConstraint(
            model_name="drill",
            constraint=models.UniqueConstraint(fields=("job", "pair"), name="one_drill_per_job_and_pair"),
        ),
        migrations.RunPython(create_triggers_and_singleton_rows),
    ]
