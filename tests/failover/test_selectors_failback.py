"""The failback page counts classes of pairs in SQL. The result must equal that of evaluating each pair."""

from datetime import timedelta
from itertools import product

from django.utils import timezone

from replication.failover.selectors.failback import (
    get_failback_progress,
    get_failback_progress_by_origin,
    list_failback_pair_keys,
)
from replication.integrations.netapp.names import VolumeName, compute_pair_key
from replication.inventory.models.pairs import Pair
from replication.inventory.selectors.pairs import get_pair_states
from tests.support.harness import DESTINATION, SOURCE


def create_pairs_in_every_state(now):
    """Create two pairs for each combination of the fields that the recovery stage depends on."""
    yesterday = now - timedelta(days=1)
    values_by_field = {
        "mirror_state": ("STOPPED", "MIRRORED"),
        "original_source": ("source", "destination"),
        "declared_active_volume": ("source", "destination", None),
        "last_observed_at": (now, yesterday),
        "stopped_at": (None, yesterday),
        "recovery_point": (None, yesterday),
        "is_hybrid": (False, True),
    }
    default_columns = Pair.objects.values().get()
    rows = []
    for index, values in enumerate(2 * list(product(*values_by_field.values()))):
        volumes = {"source": VolumeName(f"{SOURCE}-{index}"), "destination": VolumeName(f"{DESTINATION}-{index}")}
        columns = dict(zip(values_by_field, values, strict=True))
        columns["original_source"] = volumes[columns["original_source"]]
        columns["declared_active_volume"] = volumes.get(columns["declared_active_volume"])
        if columns["stopped_at"]:
            columns["stopped_at"] -= timedelta(seconds=index)
        rows.append(Pair(**default_columns | volumes | columns | {"key": compute_pair_key(*volumes.values())}))
    return get_pair_states(row.key for row in Pair.objects.bulk_create(rows)).values()


def test_progress_by_origin_equals_progress_of_individual_pairs(harness):
    now = timezone.now()
    failed_over_pairs = [pair for pair in create_pairs_in_every_state(now) if pair.is_failed_over]

    progress_by_origin = get_failback_progress_by_origin(now)

    assert progress_by_origin == {
        location: get_failback_progress(
            [pair for pair in failed_over_pairs if pair.original_source.location == location], now
        )
        for location in (SOURCE.location, DESTINATION.location)
    }
    for stage in ("reverse_resume", "resume", "undeclared", "switchover", "catching_up"):
        assert any(getattr(progress, f"{stage}_count") for progress in progress_by_origin.values()), stage
    pair_keys = list_failback_pair_keys(SOURCE.location, "reverse-resume", now)
    assert len(pair_keys) == progress_by_origin[SOURCE.location].reverse_resume_count
