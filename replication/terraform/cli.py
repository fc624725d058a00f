"""`mirrordeck tfcheck`, which starts without Django. If a server is configured, no plan is safe until it responds."""

import argparse
import json
import os
import sys
from collections.abc import Iterator, Sequence
from copy import replace
from pathlib import Path

import msgspec

from replication.api_client.output import print_sanitized_line
from replication.common.formatting import format_count
from replication.terraform.domain.plan_parser import PLAN_EXPORT_COMMAND, PlanParseError, parse_plan
from replication.terraform.domain.plan_summary import ClosedBy, OpenTask, PairFacts, PlanCheckResponse, PlanSummary
from replication.terraform.domain.rules import PlanFinding, check_terraform_plan

# The HTTP library takes longer to import than an offline check takes to run.
lazy from replication.api_client.client import ApiClient, ClientError

EXIT_CODES = {"safe": 0, "dangerous": 1, "unreadable": 2}
# This keeps each request well within the server's limit on the body size.
MAX_PAIRS_PER_REQUEST = 250
_MAX_LISTED_TASKS = 3
_CLOSING_INSTRUCTIONS = {
    ClosedBy.OPERATOR: "A plan cannot show what is on the branch that you apply. "
    "Once the change is merged there, an operator closes the task at",
    ClosedBy.STATE: "Apply the re-import, then check a new plan of the whole configuration: "
    "its state closes the task. The blocks are at",
}
_EPILOG = f"""\
Make FILE with: {PLAN_EXPORT_COMMAND}

With MIRRORDECK_URL and MIRRORDECK_TOKEN set, it also asks that server about
live sides, running jobs and failovers since the plan was made.

exit status: 0 safe, 1 dangerous, 2 could not be checked"""


class CheckReport(msgspec.Struct):
    """The result of the command. `--json` prints it, so its JSON keys are public."""

    findings: list[PlanFinding] = []
    allowed_findings: list[PlanFinding] = msgspec.field(default_factory=list, name="allowed")
    # Why the check is incomplete.
    errors: list[str] = []
    notes: list[str] = []
    replication_count: int = msgspec.field(default=0, name="replications")
    volume_count: int = msgspec.field(default=0, name="volumes")
    # Set only if the server responded.
    server_url: str | None = msgspec.field(default=None, name="server")
    open_tasks: list[OpenTask] = []

    @property
    def verdict(self) -> str:
        """A key of `EXIT_CODES`."""
        if self.findings:
            return "dangerous"
        return "unreadable" if self.errors else "safe"


def main(arguments: Sequence[str]) -> int:
    options = _build_argument_parser().parse_args(arguments)
    should_use_server = _is_server_configured() and not options.offline
    report = _check_plan_file(options.file, options.allow, should_use_server=should_use_server)
    if options.json:
        print(json.dumps({"verdict": report.verdict, **msgspec.to_builtins(report, enc_hook=str)}, indent=2))
    else:
        _print_report(report)
    return EXIT_CODES[report.verdict]


def _build_argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mirrordeck tfcheck",
        description="Refuse a Terraform or OpenTofu plan that would lose replicated data.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("file", metavar="FILE", help="the output of `terraform show -json`, or - for standard input")
    parser.add_argument("--allow", metavar="ADDRESS", action="append", default=[], help="accept it; may be repeated")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--offline", action="store_true", help="ask no server, even if one is named")
    return parser


def _is_server_configured() -> bool:
    """Return whether the check must use a server.

    `MIRRORDECK_URL` alone is not enough, because it is also a setting of the server. With an empty `MIRRORDECK_TOKEN`
    it indicates a missing CI secret, which must fail the check.
    """
    token = os.environ.get("MIRRORDECK_TOKEN")
    return token is not None and bool(token or os.environ.get("MIRRORDECK_URL"))


def _check_plan_file(file_name: str, allowed_addresses: Sequence[str], *, should_use_server: bool) -> CheckReport:
    try:
        content = sys.stdin.buffer.read() if file_name == "-" else Path(file_name).read_bytes()
        summary, partial_plan_error = parse_plan(content)
    except OSError as error:
        return CheckReport(errors=[f"Cannot read {file_name}: {error.strerror}."])
    except PlanParseError as error:
        return CheckReport(errors=[str(error)])

    replication_count = sum(resource.replication is not None for resource in summary.resources)
    report = CheckReport(replication_count=replication_count, volume_count=len(summary.resources) - replication_count)
    pair_facts = []
    if partial_plan_error:
        report.errors.append(partial_plan_error)
    else:
        if not summary.is_complete:
            report.notes.append("This plan was made with -target. It says nothing of an apply without its plan file.")
        if should_use_server:
            pair_facts = _fetch_pair_facts(summary, report)
    _add_findings(report, check_terraform_plan(summary, pair_facts), allowed_addresses)
    return report


