from collections.abc import Sequence

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from django.core.management import CommandError

from replication.audit.domain.hash_chain import format_entry_count
from replication.audit.domain.signatures import Checkpoint
from replication.audit.services.verification import verify_audit_log
from replication.common.formatting import format_timestamp
from replication.management.base import DatabaseCommand
from replication.system.selectors.data_directory import find_data_directory_mismatch


class Command(DatabaseCommand):
    """The part of `mirrordeck verify` that needs the database. `audit.verify_cli` parses the arguments."""

    help = "Check the audit log against its signed checkpoints. Exits 0 if it is intact, 1 if not."
    stealth_options = ("trusted_checkpoints", "public_key")

    def handle(
        self, *, trusted_checkpoints: Sequence[Checkpoint] = (), public_key: Ed25519PublicKey | None = None, **_: object
    ) -> None:
        if mismatch := find_data_directory_mismatch():
            raise CommandError(f"The audit log could not be verified. {mismatch.message}")
        self.require_existing_database()
        result = verify_audit_log(trusted_checkpoints=trusted_checkpoints, public_key=public_key)
        if result.error:
            raise CommandError(f"The audit log is NOT intact. {result.error}")
        self.stdout.write(f"The audit log is intact: {format_entry_count(result.entry_count)}.")
        for checkpoint in trusted_checkpoints:
            self.stdout.write(
                f"It extends your head: entry {checkpoint.head.seq}, signed {format_timestamp(checkpoint.created_at)}."
            )
        for gap in result.gaps:
            self.stdout.write(str(gap))
