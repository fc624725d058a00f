import datetime
import uuid

import django.db.models.deletion
import django.db.models.functions.text
from django.conf import settings
from django.db import migrations, models

import replication.core.notices


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Acknowledgement",
            fields=[
                ("problem", models.TextField(primary_key=True, serialize=False)),
                ("owner", models.TextField()),
                ("note", models.TextField()),
                ("by", models.TextField()),
                ("at", models.DateTimeField()),
                ("until", models.DateTimeField()),
                ("marks", models.JSONField()),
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
            name="Assessment",
            fields=[
                ("scope", models.TextField(primary_key=True, serialize=False)),
                ("readiness", models.JSONField()),
                ("share", models.JSONField(null=True)),
                ("share_at", models.DateTimeField(null=True)),
                ("size", models.PositiveIntegerField(default=0)),
                ("waves_json", models.JSONField(null=True)),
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
                ("stamp", models.TextField(default="")),
                ("latest_at", models.DateTimeField(null=True)),
                ("setback", models.DurationField(default=datetime.timedelta)),
                ("noticed", models.JSONField(default=list)),
                ("restored_at", models.DateTimeField(null=True)),
                ("sent_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Drill",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("stop_sent_at", models.DateTimeField()),
                ("verdict", models.TextField(default="")),
                ("tester", models.TextField(default="")),
                ("notes", models.TextField(default="")),
                ("judged_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(db_index=True, null=True)),
                ("reminded_at", models.DateTimeField(null=True)),
                ("data_age", models.DurationField(null=True)),
                ("writable_after", models.DurationField()),
                ("tested_for", models.DurationField(null=True)),
                ("unprotected_for", models.DurationField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Episode",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("problem", models.TextField()),
                ("title", models.TextField()),
                ("severity", models.TextField()),
                ("sentence", models.TextField()),
                ("pairs", models.PositiveIntegerField()),
                ("began_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(db_index=True, null=True)),
                ("changed_at", models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                ("queue", models.TextField(primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Request",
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
                ("via", models.TextField(default="")),
                ("idempotency_key", models.TextField(default="")),
                ("idempotency_digest", models.TextField(default="")),
                ("hold", models.BooleanField(default=False)),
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
                ("closing_note", models.TextField(default="")),
                ("approved_digest", models.CharField(default="", max_length=64)),
                ("break_glass", models.TextField(default="")),
                ("glass_reviewer", models.TextField(default="")),
                ("glass_reviewed_at", models.DateTimeField(null=True)),
                ("glass_note", models.TextField(default="")),
            ],
            options={
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="JobPair",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("holding", models.BooleanField(default=True)),
            ],
        ),
        migrations.CreateModel(
            name="Lock",
            fields=[
                ("scope", models.TextField(primary_key=True, serialize=False)),
                ("reason", models.TextField()),
                ("by", models.TextField()),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Pair",
            fields=[
                ("key", models.CharField(max_length=20, primary_key=True, serialize=False)),
                ("gone_at", models.DateTimeField(null=True)),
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
                ("asked_at", models.DateTimeField()),
                ("watched_at", models.DateTimeField()),
                ("replications", models.JSONField()),
                ("schedule", models.TextField()),
                ("healthy", models.BooleanField(null=True)),
                ("external", models.BooleanField()),
                ("error", models.TextField()),
                ("labels", models.JSONField()),
                ("problem", models.TextField()),
                ("recovery_point", models.DateTimeField(null=True)),
                ("recovery_fixed", models.BooleanField()),
                ("stopped_at", models.DateTimeField(null=True)),
                ("turned", models.BooleanField()),
                ("declared", models.TextField(null=True)),
                ("promoted", models.TextField(null=True)),
                ("paused", models.TextField(null=True)),
                ("home", models.TextField(null=True)),
                ("tested", models.TextField(null=True)),
                ("unwatched_since", models.DateTimeField(null=True)),
                ("source_written_at", models.DateTimeField(null=True)),
                ("destination_written_at", models.DateTimeField(null=True)),
                ("proven_at", models.DateTimeField(null=True)),
                ("era", models.PositiveIntegerField()),
                ("operations", models.JSONField()),
                ("unfinished", models.JSONField()),
                ("sent", models.JSONField(null=True)),
                ("abandoned", models.JSONField(null=True)),
                ("effect_at", models.DateTimeField(null=True)),
                ("doubt_until", models.DateTimeField(null=True)),
                ("label_text", models.TextField()),
                ("diverging_since", models.DateTimeField(null=True)),
                ("objective_missed_at", models.DateTimeField(null=True)),
                ("drill_due_at", models.DateTimeField(null=True)),
                ("attention_at", models.DateTimeField()),
                ("objective_seconds", models.PositiveIntegerField(null=True)),
                ("drill_days", models.PositiveIntegerField(null=True)),
                ("overwritten_at", models.DateTimeField(null=True)),
                ("troubled_since", models.DateTimeField(null=True)),
                ("run_since", models.BigIntegerField()),
                ("counted_bytes", models.BigIntegerField(null=True)),
                ("turn_seconds", models.PositiveIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="MissingPermissions",
            fields=[
                ("project", models.TextField(primary_key=True, serialize=False)),
                ("names", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                ("at", models.DateTimeField(db_index=True)),
                ("topic", models.TextField()),
                ("tone", models.TextField(default=replication.core.notices.Tone["INFO"])),
                ("title", models.TextField()),
                ("body", models.TextField()),
                ("path", models.TextField()),
                ("closes", models.JSONField(default=list)),
            ],
        ),
        migrations.CreateModel(
            name="Objective",
            fields=[
                ("scope", models.TextField(primary_key=True, serialize=False)),
                ("objective_seconds", models.PositiveIntegerField(null=True)),
                ("drill_days", models.PositiveIntegerField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Policy",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("action_name", models.TextField()),
                ("scope", models.TextField()),
                ("approvers", models.PositiveSmallIntegerField()),
                ("ticket", models.BooleanField()),
            ],
        ),
        migrations.CreateModel(
            name="Poller",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("due_at", models.DateTimeField()),
                ("leased_until", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                ("deferred", models.PositiveIntegerField(default=0)),
                ("rounds", models.PositiveIntegerField(default=1)),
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
                ("has_unread", models.BooleanField(default=False)),
                ("recent_calls", models.JSONField(default=list)),
            ],
        ),
        migrations.CreateModel(
            name="Proposal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.TextField()),
                ("payload", models.JSONField()),
                ("sentence", models.TextField()),
                ("expires_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Review",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("reviewer_name", models.TextField()),
                ("at", models.DateTimeField()),
                ("approved", models.BooleanField()),
                ("digest", models.CharField(max_length=64)),
                ("comment", models.TextField()),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Samples",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "day", "key", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("day", models.DateField()),
                ("key", models.CharField(max_length=20)),
                ("packed", models.BinaryField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Site",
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
            name="Step",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.PositiveSmallIntegerField()),
                ("stage", models.PositiveSmallIntegerField()),
                ("site", models.TextField()),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
                ("lease", models.UUIDField(null=True)),
                ("changed_at", models.DateTimeField()),
                ("call", models.TextField()),
                ("phase", models.TextField()),
                ("note", models.TextField()),
                ("retries", models.PositiveSmallIntegerField()),
                ("bad_reads", models.PositiveSmallIntegerField()),
                ("first_sent_at", models.DateTimeField(null=True)),
                ("target", models.TextField()),
                ("force", models.BooleanField()),
                ("deadline", models.DateTimeField(null=True)),
                ("operation", models.TextField()),
                ("answered_at", models.DateTimeField(null=True)),
                ("error", models.TextField()),
                ("refused", models.BooleanField()),
                ("adopted", models.BooleanField()),
                ("was_stopped", models.BooleanField()),
                ("may_have_worked", models.BooleanField()),
                ("unanswered", models.BooleanField()),
                ("point_before", models.DateTimeField(null=True)),
                ("by_schedule", models.BooleanField()),
                ("question", models.TextField(null=True)),
                ("evidence", models.JSONField()),
                ("confirmed_until", models.DateTimeField(null=True)),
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
            name="Summary",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "day", "key", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("day", models.DateField()),
                ("key", models.CharField(max_length=20)),
                ("within", models.IntegerField()),
                ("beyond", models.IntegerField()),
                ("worst", models.IntegerField()),
                ("transfers", models.IntegerField()),
                ("longest", models.IntegerField()),
                ("kib", models.BigIntegerField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("owner_resets", models.PositiveIntegerField()),
                ("name", models.TextField()),
                ("hash", models.CharField(max_length=64, unique=True)),
                ("ending", models.CharField(max_length=4)),
                ("scopes", models.JSONField()),
                ("created_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField()),
                ("revoked_at", models.DateTimeField(null=True)),
                ("used_at", models.DateTimeField(null=True)),
                ("refused_at", models.DateTimeField(null=True)),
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
                ("shown", models.TextField()),
                ("mail", models.JSONField(null=True)),
                ("topics", models.JSONField(default=list)),
                ("addresses", models.JSONField(default=list)),
                ("people", models.BooleanField(default=False)),
                ("origin", models.TextField()),
                ("revision", models.PositiveIntegerField(default=0)),
                ("removed", models.BooleanField(default=False)),
                ("sent_at", models.DateTimeField(null=True)),
                ("failing_since", models.DateTimeField(null=True)),
                ("error", models.TextField(default="")),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        django.db.models.functions.text.Lower("name"),
                        condition=models.Q(("removed", False)),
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
                ("failures", models.PositiveIntegerField(default=0)),
                ("sent_at", models.DateTimeField(null=True)),
                ("error", models.TextField(default="")),
                (
                    "channel",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="deliveries", to="replication.channel"
                    ),
                ),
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
                ("uses", models.BigIntegerField()),
            ],
            options={
                "indexes": [models.Index(fields=["event"], name="replication_event_269201_idx")],
            },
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
                ("keeps", models.JSONField(default=dict)),
                ("checked_text", models.TextField(default="")),
                ("plan_text", models.TextField(default="")),
                ("read", models.PositiveIntegerField(default=0)),
                ("to_read", models.PositiveIntegerField(default=0)),
                ("owner", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL)),
                (
                    "group",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, to="replication.group"),
                ),
            ],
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
                        to="replication.request",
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
                ("accepted_failures", models.PositiveIntegerField(default=0)),
                ("attested_at", models.DateTimeField(null=True)),
                ("cancelled", models.BooleanField(default=False)),
            ],
        ),
        migrations.AddField(
            model_name="request",
            name="draft",
            field=models.OneToOneField(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="request", to="replication.draft"
            ),
        ),
        migrations.AddField(
            model_name="request",
            name="requester",
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to=settings.AUTH_USER_MODEL),
        ),
        migrations.CreateModel(
            name="Managed",
            fields=[
                (
                    "pair",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="managed",
                        serialize=False,
                        to="replication.pair",
                    ),
                ),
                ("address", models.TextField()),
                ("through", models.TextField()),
                ("volume_addresses", models.JSONField(default=dict)),
                ("description", models.TextField(null=True)),
                ("labels", models.JSONField(null=True)),
                ("provider", models.TextField(default="")),
                ("options", models.JSONField(default=dict)),
                ("settled_source", models.TextField(default="")),
                ("settled_stopped", models.BooleanField(default=False)),
                ("settled_era", models.PositiveIntegerField(default=0)),
                ("settled_at", models.DateTimeField(null=True)),
                ("settled_by", models.TextField(default="")),
            ],
        ),
        migrations.CreateModel(
            name="Searchable",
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
        migrations.AddField(
            model_name="request",
            name="pairs",
            field=models.ManyToManyField(related_name="requests", to="replication.pair"),
        ),
        migrations.AddIndex(
            model_name="pair",
            index=models.Index(fields=["attention_at", "key", "mirror_state"], name="replication_attenti_69cb9a_idx"),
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
                    "gone_at",
                ],
                name="replication_source__757824_idx",
            ),
        ),
        migrations.AddIndex(
            model_name="pair",
            index=models.Index(condition=models.Q(("gone_at__isnull", False)), fields=["key"], name="gone_pairs"),
        ),
        migrations.AddIndex(
            model_name="pair",
            index=models.Index(condition=models.Q(("home__isnull", False)), fields=["key"], name="failed_over_pairs"),
        ),
        migrations.AddField(
            model_name="jobpair",
            name="pair",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="job_pairs", to="replication.pair"
            ),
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
            model_name="delivery",
            name="notice",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="deliveries", to="replication.notice"
            ),
        ),
        migrations.AddConstraint(
            model_name="policy",
            constraint=models.UniqueConstraint(fields=("action_name", "scope"), name="one_policy_per_scope"),
        ),
        migrations.AddField(
            model_name="proposal",
            name="proposer",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name="review",
            name="request",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="reviews", to="replication.request"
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
                on_delete=django.db.models.deletion.PROTECT, related_name="steps", to="replication.jobpair"
            ),
        ),
        migrations.AddField(
            model_name="token",
            name="owner",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="tokens", to=settings.AUTH_USER_MODEL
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
            name="DrillEnding",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="ending",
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
        migrations.AddIndex(
            model_name="request",
            index=models.Index(
                condition=models.Q(("break_glass__gt", ""), ("glass_reviewed_at__isnull", True)),
                fields=["id"],
                name="unreviewed_break_glass",
            ),
        ),
        migrations.AddConstraint(
            model_name="request",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_key", ""), _negated=True),
                fields=("requester", "idempotency_key"),
                name="one_request_per_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="jobpair",
            constraint=models.UniqueConstraint(
                condition=models.Q(("holding", True)), fields=("pair",), name="one_job_per_pair"
            ),
        ),
        migrations.AddConstraint(
            model_name="drill",
            constraint=models.UniqueConstraint(fields=("job", "pair"), name="one_drill_per_job_and_pair"),
        ),
    ]
