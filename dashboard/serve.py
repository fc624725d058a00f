"""`mirrordeck serve`. It only starts other processes, so it does not load Django itself."""

import argparse
import os
import sys
from contextlib import suppress

from dashboard.environment import read_public_url
from dashboard.supervisor import (
    Supervisor,
    add_address_arguments,
    build_local_url,
    build_process_command,
    find_free_port,
)
from replication.common.configuration import get_data_directory
from replication.common.runtime.names import PROCESS_NAMES
from replication.common.stdout import OutputError
from replication.common.watchdog import ProcessGroup


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "mirrordeck serve",
        description="Migrate the database, then run the web server, the two workers, the scheduler and the notifier.",
    )
    add_address_arguments(parser)
    parser.add_argument("--only", choices=PROCESS_NAMES, help="run just this process, and do not migrate")
    options = parser.parse_args(arguments)
    host = options.host
    port = find_free_port(host, options.port) if options.only in (None, "web") else options.port
    if options.only:
        command = build_process_command(options.only, host, port)
        os.execv(command[0], command)
    with ProcessGroup([sys.executable, "-m", "dashboard", "migrate", "--verbosity", "0"]) as migration:
        if exit_status := migration.process.wait():
            return exit_status
    with Supervisor() as supervisor:
        supervisor.start_all_processes(host, port)
        public_url = read_public_url()
        url = public_url.geturl() if public_url else build_local_url(host, port)
        banner = f"Mirrordeck is at {url}\nIts data is in {get_data_directory()}. Press Ctrl-C to stop."
        with suppress(OutputError):  # a full log disk must not prevent a failover
            print(banner, flush=True)
        supervisor.run_until_stopped()
    return 0
