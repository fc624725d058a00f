import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from django.conf import settings
from django.core.management import CommandError, CommandParser
from django.db import connection
from psycopg.conninfo import make_conninfo

from replication.audit.domain.events import COMMAND_LINE_ACTOR, AuditEvent
from replication.audit.domain.signatures import SIGNING_KEY_FILENAME
from replication.audit.transaction import audited_transaction
from replication.common.staging import create_staged_directory
from replication.management.base import DatabaseCommand

# The checkpoints are never copied: their absence shows, on any file system, that a data directory was restored.
_KEY_FILE_NAMES = ("secret-key", SIGNING_KEY_FILENAME)


class Command(DatabaseCommand):
    help = "Copy the database and the keys to a new directory. Mirrordeck can be running."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("output_directory", type=Path, metavar="FOLDER", help="it must not exist yet")
        parser.add_argument("--keys-only", action="store_true", help="where something else backs up PostgreSQL")

    def handle(self, *, output_directory: Path, keys_only: bool, **options: object) -> None:
        if output_directory.exists():
            raise CommandError(f"{output_directory} already exists. Nothing was changed. Name a new directory.")
        if not os.access(output_directory.parent, os.W_OK):
            raise CommandError(f"{output_directory.parent} is missing, or is not writable. No backup was made.")
        self.require_existing_database()
        contents = "the keys" if keys_only else "the database and the keys"
        try:
            with create_staged_directory(output_directory) as staging_directory:
                with audited_transaction() as transaction:
                    transaction.record_event(
                        AuditEvent.BACKUP_STARTED, f"Began a backup of {contents}.", actor=COMMAND_LINE_ACTOR
                    )
                keys = {name: (settings.DATA_DIR / name).read_bytes() for name in _KEY_FILE_NAMES}
                if not keys_only:
                    _copy_database(staging_directory)
                # Written last, so that a power failure during the database copy leaves no key behind.
                for name, key in keys.items():
                    (staging_directory / name).touch(0o600)
                    (staging_directory / name).write_bytes(key)
        except (OSError, sqlite3.Error) as error:
            raise CommandError(f"No backup was made in {output_directory}: {error}") from error
        # This entry is not in the backup, so that even an immediate restore is detected.
        with audited_transaction() as transaction:
            transaction.record_event(
                AuditEvent.BACKUP_COMPLETED,
                f"Backed up {contents} to {output_directory.resolve()}.",
                actor=COMMAND_LINE_ACTOR,
            )
        self.stdout.write(f"Backed up {contents} to {output_directory}. Keep it secret, and in another region.")


def _copy_database(output_directory: Path) -> None:
    if connection.vendor == "sqlite":
        _copy_sqlite(output_directory)
    else:
        _dump_postgresql(output_directory)


def _copy_sqlite(output_directory: Path) -> None:
    with closing(sqlite3.connect(output_directory / Path(connection.settings_dict["NAME"]).name)) as backup_connection:
        connection.connection.backup(backup_connection)


def _dump_postgresql(output_directory: Path) -> None:
    if not shutil.which("pg_dump"):
        raise CommandError("No backup was made: pg_dump is not installed. Install it, or use --keys-only.")
    database = connection.settings_dict
    connection_string = make_conninfo(
        dbname=database["NAME"],
        **{name.lower(): database[name] for name in ("HOST", "PORT", "USER") if database[name]},
        **{name: value for name, value in database["OPTIONS"].items() if name.startswith(("ssl", "connect_"))},
    )
    # Not on the command line, where any user of the machine could read it.
    password_variable = {"PGPASSWORD": database["PASSWORD"]} if database["PASSWORD"] else {}
    command = [
        "pg_dump",
        "--format=custom",
        "--no-password",
        f"--file={output_directory / 'mirrordeck.dump'}",
        connection_string,
    ]
    result = subprocess.run(command, env=os.environ | password_variable, capture_output=True, text=True)
    if result.returncode:
        raise CommandError(f"No backup was made: {' '.join(result.stderr.split())}")
