"""Prevent a process with the wrong data directory from using the database.

The check runs during `django.setup()`. If the database is unreachable or its log is empty, the check stays pending, and
runs again on each new connection and audited write. It ends once it passes: a running process that later loses its key
continues unsigned (rule 8).
"""

import sys
import warnings
from contextlib import closing, suppress
from pathlib import Path

from django.db import DEFAULT_DB_ALIAS, DatabaseError, OperationalError, connection
from django.db.backends.base.base import BaseDatabaseWrapper

from replication.system.selectors.data_directory import (
    DataDirectoryMismatch,
    find_data_directory_mismatch,
    is_audit_log_empty,
)

# Gunicorn restarts a worker that exits with any other status, indefinitely.
_GUNICORN_BOOT_ERROR = 3

_is_check_pending = True


class WrongDataDirectoryError(OperationalError):
    """Pages, probes and workers handle this as they do an unavailable database."""

    def __init__(self, mismatch: DataDirectoryMismatch) -> None:
        super().__init__(f"{mismatch.message} Nothing was changed.")


def disable_data_directory_check() -> None:
    """Let this process use the database with any data directory."""
    global _is_check_pending
    _is_check_pending = False


def run_pending_data_directory_check() -> None:
    """Raise `WrongDataDirectoryError` if the check is pending and the data directory does not match."""
    if not _is_check_pending or is_audit_log_empty():
        return
    if mismatch := find_data_directory_mismatch():
        raise WrongDataDirectoryError(mismatch)
    disable_data_directory_check()


def check_new_connection(connection: BaseDatabaseWrapper, **_: object) -> None:
    """Receive `connection_created`, and close `connection` unless the pending check passes."""
    if connection.alias != DEFAULT_DB_ALIAS:
        return
    try:
        run_pending_data_directory_check()
    except BaseException:
        connection.close()
        raise


def exit_on_mismatch() -> None:
    """Exit with a one-line message if the data directory does not match a reachable database."""
    if mismatch := _find_mismatch_during_setup():
        print(WrongDataDirectoryError(mismatch), file=sys.stderr)
        sys.exit(_GUNICORN_BOOT_ERROR if "gunicorn.arbiter" in sys.modules else 1)


def warn_on_mismatch() -> None:
    if mismatch := _find_mismatch_during_setup():
        print(f"Warning: {mismatch.message}", file=sys.stderr)


def _find_mismatch_during_setup() -> DataDirectoryMismatch | None:
    """Return None also if the database is unavailable. Leave no connection open, because gunicorn forks next."""
    name = connection.settings_dict["NAME"]
    if isinstance(name, Path) and not name.exists():  # connecting would create the SQLite file
        return None
    with warnings.catch_warnings(), suppress(DatabaseError), closing(connection):
        warnings.filterwarnings("ignore", "Accessing the database during app initialization", RuntimeWarning)
        if is_audit_log_empty():
            return None
        if mismatch := find_data_directory_mismatch():
            return mismatch
        disable_data_directory_check()
    return None
