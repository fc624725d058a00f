"""Predefined fleets: a realistic one for the demo, and one of any size for benchmarks."""

import zlib
from typing import Literal, TypedDict

from replication.emulator.behaviour import Behaviour
from replication.emulator.cloud import Cloud
from replication.emulator.names import ResourcePath, get_region
from replication.emulator.pair import SCHEDULE_TIMINGS, Schedule, get_last_run_time
from replication.emulator.volume import VolumeOptions

COMMERCE_PROJECT = "acme-commerce-prod"
ANALYTICS_PROJECT = "acme-analytics-prod"
CORPORATE_PROJECT = "acme-corp-it"
DEMO_PROJECTS = (COMMERCE_PROJECT, ANALYTICS_PROJECT, CORPORATE_PROJECT)
TEAMS_BY_PROJECT = {COMMERCE_PROJECT: "commerce", ANALYTICS_PROJECT: "data", CORPORATE_PROJECT: "it"}
TIERS_BY_SCHEDULE: dict[Schedule, str] = {"EVERY_10_MINUTES": "1", "HOURLY": "2", "DAILY": "3"}
SECONDS_PER_MINUTE = 60
SECONDS_PER_HOUR = 3600

# (project, source location, destination location, schedule, space-separated volume ids).
DEMO_PAIRS: tuple[tuple[str, str, str, Schedule, str], ...] = (
    (
        COMMERCE_PROJECT,
        "us-east4",
        "us-central1",
        "EVERY_10_MINUTES",
        "orders-db orders-wal payments-db payments-wal",
    ),
    (COMMERCE_PROJECT, "us-east4", "us-central1", "EVERY_10_MINUTES", "inventory-db checkout-sessions customers-db"),
    (COMMERCE_PROJECT, "us-east4", "us-central1", "HOURLY", "catalog-images catalog-search shipping-labels"),
    (COMMERCE_PROJECT, "us-east4", "us-central1", "HOURLY", "invoices-pdf pricing-rules storefront-assets"),
    (COMMERCE_PROJECT, "us-east4", "us-central1", "DAILY", "orders-archive returns-photos"),
    (ANALYTICS_PROJECT, "us-east4", "us-central1", "HOURLY", "clickstream-raw warehouse-staging airflow-dags"),
    (CORPORATE_PROJECT, "us-east4", "us-central1", "EVERY_10_MINUTES", "sap-hana-data sap-hana-log sap-transport"),
    (CORPORATE_PROJECT, "us-east4", "us-central1", "HOURLY", "finance-share legal-share"),
    (ANALYTICS_PROJECT, "us-central1", "us-east4", "HOURLY", "features-store models-registry notebooks-home"),
    (ANALYTICS_PROJECT, "us-central1", "us-east4", "DAILY", "reports-archive training-data"),
    (ANALYTICS_PROJECT, "us-central1", "us-west2", "HOURLY", "forecast-inputs forecast-runs bi-extracts"),
    (CORPORATE_PROJECT, "us-central1", "us-west2", "DAILY", "build-artifacts gitlab-repos wiki-attachments"),
    (COMMERCE_PROJECT, "us-west2", "us-east4", "HOURLY", "media-masters media-renders campaign-assets reviews-db"),
    (
        COMMERCE_PROJECT,
        "europe-west3",
        "europe-west4",
        "EVERY_10_MINUTES",
        "orders-eu-db orders-eu-wal payments-eu-db",
    ),
    (COMMERCE_PROJECT, "europe-west3", "europe-west4", "HOURLY", "catalog-eu-images invoices-eu-pdf"),
    (ANALYTICS_PROJECT, "europe-west3", "europe-west4", "HOURLY", "clickstream-eu consent-ledger"),
    (CORPORATE_PROJECT, "europe-west2", "europe-west3", "HOURLY", "hr-share design-share vdi-profiles"),
    (CORPORATE_PROJECT, "europe-west2", "europe-west3", "DAILY", "mail-archive contracts-share"),
    (CORPORATE_PROJECT, "europe-west4", "europe-west3", "HOURLY", "erp-eu-data payroll-share"),
    (ANALYTICS_PROJECT, "us-east4", "us-west2", "DAILY", "events-archive audit-exports"),
    (COMMERCE_PROJECT, "us-east4", "us-central1", "HOURLY", "giftcards-db tax-tables supplier-feeds"),
    (COMMERCE_PROJECT, "us-central1-a", "us-central1-b", "EVERY_10_MINUTES", "fraud-scores"),
)


class DemoFault(TypedDict, total=False):
    """Options of `Cloud.add_pair`."""

    lag: float
    healthy: bool
    baseline: Literal[True]
    stopped_for: float


