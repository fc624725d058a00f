"""No process outlives the supervisor that started it."""

import psutil
import pytest

from dashboard.supervisor import find_free_port
from tests.support.installation import HOST, wait_until


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def find_web_master(server):
    return next((child for child in server.children() if is_running(child) and "gunicorn" in child.cmdline()), None)


@pytest.mark.parametrize("command", ["serve", "demo"])
def test_sigkill_of_supervisor_ends_all_descendants_and_frees_port(installation, command):
    server = psutil.Process(installation.serve(command).pid)
    wait_until(lambda: len(find_web_master(server).children()) == 2)
    descendants = server.children(recursive=True)
    try:
        find_web_master(server).children()[0].suspend()  # a hung grandchild also holds the listening socket
        server.kill()
        wait_until(lambda: not any(map(is_running, descendants)), 5)
        assert find_free_port(HOST, installation.port) == installation.port
    finally:
        for process in filter(is_running, descendants):
            process.kill()
