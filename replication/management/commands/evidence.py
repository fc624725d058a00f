from django.core.management import CommandError, CommandParser

from replication.audit.domain.events import COMMAND_LINE_ACTOR
from replication.audit.domain.evidence import JobScope
from replication.audit.domain.periods import build_period
from replication.common.parsing import parse_period_end, parse_period_start
from replication.management.base import DatabaseCommand
from replication.reports.services import export_evidence


class Command(DatabaseCommand):
    help = "Write a signed evidence file to standard output: for a job, for a period, or else for the whole log."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--job", type=int, help="the number of a request or job")
        parser.add_argument("--since", metavar="DATE", help="the first day, like 2027-03-01, or a time, in UTC")
        parser.add_argument("--until", metavar="DATE", help="the last day, or a time")

    def handle(self, *, job: int | None, since: str | None, until: str | None, **options: object) -> None:
        if job is not None and (since or until):
            raise CommandError("Give a job or a period, not both.")
        self.require_existing_database()
        period = build_period(parse_period_start(since) if since else None, parse_period_end(until) if until else None)
        line = ""
        for line in export_evidence(period if job is None else JobScope(job), actor=COMMAND_LINE_ACTOR):
            self.stdout.write(line)
        # The last line of a complete file is its signature.
        if not line.startswith('{"signature"'):
            raise CommandError(f"The file is not signed, because the audit log failed a check: {line}")
