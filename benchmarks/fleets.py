"""Fleets with uneven projects, long names and unreplicated volumes, unlike the emulator's generated fleet."""

import random
from collections.abc import Sequence

from replication.emulator.cloud import Cloud
from replication.emulator.fleets import TIERS_BY_SCHEDULE
from replication.emulator.names import ResourcePath

OUTAGE_LOCATION = "northamerica-northeast1"
OTHER_LOCATIONS = ("europe-west9", "us-east5", "us-west4", "asia-northeast1", "southamerica-east1")
APPS = ("billing", "claims", "imaging", "ledger", "media", "orders", "payroll", "search", "telemetry", "warehouse")
_VOLUME_KINDS = ("db", "wal", "exports", "home-directories", "artifacts")


def build_project_ids(count: int, prefix: str = "bench") -> list[str]:
    return [f"{prefix}-{APPS[index % len(APPS)]}-prod-{index:02}" for index in range(count)]


def add_pairs(
    cloud: Cloud,
    projects: Sequence[str],
    *,
    outage_pair_count: int = 0,
    other_pair_count: int = 0,
    has_unhealthy_pairs: bool = False,
    batch: str = "a",
) -> list[str]:
    """Add `outage_pair_count` pairs whose source is in `OUTAGE_LOCATION`, and return their destinations.

    The largest project has twice the pairs of the smallest. With `has_unhealthy_pairs`, a tenth of the other pairs are
    late or stopped.
    """
    rng = random.Random(outage_pair_count + other_pair_count)
    outage_destinations = []
    weights = [1 + index / len(projects) for index in range(len(projects))]
    for index in range(outage_pair_count + other_pair_count):
        project = rng.choices(projects, weights)[0]
        app = rng.choice(APPS)
        schedule = rng.choice(list(TIERS_BY_SCHEDULE))
        locations = (
            (OUTAGE_LOCATION, rng.choice(OTHER_LOCATIONS[:3]))
            if index < outage_pair_count
            else rng.sample(OTHER_LOCATIONS, 2)
        )
        name = f"{app}-{rng.choice(_VOLUME_KINDS)}-{batch}{index:05}"
        source, destination = (ResourcePath(project, location, name).volume_name for location in locations)
        labels = {"app": app, "tier": TIERS_BY_SCHEDULE[schedule], "cost-centre": f"cc-{index % 97}", "batch": batch}
        may_be_unhealthy = has_unhealthy_pairs and index >= outage_pair_count
        cloud.add_pair(
            source,
            destination,
            schedule=schedule,
            labels=labels,
            lag=4 * 86400 if may_be_unhealthy and index % 20 == 0 else None,
            stopped_for=7200 if may_be_unhealthy and index % 20 == 1 else None,
        )
        if index < outage_pair_count:
            outage_destinations.append(destination)
        if index % 10 == 0:
            cloud.add_volume(f"{destination}-scratch", labels=labels)
    return outage_destinations
