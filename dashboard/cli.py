"""The `mirrordeck` command. Its imports are lazy, so that each subcommand loads only what it uses."""

import os
import signal
import sys
from importlib import import_module
lazy from importlib.metadata import version

lazy from django.core.management import execute_from_command_line

from dashboard.garbage_collection import configure_garbage_collector
from replication.common.stdout import OutputError, discard_stdout, install_checked_stdout

# These start without Django. Each module has a `main` that takes the arguments and returns the exit status.
_STANDALONE_COMMANDS = {
    "demo": "dashboard.demo",
    "serve": "dashboard.serve",
    "emulator": "replication.emulator.cli",
    "tfcheck": "replication.terraform.cli",
    "request": "replication.api_client.cli",
    "verify": "replication.audit.verify_cli",
}
HELP_TEXT = """\
usage: mirrordeck COMMAND [options]

  demo       run Mirrordeck against simulated volumes, with nothing to set up
  serve      run the dashboard and its workers
  adduser    create an account
  resetuser  reset a user's password, or deactivate the user
  poll       read every project once, without a worker
  advance    run the approved jobs, without a worker or a broker
  doctor     check the credentials, projects, database and workers
  runbook    print the gcloud commands for a failover without Mirrordeck
  verify     check the audit log, or an evidence file
  evidence   write a signed evidence file for a job or a period
  key        print the public key that checks the audit log
  backup     copy the database and the keys to a new directory
  migrate    create the database's tables, or upgrade them
  tfcheck    refuse a Terraform plan that would lose data
  request    ask a server for an action, from a pipeline, and wait for it
  emulator   run the emulator of Google's APIs

`mirrordeck COMMAND --help` explains a command. `mirrordeck help` lists Django's too."""


def main() -> None:
    configure_garbage_collector()
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    # The database stores sessions, and other users may be able to read its directory.
    os.umask(0o077)
    install_checked_stdout()
    try:
        try:
            _run_command(*sys.argv[1:] or ["--help"])
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:  # as with `| head`
        discard_stdout()
        sys.exit(128 + signal.SIGPIPE)
    except OutputError as error:
        discard_stdout()
        sys.exit(str(error))


def _run_command(command: str, *arguments: str) -> None:
    if command in ("--help", "-h"):
        print(HELP_TEXT)
    elif command in ("--version", "version"):
        print(f"mirrordeck {version('mirrordeck')}")
    elif command in _STANDALONE_COMMANDS:
        sys.exit(import_module(_STANDALONE_COMMANDS[command]).main(list(arguments)))
    else:
        execute_from_command_line(["mirrordeck", command, *arguments])
