"""Seeding the demo, and controlling its emulator."""

import time
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings

from replication.accounts.domain.roles import Role
from replication.audit.transaction import audited_transaction
from replication.authentication.users.services import add_demo_users
from replication.common.serialization import decode_value
from replication.demo.domain import generate_lag_history
from replication.groups.domain.waves import WaveRule
from replication.groups.models import Group, ReadinessSnapshot
from replication.groups.services.groups import save_group
from replication.integrations.emulator_control import call_control_api
from replication.integrations.netapp.names import VolumeName
from replication.inventory.models.pairs import Pair
from replication.inventory.models.poller import Poller
from replication.inventory.selectors.resources import get_project_locations
from replication.inventory.services.lag_history import store_lag_intervals
from replication.inventory.services.pairs import save_pairs
from replication.monitoring.services.assessments import run_assessment
from replication.polling.services.scheduler import request_poll

DEMO_PASSWORD = "demo"
# The demo's emulator shows a change this long after it happens.
_STATE_REFRESH_DELAY = timedelta(seconds=3)
_METRIC_SAMPLE_DELAY = timedelta(seconds=11)


@dataclass(frozen=True)
class _MirrorVolumes:
    source: str
    destination: str


def create_demo_users_and_group() -> None:
    users = add_demo_users(DEMO_PASSWORD)
    waves = [
        WaveRule("Databases", ("app=payments",)),
        WaveRule("Storefront", ("app=storefront",), requires_manual_start=True),
    ]
    notes = "Start the databases, and check that they have recovered, before the storefront moves."
    save_group(Group(), user=users[Role.OPERATOR], name="Shop", notes=notes, waves=waves)


def create_demo_history() -> None:
    """Wait for the first poll, then store a generated month of lag history before it."""
    while not Poller.objects.get().finished_at:
        time.sleep(0.2)
    for key in Pair.objects.filter(is_hybrid=False).values_list("key", flat=True):
        with audited_transaction() as transaction:
            row = Pair.objects.get(key=key)
            if row.rpo_target and row.recovery_point:
                pair, intervals = generate_lag_history(row.state)
                store_lag_intervals({key: (intervals, int(row.rpo_target.total_seconds()))})
                save_pairs([pair], get_project_locations(), transaction.now)
    with audited_transaction():
        ReadinessSnapshot.objects.update(compliance_computed_at=None)
    run_assessment()


def fetch_outage_modes() -> dict[str, str | None]:
    """Return each location's outage mode, which is None if the location is available."""
    status = decode_value(dict[str, list[str] | dict[str, str]], call_control_api(settings.DEMO, "status"))
    outage_modes = decode_value(dict[str, str], status["down"])
    return {location: outage_modes.get(location) for location in sorted(status["locations"])}


def start_outage(location: str, mode: str) -> None:
    call_control_api(settings.DEMO, "take_down", location=location, mode=mode)
    request_poll()


def end_outage(location: str) -> None:
    call_control_api(settings.DEMO, "bring_back", location=location)
    request_poll()


def simulate_client_write(volume: str, side: str) -> VolumeName:
    """Write to the "source" or "destination" (`side`) of the pair of `volume`, and return the written volume."""
    mirror = decode_value(_MirrorVolumes, call_control_api(settings.DEMO, "mirror", volume=volume))
    written_volume = mirror.source if side == "source" else mirror.destination
    call_control_api(settings.DEMO, "write", volume=written_volume, data="from the demo panel")
    request_poll(delay=_METRIC_SAMPLE_DELAY)
    return VolumeName(written_volume)


def simulate_out_of_band_operation(verb: str, volume: str) -> None:
    call_control_api(settings.DEMO, "outside", verb=verb, volume=volume)
    request_poll(delay=_STATE_REFRESH_DELAY)
