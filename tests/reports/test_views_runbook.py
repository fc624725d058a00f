"""The runbook's content, and its commands run with the real gcloud against the emulator."""

import html
import re
import shlex
import shutil
import subprocess
from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from replication.groups.domain.waves import WaveRule
from replication.groups.models import Group
from replication.groups.services.groups import save_group
from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.permissions import OPERATOR_ROLE
from replication.inventory.models.pairs import Pair
from replication.inventory.models.resources import Volume
from tests.support.gcloud import build_gcloud_environment
from tests.support.harness import DECLARE_ACTIVE_VOLUME, DESTINATION, PAIR_KEY, SOURCE


def render_runbook(*arguments):
    output = StringIO()
    call_command("runbook", *arguments, stdout=output)
    return output.getvalue()


def get_command_blocks(page, kind):
    matches = re.findall(rf'<pre class="{kind}">(.*?)</pre>', page, re.DOTALL)
    return [html.unescape(re.sub(r"</?span>", "", block)) for block in matches]


def list_promoted_volumes(page):
    return [
        [VolumeName.from_resource_name(word) for word in shlex.split(block) if "/" in word]
        for block in get_command_blocks(page, "promote")
    ]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("gcloud"), reason="gcloud is not installed")
def test_commands_promote_exactly_listed_pairs_during_source_outage(harness, emulator_server, tmp_path):
    ((busy_key, busy_source, busy_destination),) = harness.add_pairs("busy")
    ((_, _, unfinished),) = harness.add_pairs("new", baseline=True)
    inbound = VolumeName(f"{SOURCE}-inbound")
    harness.cloud.add_pair(f"{DESTINATION}-inbound", inbound)
    harness.poll()
    harness.cloud.behaviour.distinct_replication_ids = True
    harness.run_for_duration(minutes=1)
    harness.cloud.begin_transfer(busy_source, 3000)
    harness.cloud.take_down(SOURCE.location)
    harness.cloud.grant("shop", list(OPERATOR_ROLE.permissions))
    initial_call_count = len(harness.cloud.calls)
    page = render_runbook("--source", SOURCE.location)
    assert len(harness.cloud.calls) == initial_call_count

    def run_shell(commands):
        environment = build_gcloud_environment(emulator_server.rest_address, tmp_path)
        result = subprocess.run(
            ["sh", "-ec", commands], env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=200
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    status_rows = [line.split("\t") for line in run_shell(get_command_blocks(page, "check")[0]).splitlines()]
    assert [row[:2] for row in status_rows] == [["DESTINATION", "MIRRORED"], ["DESTINATION", "TRANSFERRING"]]
    assert all(re.fullmatch(r"[\d.]+s", lag) for _, _, lag, _ in status_rows)
    harness.cloud.behaviour.operation_seconds = 30
    run_shell("".join(get_command_blocks(page, "promote")))
    assert harness.cloud.mirror(DESTINATION).state == "MIRRORED"
    # The emulator's clock is frozen, so the wait loop's first `sleep` ends the shell.
    assert run_shell("sleep() { echo waiting; exit; }\n" + get_command_blocks(page, "wait")[0]) == "waiting\n"
    harness.simulate_downtime(seconds=31)
    results = [line.split() for line in run_shell(get_command_blocks(page, "wait")[0]).splitlines()]
    assert [(is_done, VolumeName.from_resource_name(target)) for is_done, target in results] == [
        ("True", DESTINATION),
        ("True", busy_destination),
    ]
    assert [line.split("\t")[1] for line in run_shell(get_command_blocks(page, "check")[0]).splitlines()] == [
        "STOPPED"
    ] * 2

    assert list_promoted_volumes(page) == [[DESTINATION, busy_destination]]
    stopped = [
        volume
        for volume in (DESTINATION, busy_destination, unfinished, inbound)
        if harness.cloud.mirror(volume).state == "STOPPED"
    ]
    assert stopped == [DESTINATION, busy_destination]
    assert {call.name.split("/")[3] for call in harness.cloud.calls[initial_call_count:]} == {DESTINATION.location}
    harness.cloud.write(DESTINATION, "writable")
    harness.run_for_duration(minutes=1)
    assert [
        (harness.get_pair_row(key).state.is_stopped, harness.get_pair_row(key).state.active_volume)
        for key in (PAIR_KEY, busy_key)
    ] == [(True, None)] * 2
    assert sorted(harness.get_audit_events("outside.")) == ["outside.operation"] * 2 + ["outside.state"] * 2
    assert not harness.get_blocking_check_ids("promote", DESTINATION)
    harness.cloud.bring_back(SOURCE.location)
    assert DECLARE_ACTIVE_VOLUME in harness.get_blocking_check_ids("resume", SOURCE)


def test_pairs_are_grouped_by_source_and_wave_with_one_command_each(harness):
    (db_key, _, db_destination), (web_key, _, web_destination), (_, _, ungrouped_destination) = harness.add_pairs(
        "db", "web", "loose"
    )
    harness.cloud.add_pair(f"{DESTINATION}-inbound", f"{SOURCE}-inbound")
    harness.poll()
    harness.create_group(
        WaveRule("First", pair_keys=(web_key,)),
        WaveRule("Empty", pair_keys=(web_key,), requires_manual_start=True),
        WaveRule("Last", pair_keys=(PAIR_KEY,)),
    )
    save_group(
        Group(), user=harness.operator, name="Till", notes="", waves=[WaveRule("All", pair_keys=(db_key, web_key))]
    )

    page = render_runbook()

    assert re.findall(r"<h2>If (\S+)", page) == [DESTINATION.location, SOURCE.location]
    assert list_promoted_volumes(page) == [
        [f"{SOURCE}-inbound"],
        [web_destination],
        [DESTINATION],
        [db_destination],
        [ungrouped_destination],
    ]
    assert page.index("wave 3: Last") < page.index("Pause here") < page.index("under an earlier group")
    assert Volume.objects.get(name=DESTINATION).mounts[0]["path"] in page


@pytest.mark.slow
def test_pair_that_is_not_replicating_has_reason_and_no_command(harness):
    harness.add_pairs("new", baseline=True)
    harness.run_job("drill", SOURCE)
    page = html.unescape(render_runbook())
    assert list_promoted_volumes(page) == []
    assert f"{SOURCE.short_name} was live. {DESTINATION.short_name} holds a drill's test writes." in page
    assert "no complete copy" in page


def test_download_is_dated_self_contained_and_has_no_overwriting_command(harness):
    harness.simulate_downtime(hours=1)
    response = harness.create_client("viewer").get("/runbook.html", {"source": " US-East4 "})
    page = b"".join(response.streaming_content).decode()
    assert response["Content-Disposition"] == 'attachment; filename="runbook-us-east4-2027-03-01.html"'
    assert "2027-03-01 07:00" in page
    assert "had not been read for a while" in page
    assert not re.search(r"resume|reverse|<script|<link|src=|url\(|href=\"[^#]", page, re.IGNORECASE)
    assert list_promoted_volumes(page) == [[DESTINATION]]


def test_names_are_escaped_for_html_and_shell(harness, tmp_path):
    name = f"{DESTINATION}/replications/a b';$(echo x)`echo y`<b>\"&"
    Pair.objects.update(replication_names={DESTINATION: name})
    save_group(Group(), user=harness.operator, name="<i>", notes="<u>", waves=[WaveRule("<s>", pair_keys=(PAIR_KEY,))])
    page = render_runbook()
    assert not re.search("<[bius]>", page)
    script = 'gcloud() { printf "%s\\n" "$@"; }\n' + get_command_blocks(page, "promote")[0]
    arguments = subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True, text=True).stdout.splitlines()
    assert arguments[-1] == name


