"""`mirrordeck demo`: an installation and the emulator, in a data directory that is recreated at each start."""

import argparse
import os
import shutil
import sys
import threading
from pathlib import Path

import django
from django.core.management import call_command

from dashboard.supervisor import LOOPBACK_ADDRESS, Supervisor, add_address_arguments, build_local_url, find_free_port
from replication.accounts.domain.roles import Role
from replication.common.configuration import get_data_directory
from replication.emulator.fleets import DEMO_PROJECTS
lazy from replication.demo.services import DEMO_PASSWORD, create_demo_history, create_demo_users_and_group


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("mirrordeck demo", description="Run Mirrordeck against simulated volumes.")
    add_address_arguments(parser)
    options = parser.parse_args(arguments)
    port = find_free_port(options.host, options.port)
    grpc_port = find_free_port(LOOPBACK_ADDRESS)
    rest_port = find_free_port(LOOPBACK_ADDRESS)
    grpc_address = f"{LOOPBACK_ADDRESS}:{grpc_port}"
    rest_address = f"{LOOPBACK_ADDRESS}:{rest_port}"
    data_directory = get_data_directory() / f"demo-{port}"
    shutil.rmtree(data_directory, ignore_errors=True)
    _isolate_environment(data_directory, grpc_address, rest_address)

    emulator_arguments = f"-m replication.emulator --port {grpc_port} --rest-port {rest_port}".split()
    with Supervisor() as supervisor:
        supervisor.start_process("emulator", [sys.executable, *emulator_arguments], quiet=True)
        django.setup()
        call_command("migrate", verbosity=0)
        create_demo_users_and_group()
        supervisor.wait_until_listening("emulator", LOOPBACK_ADDRESS, grpc_port)
        supervisor.start_all_processes(options.host, port)
        credentials = "".join(f"  username: {role:<9} password: {DEMO_PASSWORD}\n" for role in Role)
        print(
            f"\nThe Mirrordeck demo is at {build_local_url(options.host, port)}\n\n{credentials}\n"
            f"It talks only to the emulator (gRPC {grpc_address}, REST {rest_address}),\n"
            f"and keeps its data in {data_directory}.\nPress Ctrl-C to stop.",
            flush=True,
        )
        threading.Thread(target=create_demo_history, daemon=True).start()
        supervisor.run_until_stopped()
    return 0


def _isolate_environment(data_directory: Path, grpc_address: str, rest_address: str) -> None:
    """Replace any settings of a real installation in `os.environ` with those of the demo."""
    for name in list(os.environ):
        if name.startswith(("MIRRORDECK_", "CELERY_")):
            del os.environ[name]
    os.environ.update(
        DATABASE_URL="",
        REDIS_URL="",
        MIRRORDECK_DATA_DIR=str(data_directory),
        MIRRORDECK_DEMO=rest_address,
        MIRRORDECK_GOOGLE_TIMEOUT="5",
        MIRRORDECK_PROJECTS=",".join(DEMO_PROJECTS),
        NETAPP_EMULATOR_HOST=grpc_address,
    )
