"""The emulated cloud of one history: its switches, its clients, its clock offset, and the faults of its calls."""

from contextlib import suppress
from dataclasses import fields
from datetime import timedelta
from typing import get_args

from replication.emulator.behaviour import Behaviour
from replication.emulator.cloud import Cloud
from replication.emulator.errors import ApiError, StatusCode
from replication.integrations.netapp.names import VolumeName, compute_pair_key
from tests.chaos.approval_model import SafeguardModel
from tests.chaos.environment import suspend_crash
from tests.chaos.oracle import CALL_NAMES, Oracle
from tests.support.harness import DESTINATION, REVERSE, SOURCE, mark_running_until_now

PRODUCTION_LABELS = {"env": "prod"}
# A value's weight is the number of times that it is listed. Other booleans and literals are uniform.
_SWITCH_VALUES = {
    "latency": [0],  # in real seconds; the simulation advances the clock between a worker's actions instead
    "quota_per_minute": [None] * 15 + [30],
    "date_header": [True] * 7 + [False],
    "transfer_seconds": [0, 0, 5, 40, 700],
    "stale_seconds": [0, 0, 0, 20, 150, 300],
    "source_stale_seconds": [0, 0, 0, 60, 300],
    "sync_works": [True] * 5 + [False],
    "syncs_per_day": [None] * 6 + [1, 5],
    "operation_seconds": [0, 0, 0, 3, 45, 480],
    "concurrent_operations": [None, None, None, 1],
    "page_size": [100] * 6 + [1, 3],
    "lists_replication_snapshots": [True] * 11 + [False],
    "snapshot_listing_delay": [0, 0, 0, 0, 20, 120],
    "backup_seconds": [0, 0, 30, 4000],
    "concurrent_backups": [10, 10, 1],
    "backup_blocks_reverse": [False] * 3 + [True],
    "backup_block_seconds": [300],
    "monitoring_series": [True] * 7 + [False],
    "monitoring_delay": [0, 240],
    "monitoring_period": [300, 300, 60],
}
_READ_FAULTS = ["reject", "hang"]
_NEVER_FINISH_FAULTS = ["never_finish", "never_finish_after_effect"]
_MUTATION_FAULTS = [
    *["reject", "hang", "lose_reply", "hold_reply", "arrive_late", "fail_before_effect", "fail_after_effect"] * 2,
    *_NEVER_FINISH_FAULTS,
    "corrupt_metadata",
]
# The product takes the first three as proof that a call was not accepted, so only a rejection has them.
_REJECTION_CODES = [
    StatusCode.PERMISSION_DENIED,
    StatusCode.RESOURCE_EXHAUSTED,
    StatusCode.ABORTED,
    StatusCode.INTERNAL,
    StatusCode.UNAVAILABLE,
]
_OPERATION_CODES = [StatusCode.INVALID_ARGUMENT, StatusCode.INTERNAL, StatusCode.INTERNAL]


def choose_behaviour(random):
    """Return random switches. A numeric switch that `_SWITCH_VALUES` lacks raises `IndexError`."""
    switches = {}
    for field in fields(Behaviour):
        default_values = [False, True] if field.type is bool else get_args(field.type)
        switches[field.name] = random.choice(_SWITCH_VALUES.get(field.name, default_values))
    behaviour = Behaviour(**switches)
    behaviour.source_stale_seconds = min(behaviour.source_stale_seconds, 300 - behaviour.stale_seconds)
    return behaviour