def _add_findings(report: CheckReport, findings: Sequence[PlanFinding], allowed_addresses: Sequence[str]) -> None:
    """Add each finding to `report` as allowed or refused, with a note for each `--allow` that has no effect."""
    normalized_allowed = {_normalize_address(address) for address in allowed_addresses}
    for finding in findings:
        if finding.can_be_allowed and _normalize_address(finding.address) in normalized_allowed:
            report.allowed_findings.append(finding)
        else:
            report.findings.append(finding)
    finding_addresses = {_normalize_address(finding.address) for finding in findings}
    for address in allowed_addresses:
        if _normalize_address(address) not in finding_addresses:
            report.notes.append(f"--allow {address} matches no finding.")
    if any(_normalize_address(finding.address) in normalized_allowed for finding in report.findings):
        report.notes.append("--allow does not apply to a stale plan.")


def _normalize_address(address: str) -> str:
    """Remove double quotes, as a shell does from an unquoted `orders["eu"]`."""
    return address.strip().replace('"', "")


def _fetch_pair_facts(summary: PlanSummary, report: CheckReport) -> list[PairFacts]:
    """Send `summary` to the server, and add its notes and tasks to `report`. On failure, add an error and return []."""
    resources = tuple(
        resource
        for resource in summary.resources
        if resource.replication or resource.is_replicated or resource.has_changes
    )
    responses = []
    try:
        client = ApiClient.from_environment()
        for batch in replace(summary, resources=resources).split_into_batches(MAX_PAIRS_PER_REQUEST):
            response_json = client.send_request("POST", "terraform/plans", msgspec.to_builtins(batch, enc_hook=str))
            responses.append(msgspec.convert(response_json, PlanCheckResponse))
    except (ClientError, msgspec.ValidationError) as error:
        report.errors.append(f"The server could not be asked. {error} To check the plan alone, add --offline.")
        return []

    report.server_url = client.url
    pair_facts = [facts for response in responses for facts in response.pair_facts]
    monitored_volumes = {facts.volume for facts in pair_facts}
    unmonitored_addresses = [
        resource.address for resource in resources if resource.replication and resource.volume not in monitored_volumes
    ]
    if unmonitored_addresses:
        count_text = format_count(len(unmonitored_addresses), "replication")
        report.notes.append(f"The server does not watch {count_text} of this plan, such as {unmonitored_addresses[0]}.")
    if closed_count := sum(response.closed_task_count for response in responses):
        count_text = format_count(closed_count, "task")
        report.notes.append(f"The state shows the applied re-import, which closed {count_text}.")
    report.open_tasks = [task for response in responses for task in response.open_tasks]
    report.notes += _describe_open_tasks(report.open_tasks, client.url)
    return pair_facts


def _describe_open_tasks(tasks: Sequence[OpenTask], server_url: str) -> list[str]:
    notes = [
        f"The Terraform task of {task.address or f'pair {task.pair_key}'} is open. "
        f"{_CLOSING_INSTRUCTIONS[task.closed_by]} {server_url}/pairs/{task.pair_key}/terraform/"
        for task in tasks[:_MAX_LISTED_TASKS]
    ]
    if len(tasks) > _MAX_LISTED_TASKS:
        notes.append(f"All {len(tasks)} open tasks of this plan are listed at {server_url}/terraform/")
    return notes


def _print_report(report: CheckReport) -> None:
    for line in _format_report(report):
        print_sanitized_line(line, sys.stdout)
    for error in report.errors:
        print_sanitized_line(f"Could not check the plan. {error}", sys.stderr)


def _format_report(report: CheckReport) -> Iterator[str]:
    for label, findings in (("ALLOWED", report.allowed_findings), ("REFUSED", report.findings)):
        for finding in findings:
            yield f"{label}  {finding.address}  ({finding.kind})"
            yield f"  {finding.message}"
            yield f"  At stake: {finding.volume or 'a volume that the plan does not name'}"
            yield f"  Fix: {finding.remedy}"
            yield ""
    yield from report.notes

    counts = (
        f"{format_count(report.replication_count, 'replication')} and {format_count(report.volume_count, 'volume')}"
    )
    method = f"with {report.server_url}" if report.server_url else "from the plan alone"
    coverage = f"Checked {counts}, {method}."
    if report.findings:
        yield f"Dangerous: {format_count(len(report.findings), 'finding')}. Do not apply this plan. {coverage}"
    elif report.errors:
        return
    elif report.allowed_findings:
        yield f"Safe, apart from {format_count(len(report.allowed_findings), 'allowed finding')}. {coverage}"
    else:
        yield f"Safe. {coverage}"
