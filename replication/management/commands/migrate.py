from django.core.management.commands import migrate

from replication.management.base import DatabaseCommand


class Command(DatabaseCommand, migrate.Command):
    help = "Create the database's tables, or upgrade them."
