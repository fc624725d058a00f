from django.core.management import CommandError, CommandParser
from django.template.loader import render_to_string
from django.utils import timezone

from replication.management.base import DatabaseCommand
from replication.reports.selectors.runbook import build_runbook


class Command(DatabaseCommand):
    help = "Print a self-contained HTML page with the gcloud commands that promote each pair. Reads only the database."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--source", default="", metavar="LOCATION", help="only the pairs out of this location")

    def handle(self, *, source: str, **options: object) -> None:
        self.require_existing_database()
        runbook = build_runbook(timezone.now(), source.strip().lower())
        # Fail, so that a scheduled export never stores an empty runbook.
        if not runbook.sections:
            message = (
                f"No pair has its source in {source}." if source else "No pair is known. Run `mirrordeck poll` first."
            )
            raise CommandError(message)
        self.stdout.write(render_to_string("reports/runbook.html", {"runbook": runbook}))
