from collections import Counter
from collections.abc import Iterable
from textwrap import indent

from django.core.management import CommandParser

from replication.common.formatting import format_count
from replication.integrations.netapp.permissions import CUSTOM_ROLES
from replication.management.base import DatabaseCommand
from replication.plans.domain.checks.findings import CheckStatus, Finding
from replication.system.domain.api_behavior import describe_api_behavior
from replication.system.services.diagnostics import check_google_cloud, check_installation

_STATUS_LABELS = {
    CheckStatus.PASS: "ok",
    CheckStatus.WARN: "warn",
    CheckStatus.UNKNOWN: "unknown",
    CheckStatus.BLOCK: "FAIL",
}
_LABEL_WIDTH = 9


class Command(DatabaseCommand):
    help = "Check the credentials, projects, clock, broker, database and workers. Read-only; exits 1 on a failure."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--role", choices=CUSTOM_ROLES, help="instead, print the definition of this custom IAM role"
        )

    def handle(self, *, role: str | None, **options: object) -> None:
        if role:
            self.stdout.write(CUSTOM_ROLES[role].yaml_definition)
            return
        self.stdout.write("This installation")
        status_counts = self._print_findings(check_installation())
        self.stdout.write("\nGoogle Cloud")
        findings, api_sample = check_google_cloud()
        status_counts += self._print_findings(findings)
        self.stdout.write("\nWhat Google's documentation leaves open. Mirrordeck is built for either answer.")
        for observation in describe_api_behavior(api_sample):
            label = "seen" if observation.is_observed else "not seen"
            self.stdout.write(f"{label:{_LABEL_WIDTH}}{observation.question}: {observation.message}")
        self.stdout.write(
            f"\n{format_count(status_counts[CheckStatus.BLOCK], 'failure')}, "
            f"{format_count(status_counts[CheckStatus.WARN], 'warning')}, "
            f"{status_counts[CheckStatus.UNKNOWN]} unknown, {status_counts[CheckStatus.PASS]} ok. Nothing was changed."
        )
        if status_counts[CheckStatus.BLOCK]:
            raise SystemExit(1)

    def _print_findings(self, findings: Iterable[Finding]) -> Counter[CheckStatus]:
        """Print `findings`, and return how many have each status."""
        status_counts = Counter[CheckStatus]()
        for finding in findings:
            status_counts[finding.status] += 1
            self.stdout.write(f"{_STATUS_LABELS[finding.status]:{_LABEL_WIDTH}}{finding.check_id}: {finding.message}")
            if finding.remedy:
                self.stdout.write(indent(f"Fix: {finding.remedy}", " " * _LABEL_WIDTH))
        return status_counts
