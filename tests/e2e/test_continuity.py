"""Restarts and a clock setback, with real processes."""

import os

from tests.support.harness import DESTINATION, PAIR_KEY, STOP, get_accepted_calls
from tests.support.http_session import HttpSession
from tests.support.installation import POLL_SCRIPT, wait_until

GET_INTERRUPTION_TIME_SCRIPT = """
from replication.common.runtime.selectors import get_last_interruption_time
print(get_last_interruption_time())
"""
GET_HEARTBEAT_SCRIPT = """
from replication.common.runtime.models import Heartbeat
print(Heartbeat.objects.get(queue="polls").received_at)
"""
# Gives each process of the installation a clock that is offset by the seconds in a file. The host's is untouched.
SITECUSTOMIZE = """
import pathlib, time_machine, grpc._channel

offset_file = pathlib.Path(__file__).with_name("offset")
traveller = time_machine.travel(0).start()
real_time = time_machine.escape_hatch.time
traveller.time_ns = lambda: real_time.time_ns() + int(offset_file.read_text()) * 10**9
grpc._channel._deadline = lambda timeout: timeout and real_time.time() + timeout
"""


def test_only_a_start_with_no_live_process_is_an_interruption(installation):
    def run_advance_command():
        assert installation.run_command("advance").returncode == 0
        return installation.run_python(GET_INTERRUPTION_TIME_SCRIPT)

    installation.create_users()
    interruption_times = [installation.run_python(GET_INTERRUPTION_TIME_SCRIPT), run_advance_command()]
    assert interruption_times[0] != interruption_times[1]

    for name in ("web", "jobs"):
        lock_file = installation.directory / "data/processes.lock"
        run_id = lock_file.read_bytes()
        process = installation.start_command("serve", "--only", name)
        wait_until(lambda path=lock_file, previous=run_id: path.read_bytes() != previous)
        interruption_times.append(run_advance_command())
        assert interruption_times[-1] != interruption_times[-2]
        assert run_advance_command() == interruption_times[-1]
        process.terminate()
        process.wait(30)


def test_promote_and_polling_continue_after_the_clock_is_set_back(installation, cloud, tmp_path):
    def set_offset(seconds):
        (tmp_path / "next-offset").write_text(str(seconds))
        (tmp_path / "next-offset").replace(tmp_path / "offset")

    (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE)
    set_offset(0)
    installation.create_users(extra_script=POLL_SCRIPT)
    installation.env["PYTHONPATH"] = os.fspath(tmp_path)
    installation.start_web_server()
    operator, approver = (HttpSession(installation, role) for role in ("operator", "approver"))
    for name in ("polls", "beat"):
        installation.start_command("serve", "--only", name)
    approver.approve_request(operator.submit_request(PAIR_KEY, f"serve:{DESTINATION}", DESTINATION.short_name))
    first_heartbeat = installation.run_python(GET_HEARTBEAT_SCRIPT)
    wait_until(lambda: installation.run_python(GET_HEARTBEAT_SCRIPT) != first_heartbeat)

    call_count = len(cloud.calls)
    set_offset(-3600)
    wait_until(lambda: len(cloud.calls) > call_count, 15)  # only a tick of the scheduler starts a poll
    installation.start_command("serve", "--only", "jobs")
    operator.wait_for_text("/jobs/1/", "What to do next")
    assert len(get_accepted_calls(cloud, STOP)) == 1
    wait_until(lambda: operator.session.get(f"{installation.url}/readyz").ok)
    assert installation.log_path.read_text().count("clock was set back") == 1
    installation.assert_no_traceback()
