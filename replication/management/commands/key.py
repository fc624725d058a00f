from django.core.management import CommandError, CommandParser, call_command

from replication.audit.domain.events import COMMAND_LINE_ACTOR
from replication.audit.domain.signatures import format_public_key
from replication.audit.key_store import get_signing_key_path, load_signing_key
from replication.audit.services.checkpoints import rotate_signing_key
from replication.management.base import DatabaseCommand
from replication.system.selectors.data_directory import DataDirectoryMismatch, find_data_directory_mismatch


class Command(DatabaseCommand):
    help = "Print the public key that checks the audit log and evidence files."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--replace", metavar="REASON", help="make a new key, after a loss, a leak or tampering; the log records it"
        )

    def handle(self, *, replace: str | None, **options: object) -> None:
        if replace is None:
            if (key := load_signing_key()) is None:
                raise CommandError(
                    f"There is no signing key at {get_signing_key_path()}. The log's first entry makes one."
                )
            self.stdout.write(format_public_key(key.public_key()))
            return
        if not replace.strip():
            raise CommandError("Say why the key is replaced, for the audit log. Nothing was changed.")
        mismatch = find_data_directory_mismatch()
        if mismatch is DataDirectoryMismatch.FOREIGN_KEY:
            raise CommandError(
                f"Replacing {get_signing_key_path()} could break another installation's audit log. "
                "Nothing was changed. "
                f"Set MIRRORDECK_DATA_DIR to a directory that has no {get_signing_key_path().name}."
            )
        if mismatch:  # `migrate` refuses to start until the key is replaced, so an upgrade has to happen here
            call_command("migrate", verbosity=0)
        self.require_existing_database()
        self.stdout.write(rotate_signing_key(actor=COMMAND_LINE_ACTOR, reason=replace.strip()))
        self.stderr.write("Give the auditor this public key, and take a new backup.")
