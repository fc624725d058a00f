"""Random fleets with faults, and the state of each pair according to the emulator."""

from dataclasses import dataclass

from django.utils import timezone
from hypothesis import strategies as st

from replication.groups.domain.waves import WaveRule
from replication.integrations.netapp.names import VolumeName, compute_pair_key
from replication.inventory.domain.objectives import ObjectiveSettings
from replication.monitoring.services.objectives import set_objectives

# The oracle's own copies, worst first, so that a change to the product cannot change what is expected.
HEALTH_ORDER = ["critical", "unknown", "stopped", "late", "preparing", "ok"]
INTERVAL_SECONDS = {"EVERY_10_MINUTES": 600, "HOURLY": 3600, "DAILY": 86400}
PROJECTS = ["shop", "bank"]
LOCATIONS = ["us-east4", "us-central1", "us-west2"]
STOPPING_FAULTS = ["stop", "reverse", "resume"]
PAIR_FAULTS = [*STOPPING_FAULTS, "delete", "replication_error", "source_disabled", "destination_disabled"]


@dataclass(frozen=True)
class PairSpec:
    locations: tuple[str, str] = ("us-east4", "us-central1")
    projects: tuple[str, str] = ("shop", "shop")
    schedule: str = "HOURLY"
    # The fixed lag, in schedule intervals. None follows the schedule, and 0 is a baseline transfer.
    lag_intervals: float | None = None
    target_seconds: int | None = None
    is_in_group: bool = True
    fault: str | None = None


@dataclass(frozen=True)
class Scenario:
    pairs: list[PairSpec]
    outage: tuple[str, str] | None = None
    denial: tuple[str, str] | None = None
    group_target_seconds: int | None = None
    api_stale_seconds: int = 0
    # The time from the faults to the poll, and from the poll to the requests.
    fault_age_seconds: int = 150
    poll_age_seconds: int = 0

    @property
    def is_hanging(self):
        """A hanging outage uses a short timeout, so on a busy machine any read can fail."""
        return self.outage is not None and self.outage[1] == "hang"


rpo_targets = st.sampled_from([None, None, 900, 4 * 3600])
pair_specs = st.builds(
    PairSpec,
    locations=st.permutations(LOCATIONS).map(lambda locations: tuple(locations[:2])),
    projects=st.sampled_from([("shop", "shop"), ("bank", "bank"), ("shop", "bank")]),
    schedule=st.sampled_from(list(INTERVAL_SECONDS)),
    lag_intervals=st.sampled_from([None, None, None, 0, 1.5, 2.5, 4]),
    target_seconds=rpo_targets,
    is_in_group=st.booleans(),
    fault=st.none() | st.sampled_from(PAIR_FAULTS),
).filter(lambda spec: spec.lag_intervals != 0 or spec.fault not in STOPPING_FAULTS)  # a baseline cannot be stopped
scenarios = st.builds(
    Scenario,
    pairs=st.lists(pair_specs, min_size=2, max_size=6),
    outage=st.none() | st.tuples(st.sampled_from(LOCATIONS), st.sampled_from(["fail", "fail", "hang"])),
    denial=st.sampled_from([None, None, None, ("deny", "bank"), ("disable_api", "shop")]),
    group_target_seconds=rpo_targets,
    api_stale_seconds=st.sampled_from([0, 120]),
    fault_age_seconds=st.sampled_from([150, 2400]),
    poll_age_seconds=st.sampled_from([0, 0, 0, 240]),
)


@dataclass(frozen=True)
class ExpectedPairState:
    """One pair, according to the emulator and the injected faults."""

    spec: PairSpec
    source: VolumeName
    destination: VolumeName
    # Each is the best health that one fact about the pair allows.
    facts: frozenset[str]
    unreadable_volumes: frozenset[VolumeName]
    lag_seconds: float | None

    @property
    def is_promotable(self):
        is_broken = self.spec.fault in ("delete", "replication_error", "destination_disabled")
        return self.lag_seconds is not None and not is_broken and self.destination not in self.unreadable_volumes


def get_worst_health(healths):
    return min(healths, key=HEALTH_ORDER.index, default="ok")


def get_volumes(index, spec):
    project_locations = zip(spec.projects, spec.locations, strict=True)
    return [
        VolumeName(f"projects/{project}/locations/{location}/volumes/v{index}")
        for project, location in project_locations
    ]


def get_target_seconds(scenario, spec):
    return spec.target_seconds or (scenario.group_target_seconds if spec.is_in_group else None)


def build_fleet(harness, scenario):
    for project in PROJECTS:
        harness.cloud.allow(project)
    for index, spec in enumerate(scenario.pairs):
        lag = spec.lag_intervals * INTERVAL_SECONDS[spec.schedule] if spec.lag_intervals else None
        labels = {"app": "orders"} if spec.is_in_group else {}
        options = {"schedule": spec.schedule, "lag": lag, "baseline": spec.lag_intervals == 0, "labels": labels}
        harness.cloud.add_pair(*get_volumes(index, spec), **options)
    harness.poll()
    group = harness.create_group(WaveRule("All", ("app=orders",)))
    set_objectives(group, ObjectiveSettings(scenario.group_target_seconds), user=harness.admin)
    for index, spec in enumerate(scenario.pairs):
        if spec.target_seconds:
            row = harness.get_pair_row(compute_pair_key(*get_volumes(index, spec)))
            set_objectives(row, ObjectiveSettings(spec.target_seconds), user=harness.admin)
    harness.poll()
    harness.advance_clock(seconds=5)


def inject_faults(cloud, scenario):
    for index, spec in enumerate(scenario.pairs):
        source, destination = get_volumes(index, spec)
        if spec.fault in STOPPING_FAULTS:
            cloud.outside("stop", destination, force=True)
        match spec.fault:
            case "reverse" | "resume":
                cloud.outside(spec.fault, destination)
            case "delete":
                cloud.delete_pair(source)
            case "replication_error":
                cloud.override(cloud.get_replication_name(source), state="ERROR")
            case "source_disabled" | "destination_disabled":
                cloud.disable_key(source if spec.fault == "source_disabled" else destination)
    if scenario.outage:
        cloud.take_down(*scenario.outage)
    if scenario.denial:
        method, project = scenario.denial
        getattr(cloud, method)(project)


def get_expected_state(cloud, scenario, index):
    spec = scenario.pairs[index]
    volumes = get_volumes(index, spec)
    unavailable_names = {*(scenario.outage or ()), *(scenario.denial or ())}
    unreadable = frozenset(volume for volume in volumes if unavailable_names & {volume.location, volume.project})
    if spec.fault == "delete":
        return ExpectedPairState(spec, *volumes, frozenset({"unknown"}), unreadable, None)
    mirror = cloud.mirror(volumes[0])
    lag = (timezone.now() - mirror.recovery_point).total_seconds() if mirror.recovery_point else None
    intervals = lag / INTERVAL_SECONDS[spec.schedule] if lag and mirror.state != "STOPPED" else 0
    target = get_target_seconds(scenario, spec)
    conditions = {
        "critical": spec.fault not in (None, "stop") or intervals > 3,
        "stopped": mirror.state == "STOPPED",
        "late": intervals > 2 or (lag and target and lag > target),
        "preparing": lag is None,
    }
    facts = frozenset(health for health, is_true in conditions.items() if is_true)
    return ExpectedPairState(spec, VolumeName(mirror.source), VolumeName(mirror.destination), facts, unreadable, lag)