def test_region_filter_includes_zones(harness):
    zonal = VolumeName(f"{DESTINATION}-zonal")
    harness.cloud.add_pair("projects/shop/locations/us-east4-a/volumes/zonal", zonal)
    harness.poll()
    page = render_runbook("--source", "us-east4")
    assert list_promoted_volumes(page) == [[DESTINATION], [zonal]]
    assert "see its zones too: us-east4-a" in page


def test_source_without_pairs_is_rejected(harness):
    with pytest.raises(CommandError, match="No pair has its source in mars"):
        render_runbook("--source", "mars")
    assert harness.create_client("viewer").get("/runbook.html", {"source": "\0" + "x" * 5000}).status_code == 404


@pytest.mark.slow
def test_wave_lists_members_without_command(harness):
    ((web_key, *_),) = harness.add_pairs("web")
    harness.create_group(
        WaveRule("Data", pair_keys=(PAIR_KEY,)), WaveRule("Web", pair_keys=(web_key,), requires_manual_start=True)
    )
    harness.run_job("drill", SOURCE)
    page = render_runbook()
    assert page.index("wave 1: Data") < page.index(f"no command: {DESTINATION.short_name}") < page.index("Pause here")


@pytest.mark.slow
def test_stopped_pair_has_status_command(harness):
    harness.run_job("drill", SOURCE)
    (status_command,) = get_command_blocks(render_runbook(), "recheck")
    assert shlex.split(status_command)[-3:] == ["--project=shop", "--location=us-central1", "--volume=orders"]


def test_old_recovery_point_warning_precedes_promote_command(harness):
    assert "Its copy was" not in render_runbook()
    Pair.objects.update(recovery_point=harness.pair_state.read_at - timedelta(days=3))
    page = render_runbook()
    assert page.index("Its copy was 3 d") < page.index('<pre class="promote">')
