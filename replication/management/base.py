"""The base class of Mirrordeck's management commands."""

from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from replication.common.errors import DomainError


class DatabaseCommand(BaseCommand):
    """A command that reports a `DomainError`, a database error or a file error in one line."""

    # Django's checks import every view, which takes longer than these commands do.
    requires_system_checks = []
    suppressed_base_arguments = {
        "--version",
        "--verbosity",
        "--settings",
        "--pythonpath",
        "--no-color",
        "--force-color",
    }

    def execute(self, *args: object, **options: object) -> str | None:
        try:
            return super().execute(*args, **options)
        except DomainError as error:
            raise CommandError(error) from error
        except DatabaseError as error:
            name = connection.settings_dict["NAME"]
            reason = " ".join(str(error).split())
            raise CommandError(f"Cannot use the database {name}: {reason}") from error
        except BrokenPipeError:
            raise
        except OSError as error:
            raise CommandError(f"The command did not finish: {error}") from error

    def has_tables(self) -> bool:
        return bool(connection.introspection.table_names())

    def prepare_database(self) -> None:
        """Create the tables of an empty database. Raise `CommandError` if an existing one needs a migration."""
        if not self.has_tables():
            call_command("migrate", verbosity=0)
        self._require_migrated()

    def require_existing_database(self) -> None:
        """Raise `CommandError` unless the database is migrated, so that a mistyped directory creates nothing."""
        if not self.has_tables():
            raise CommandError(f"There is no audit log here. The data directory is {settings.DATA_DIR}.")
        self._require_migrated()

    def _require_migrated(self) -> None:
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            raise CommandError("The database is from an older version. Run `mirrordeck migrate` first.")
