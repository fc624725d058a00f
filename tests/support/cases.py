"""Builds an emulated cloud from a `case.json`: volumes and replications, with fields in the API's JSON."""

from pathlib import Path

import msgspec

from replication.emulator.cloud import Cloud
from replication.emulator.pair import Schedule


class PairOptions(msgspec.Struct, forbid_unknown_fields=True):
    schedule: Schedule = "EVERY_10_MINUTES"
    lag: float | None = None
    hybrid_replication_type: str | None = None


class CasePair(msgspec.Struct, forbid_unknown_fields=True):
    source: str
    destination: str
    source_is_ontap: bool = False
    healthy: bool = True
    options: PairOptions = msgspec.field(default_factory=PairOptions)
    source_volume: dict[str, object] = {}
    destination_volume: dict[str, object] = {}
    replication: dict[str, object] = {}


class Case(msgspec.Struct):
    """The fleet in a `case.json`. Other keys, such as `expected`, are for the test to read."""

    projects: list[str] = []
    pairs: list[CasePair] = []
    lone_volumes: list[str] = []
    # The short form for a single pair.
    source: str = ""
    destination: str = ""


def load_case(path: Path, cloud: Cloud | None = None) -> Cloud:
    """Add the fleet of the `case.json` at `path` to `cloud`, or to a new `Cloud`, and return it."""
    case = msgspec.json.decode(path.read_bytes(), type=Case)
    cloud = cloud or Cloud()
    for project in case.projects:
        cloud.allow(project)
    if case.source:
        cloud.add_pair(case.source, case.destination)
    for pair in case.pairs:
        _add_pair(cloud, pair)
    for volume in case.lone_volumes:
        cloud.add_volume(volume)
    return cloud


def _add_pair(cloud: Cloud, pair: CasePair) -> None:
    options = pair.options
    if pair.source_is_ontap:
        cloud.add_hybrid_replication(pair.destination, schedule=options.schedule, lag=options.lag, healthy=pair.healthy)
    else:
        cloud.add_pair(pair.source, pair.destination, schedule=options.schedule, lag=options.lag, healthy=pair.healthy)
        cloud.override(pair.source, **pair.source_volume)
    cloud.override(pair.destination, **pair.destination_volume)
    replication_name = cloud.get_replication_name(pair.destination)
    if options.hybrid_replication_type:
        cloud.override(replication_name, hybridReplicationType=options.hybrid_replication_type)
    if not pair.healthy:
        # Without a held lag, the next scheduled transfer would make the replication healthy.
        cloud.override(replication_name, healthy=False)
    cloud.override(replication_name, **pair.replication)
