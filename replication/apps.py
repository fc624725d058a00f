import sys

from django.apps import AppConfig
from django.db.backends.signals import connection_created

# These read the database, or repair it (`key --replace`), so a wrong data directory is only a warning.
_WARNING_COMMANDS = {"doctor", "key", "runbook"}
# `verify` reports a wrong data directory as its result, and the others write nothing.
_UNCHECKED_COMMANDS = {"alive", "check", "help", "verify"}


class ReplicationConfig(AppConfig):
    name = "replication"

    def ready(self) -> None:
        # Not at module level, even as a lazy import: Django inspects this module before it loads the models.
        from replication.registrations import register_features

        register_features()
        _check_data_directory()


def _check_data_directory() -> None:
    """Check that the data directory belongs to the database. Every entry point runs this, in `django.setup()`."""
    from replication.system.services import startup_guard

    command = sys.argv[1] if len(sys.argv) > 1 else ""
    if command in _UNCHECKED_COMMANDS:
        startup_guard.disable_data_directory_check()
    elif command in _WARNING_COMMANDS:
        startup_guard.disable_data_directory_check()
        startup_guard.warn_on_mismatch()
    elif not {"--help", "-h"}.intersection(sys.argv):
        startup_guard.exit_on_mismatch()
    connection_created.connect(startup_guard.check_new_connection)