class FaultInjector:
    def __init__(self, random, clock, theme):
        self.random = random
        self.clock = clock
        self.cloud = Cloud(choose_behaviour(random))
        self.mutation_fault_rate = 0.6 if theme in ("replies", "timeouts") else 0.25
        self.mutation_faults = _MUTATION_FAULTS + _NEVER_FINISH_FAULTS * 8 * (theme == "timeouts")
        self.methods_to_reject_once = set()
        self.read_fault_rate = random.choice([0, 0, 0.01, 0.05])
        self.stray_write_rate = random.choice([0, 0.03, 0.2])
        skews = [0, -59, 59, random.randint(-59, 59), *[3600, -3600] * (theme == "clocks")]
        self.cloud._clock_offset = timedelta(seconds=random.choice(skews))
        clock.shift(random.uniform(0, 3600))
        pair_count = random.choice([1] * 8 + [2, 3])
        volume_pairs = [
            (VolumeName(f"{SOURCE}{index}"), VolumeName(f"{DESTINATION}{index}")) for index in range(pair_count)
        ]
        options = {
            "schedule": random.choice(["EVERY_10_MINUTES", "HOURLY", "DAILY"]),
            "stopped_for": random.choice([None, None, 1000]),
            "backup_policy": random.random() < 0.1,
        }
        for volumes in volume_pairs:
            self.cloud.add_pair(*volumes, **options)
        if random.random() < 0.3:
            self._add_vaults(volume_pairs)
        self.oracle = Oracle(self.cloud, volume_pairs, self._choose_safeguards(volume_pairs, theme))
        self.oracle.log_event(
            f"{self.cloud.behaviour}, {options}, clock offset {self.cloud._clock_offset.total_seconds()} s"
        )
        self.oracle.log_event(self.oracle.safeguards)
        for state in self.oracle.pairs.values():
            self.oracle.move_clients(state, random.choice(state.volumes))

    def _add_vaults(self, volume_pairs):
        for volumes in zip(*volume_pairs, strict=True):
            vaults = [
                f"{volumes[0].project_location}/backupVaults/{id}"
                for id in self.random.choice([["main"], ["main", "aux"]])
            ]
            for vault in vaults:
                self.cloud.add_vault(vault, retention_days=self.random.choice([0, 0, 30]))
            for volume in volumes:
                if self.random.random() < 0.5:
                    self.cloud.assign_vault(volume, self.random.choice(vaults))

    def _choose_safeguards(self, volume_pairs, theme):
        if theme != "labels":
            approver_count = self.random.choice([0, 1, 1, 2] if theme == "holds" else [0, *[1] * 8, 2])
            return SafeguardModel(approver_count, protected_keys=set(), is_locked=False)
        for volumes in volume_pairs:
            self.cloud.override(self.random.choice(volumes), labels=PRODUCTION_LABELS)
        keys = {compute_pair_key(*volumes) for volumes in volume_pairs}
        return SafeguardModel(self.random.choice([0, 1]), keys, is_locked=self.random.random() < 0.4)

    @property
    def down_locations(self):
        return list(self.oracle.cloud_state.fault_injector.outages)

    def choose_pair(self):
        return self.random.choice(list(self.oracle.pairs.values()))

    def advance_clock(self, seconds, *, is_product_running=True):
        """Advance both clocks by `seconds`, with one write by each pair's clients halfway."""
        self.clock.shift(seconds / 2)
        for state in self.oracle.pairs.values():
            # This applies the operations that are due, which may move the clients.
            self.cloud.mirror(state.active_volume)
            if not state.are_clients_stopped:
                self.try_write(state.active_volume)
            if self.random.random() < self.stray_write_rate:
                self.try_write(self.random.choice(state.volumes))
        self.clock.shift(seconds / 2)
        if is_product_running and seconds > 1:  # a shorter interval precedes an action, which records activity itself
            with suspend_crash():
                mark_running_until_now()

    def try_write(self, volume, data="client data"):
        if volume.location not in self.down_locations:
            with suppress(ApiError):  # a mirrored destination is read-only
                self.cloud.write(volume, data)

    def set_host_clock(self, offset_seconds):
        """Step the host's clock so that the emulator's is `offset_seconds` ahead of it."""
        offset = timedelta(seconds=offset_seconds)
        step = self.cloud._clock_offset - offset
        self.clock.shift(step)
        self.cloud._clock_offset = offset
        self.oracle.record_fault(f"the host's clock steps by {step.total_seconds():+} s, to offset {offset_seconds} s")

    def handle_request(self, request, timeout):
        random = self.random
        is_mutation = request.method in CALL_NAMES
        if request.method in self.methods_to_reject_once:
            self.methods_to_reject_once.remove(request.method)
            self.cloud.inject(request.method, "reject", code=StatusCode.INVALID_ARGUMENT)
            self.oracle.record_fault(f"a rejection of {request.method}")
        elif random.random() < (self.mutation_fault_rate if is_mutation else self.read_fault_rate):
            kinds = self.mutation_faults if is_mutation else _READ_FAULTS
            kind = random.choice(kinds + ["half_reverse"] * 4 * (request.method == REVERSE))
            code = random.choice(_REJECTION_CODES if kind == "reject" else _OPERATION_CODES)
            self.cloud.inject(request.method, kind, code=code, seconds=random.uniform(0, timeout))
            self.oracle.record_fault(f"{kind} ({code.name}) for {request.method}")
        try:
            response = self.cloud.answer(request)
        finally:
            self.oracle.cloud_state.fault_injector.faults.clear()
        if request.method == "ListTimeSeries":
            self.oracle.monitoring.record_response(response)
        return response

    def run_out_of_band_operations(self):
        """Run one or two operations as the console or Terraform would. After a stop, clients may use either volume."""
        random = self.random
        state = self.choose_pair()
        for _ in range(random.choice([1, 2, 2])):
            is_stopped = self.cloud.mirror(state.active_volume).state == "STOPPED"
            verb = random.choice(["resume", "resume", "reverse"] if is_stopped else ["stop"] * 5 + ["sync"])
            with suppress(ApiError):
                self.cloud.outside(verb, volume := random.choice(state.volumes), force=True)
                self.oracle.record_fault(f"an out-of-band {verb} through {volume.short_name}")
                if verb == "stop":
                    self.oracle.move_clients(state, random.choice(state.volumes))
            self.advance_clock(random.choice([0.1, 0.1, 2, 20]))

    def toggle_outage(self):
        if self.down_locations:
            self.end_outages()
        else:
            self.start_outage(self.random.choice([SOURCE, SOURCE, DESTINATION]).location)

    def start_outage(self, location):
        mode = self.random.choice(["fail", "hang"])
        self.cloud.take_down(location, mode)
        self.oracle.record_fault(f"{location} is down ({mode})")

    def end_outages(self):
        for location in self.down_locations:
            self.cloud.bring_back(location)
            self.oracle.log_event(f"{location} is back")

    def toggle_monitoring_series(self):
        behaviour = self.cloud.behaviour
        behaviour.monitoring_series = not behaviour.monitoring_series
        self.oracle.record_fault(f"monitoring_series is {behaviour.monitoring_series}")

    def drop_monitoring_samples(self, seconds=600):
        """Remove the samples of the next `seconds`, as an outage does, while the API and the volumes keep working."""
        now = self.cloud.now()
        for volume in (SOURCE, DESTINATION):
            self.oracle.cloud_state.fault_injector.past_outages.append(
                (volume.location, now, now + timedelta(seconds=seconds))
            )
        self.oracle.record_fault(f"Cloud Monitoring records nothing for {seconds} s")

    def change_labels(self):
        volume = self.random.choice(self.choose_pair().volumes)
        labels = self.random.choice([{}, {}, {"env": "dev"}])
        self.cloud.override(volume, labels=labels)
        self.oracle.record_fault(f"the labels of {volume.short_name} become {labels}")
