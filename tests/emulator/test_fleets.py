"""The predefined fleets, and the command that serves them."""

import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from replication.emulator.cloud import Cloud
from replication.emulator.fleets import DEMO_PROJECTS, build_demo_fleet, build_large_fleet
from replication.emulator.server import Server
from tests.emulator.helpers import send_http_request

COMMAND = [sys.executable, "-m", "replication.emulator"]
PROJECT_ROOT = Path(__file__).parents[2]
SCHEDULE_SECONDS = {"EVERY_10_MINUTES": 600, "HOURLY": 3600, "DAILY": 86400}


def list_volumes_and_pairs(sdk, projects):
    parents = [f"projects/{project}/locations/-" for project in projects]
    volumes = [volume for parent in parents for volume in sdk.client.list_volumes(parent=parent)]
    endpoints = [sdk.get_replication(volume.name) for volume in volumes if volume.has_replication]
    return volumes, [endpoint for endpoint in endpoints if endpoint.role.name == "DESTINATION"]


def get_name_segment(name, index):
    return name.split("/")[index]


@pytest.mark.parametrize("days", [0, 3.3])
def test_demo_fleet_keeps_each_kind_of_pair_over_time(emulator_server, sdk, days):
    emulator_server.cloud = build_demo_fleet()
    emulator_server.cloud.behaviour.latency = 0
    emulator_server.cloud.advance(days * 86400)
    volumes, pairs = list_volumes_and_pairs(sdk, DEMO_PROJECTS)
    native_pairs = [pair for pair in pairs if not pair.hybrid_replication_type]
    route_counts = Counter(
        (get_name_segment(pair.source_volume, 3), get_name_segment(pair.destination_volume, 3)) for pair in native_pairs
    )
    state_counts = Counter(pair.mirror_state.name for pair in native_pairs)
    counts_by_lag_intervals = Counter(
        min(pair.transfer_stats.lag_duration.total_seconds() // SCHEDULE_SECONDS[pair.replication_schedule.name], 3)
        for pair in native_pairs
        if pair.mirror_state.name != "STOPPED"
    )

    assert len(pairs) == 60
    assert len(native_pairs) == 59
    assert len({get_name_segment(volume.name, 3) for volume in volumes}) == 8
    assert route_counts.most_common(1)[0][0] == ("us-east4", "us-central1")
    assert route_counts["us-central1", "us-east4"]
    assert route_counts["us-central1-a", "us-central1-b"] == 1
    assert (
        sum(
            get_name_segment(pair.source_volume, 1) != get_name_segment(pair.destination_volume, 1)
            for pair in native_pairs
        )
        == 1
    )
    assert state_counts["STOPPED"] == 1
    assert state_counts["BASELINE_TRANSFERRING"] == 1
    assert counts_by_lag_intervals[2] == 3
    assert counts_by_lag_intervals[3] == 1
    assert sum(not volume.has_replication for volume in volumes) == 5


def test_large_fleet_spans_its_projects_and_eight_regions(emulator_server, sdk):
    emulator_server.cloud = build_large_fleet(50, 3)
    assert emulator_server.cloud.projects == ["fleet-00", "fleet-01", "fleet-02"]
    volumes, pairs = list_volumes_and_pairs(sdk, emulator_server.cloud.projects)
    assert len(pairs) == 50
    assert len({get_name_segment(volume.name, 3) for volume in volumes}) == 8


@pytest.mark.parametrize("protocol", ["grpc", "rest"])
def test_server_raises_os_error_for_busy_port(emulator_server, protocol):
    port = int(getattr(emulator_server, f"{protocol}_address").rpartition(":")[2])
    with pytest.raises(OSError, match=f"cannot listen on 127.0.0.1:{port}"):
        Server(Cloud(), **{f"{protocol}_port": port}).__enter__()


@pytest.mark.slow
@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT])
def test_command_prints_addresses_and_exits_zero_on_signal(stop_signal):
    arguments = ["--port=0", "--rest-port=0", "--pairs=4", "--projects=2", "--latency=0.01"]
    with subprocess.Popen([*COMMAND, *arguments], cwd=PROJECT_ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            variables = dict(process.stdout.readline().strip().split("=") for _ in range(3))
            assert list(variables) == ["NETAPP_EMULATOR_HOST", "NETAPP_EMULATOR_REST", "MIRRORDECK_PROJECTS"]
            assert variables["MIRRORDECK_PROJECTS"] == "fleet-00,fleet-01"
            _, body = send_http_request(variables["NETAPP_EMULATOR_REST"], "POST", "/emulator/configure")
            assert body["result"]["latency"] == 0.01
            process.send_signal(stop_signal)
            assert process.wait(20) == 0
        finally:
            process.kill()


@pytest.mark.slow
def test_command_reports_busy_port_in_one_line(emulator_server):
    arguments = ["--rest-port=0", "--port", emulator_server.grpc_address.rpartition(":")[2]]
    result = subprocess.run([*COMMAND, *arguments], cwd=PROJECT_ROOT, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    assert emulator_server.grpc_address in line


@pytest.mark.slow
def test_emulator_imports_neither_django_nor_product():
    script = "import sys, replication.emulator.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=PROJECT_ROOT, text=True).split()
    project_modules = [name for name in modules if name.startswith(("django", "dashboard", "replication."))]
    assert [name for name in project_modules if not name.startswith("replication.emulator")] == []