DEMO_FAULTS: dict[str, DemoFault] = {
    "inventory-db": {"lag": 24 * SECONDS_PER_MINUTE},
    "clickstream-raw": {"lag": 2.4 * SECONDS_PER_HOUR},
    "catalog-eu-images": {"lag": 2.2 * SECONDS_PER_HOUR},
    "media-renders": {"lag": 7.5 * SECONDS_PER_HOUR, "healthy": False},
    "training-data": {"baseline": True},
    "vdi-profiles": {"stopped_for": 5.3 * SECONDS_PER_HOUR},
}
DEMO_UNPROTECTED_VOLUMES = (
    ResourcePath(COMMERCE_PROJECT, "us-east4", "loyalty-db"),
    ResourcePath(COMMERCE_PROJECT, "us-east4", "loadtest-scratch"),
    ResourcePath(ANALYTICS_PROJECT, "us-central1", "spark-scratch"),
    ResourcePath(ANALYTICS_PROJECT, "europe-west4", "sandbox-exports"),
    ResourcePath(CORPORATE_PROJECT, "europe-west2", "scans-share"),
)
DEMO_VAULT_REGIONS = ("us-east4", "us-central1", "europe-west3")  # Every project has volumes in each.
DEMO_RETENTION_DAYS = {ResourcePath(CORPORATE_PROJECT, "us-east4", "main"): 30}
DEMO_VOLUMES_WITHOUT_VAULT = ("checkout-sessions", "notebooks-home", "sap-transport", "storefront-assets")
LARGE_FLEET_ROUTES = (
    ("us-east4", "us-central1"),
    ("europe-west3", "europe-west4"),
    ("us-central1", "us-west2"),
    ("asia-southeast1", "australia-southeast1"),
    ("europe-west2", "europe-west3"),
    ("us-west2", "us-east4"),
    ("us-central1", "us-east4"),
)


def build_demo_fleet() -> Cloud:
    cloud = Cloud(
        Behaviour(
            latency=0.05,
            operation_seconds=3,
            transfer_seconds=2,
            stale_seconds=2,
            backup_seconds=4,
            monitoring_period=10,
        )
    )
    for project in DEMO_PROJECTS:
        for region in DEMO_VAULT_REGIONS:
            vault = ResourcePath(project, region, "main")
            cloud.add_vault(vault.vault_name, DEMO_RETENTION_DAYS.get(vault, 0))
    for project, source, destination, schedule, volume_ids in DEMO_PAIRS:
        for volume_id in volume_ids.split():
            _add_demo_pair(
                cloud, ResourcePath(project, source, volume_id), ResourcePath(project, destination, volume_id), schedule
            )
    cross_project_source = ResourcePath(COMMERCE_PROJECT, "us-east4", "ledger-exports")
    _add_demo_pair(
        cloud,
        cross_project_source,
        ResourcePath(ANALYTICS_PROJECT, "us-central1", cross_project_source.resource_id),
        "HOURLY",
    )
    hybrid_volume = ResourcePath(CORPORATE_PROJECT, "us-east4", "factory-cad")
    cloud.add_hybrid_replication(
        hybrid_volume.volume_name, labels=_build_demo_labels(hybrid_volume), **_build_demo_volume_options(hybrid_volume)
    )
    for path in DEMO_UNPROTECTED_VOLUMES:
        cloud.add_volume(path.volume_name, labels=_build_demo_labels(path), **_build_demo_volume_options(path))
    return cloud


def build_large_fleet(pair_count: int, project_count: int) -> Cloud:
    cloud = Cloud()
    project_ids = [f"fleet-{index:02}" for index in range(project_count)]
    for project in project_ids:
        cloud.allow(project)
    for index in range(pair_count):
        index_in_project, project_index = divmod(index, project_count)
        route = LARGE_FLEET_ROUTES[(index_in_project + project_index) % len(LARGE_FLEET_ROUTES)]
        source, destination = (
            ResourcePath(project_ids[project_index], location, f"vol-{index:05}").volume_name for location in route
        )
        schedule = list(SCHEDULE_TIMINGS)[index_in_project % len(SCHEDULE_TIMINGS)]
        labels = {"app": f"app-{index % 50:02}", "tier": TIERS_BY_SCHEDULE[schedule]}
        cloud.add_pair(source, destination, schedule=schedule, labels=labels)
    return cloud


def _add_demo_pair(cloud: Cloud, source: ResourcePath, destination: ResourcePath, schedule: Schedule) -> None:
    fault_options = DEMO_FAULTS.get(source.resource_id, {})
    now = cloud.now()
    cloud.add_pair(
        source.volume_name,
        destination.volume_name,
        schedule=schedule,
        labels=_build_demo_labels(source) | {"tier": TIERS_BY_SCHEDULE[schedule]},
        destination_labels={"env": "dr", "team": TEAMS_BY_PROJECT[destination.project]},
        age=(now - get_last_run_time(SCHEDULE_TIMINGS[schedule], now)).total_seconds(),
        **fault_options,
        **_build_demo_volume_options(source),
    )
    for path in (source, destination):
        region = get_region(path.location)
        if region in DEMO_VAULT_REGIONS and path.resource_id not in DEMO_VOLUMES_WITHOUT_VAULT:
            cloud.assign_vault(path.volume_name, ResourcePath(path.project, region, "main").vault_name)


def _build_demo_labels(path: ResourcePath) -> dict[str, str]:
    return {"env": "prod", "team": TEAMS_BY_PROJECT[path.project], "app": path.resource_id.partition("-")[0]}


def _build_demo_volume_options(path: ResourcePath) -> VolumeOptions:
    """Derive a stable size from the volume id, and a service level and protocol from its suffix."""
    seed = zlib.crc32(path.resource_id.encode())
    suffix = path.resource_id.rpartition("-")[2]
    capacity_gib = (256, 500, 1024, 2048, 4096, 6144, 10240)[seed % 7]
    options: VolumeOptions = {"capacity_gib": capacity_gib, "used_gib": capacity_gib * (35 + seed % 50) // 100}
    if suffix in ("db", "wal", "data", "log"):
        options |= {"service_level": "EXTREME", "protocols": ["NFSV4"]}
    elif suffix in ("share", "profiles", "cad"):
        options |= {"service_level": "STANDARD", "protocols": ["SMB"]}
    elif suffix == "archive":
        options |= {"service_level": "STANDARD", "backup_policy": True}
    return options
