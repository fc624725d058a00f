from datetime import UTC, datetime, timedelta

from django.apps.registry import Apps
from django.db import migrations
from django.db.models import F, Max
from django.utils import timezone

DAY = 86400


def initialize_new_columns(apps: Apps, schema_editor: object) -> None:
    apps.get_model("replication", "Continuity").objects.create()
    # Release 0.1.0 took the local time of an attestation for Google's.
    apps.get_model("replication", "Job").objects.update(attested_at_google=F("attested_at"))
    apps.get_model("replication", "Pair").objects.update(mirror_health=F("health"))


def backfill_overwrites(apps: Apps, schema_editor: object) -> None:
    """Release 0.1.0 stored only the time of a pair's latest overwrite, and listed it for seven days."""
    pairs, entries = (apps.get_model("replication", name).objects for name in ("Pair", "AuditEntry"))
    acknowledgements = apps.get_model("replication", "Acknowledgement").objects.filter(problem="overwritten_outside")
    acknowledgement = acknowledgements.first()
    pairs.filter(overwritten_at__lte=timezone.now() - timedelta(days=7)).update(overwritten_at=None)
    for pair in pairs.exclude(overwritten_at=None):
        entry = entries.filter(pair_key=pair.key, at=pair.overwritten_at, event__startswith="outside.").last()
        after = entry.details.get("after", {}) if entry else {}
        is_acknowledged = acknowledgement and f"{pair.key} {pair.overwritten_at}" in acknowledgement.marks
        apps.get_model("replication", "Overwrite").objects.create(
            pair=pair,
            volume=after.get("destination") or pair.destination,
            detected_at=pair.overwritten_at,
            acknowledged_at=acknowledgement.at if acknowledgement and is_acknowledged else None,
            acknowledged_by=acknowledgement.by if acknowledgement and is_acknowledged else "",
        )
        if is_acknowledged:
            pairs.filter(key=pair.key).update(overwritten_at=None)
    acknowledgements.delete()


def backfill_target_changes(apps: Apps, schema_editor: object) -> None:
    """A group's entry has no pair key and may have changed any pair. The rest of the day of a change is not split."""
    pairs, entries, summaries = (
        apps.get_model("replication", name).objects for name in ("Pair", "AuditEntry", "Summary")
    )
    set_at = dict(entries.filter(event="objective.set").values_list("pair_key").annotate(Max("at")).order_by())
    for key, run_since in pairs.values_list("key", "run_since"):
        if changed_at := max(filter(None, [set_at.get(key), set_at.get("")]), default=None):
            next_midnight = (int(changed_at.timestamp()) // DAY + 1) * DAY
            prior = None
            if run_since < next_midnight:
                prior = summaries.filter(key=key, day=datetime.fromtimestamp(run_since, UTC).date()).first()
            pairs.filter(key=key).update(
                target_changed_at=min(run_since, next_midnight),
                prior_within=prior.within if prior else 0,
                prior_beyond=prior.beyond if prior else 0,
            )
    apps.get_model("replication", "Assessment").objects.update(share_at=None)


class Migration(migrations.Migration):
    dependencies = [("replication", "0003_safety_and_status")]

    operations = [
        migrations.RunPython(initialize_new_columns, migrations.RunPython.noop),
        migrations.RunPython(backfill_overwrites, migrations.RunPython.noop),
        migrations.RunPython(backfill_target_changes, migrations.RunPython.noop),
    ]
