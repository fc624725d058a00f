"""`mirrordeck request`: submit a request, and wait until it or its job has ended."""

import json
import sys
import time
from collections.abc import Collection, Mapping
from enum import IntEnum
from functools import cached_property
from http import HTTPStatus
from typing import TextIO
from uuid import uuid4

import msgspec

from replication.api_client.arguments import parse_arguments
from replication.api_client.client import (
    ApiClient,
    ClientConfigurationError,
    ClientError,
    RequestRefusedError,
    ServerUnavailableError,
)
from replication.api_client.output import print_sanitized_line
from replication.api_client.responses import (
    CheckResponse,
    JobPairPage,
    JobResponse,
    PlannedPairResponse,
    PlanResponse,
    RequestResponse,
    SubmissionResponse,
)
from replication.common.formatting import format_count, format_timestamp
from replication.integrations.netapp.names import VolumeName

POLL_INTERVAL_SECONDS = 3.0
# How long an unavailable server is retried before the request is known to exist. Afterwards, only --timeout applies.
SUBMISSION_TIMEOUT_SECONDS = 120.0
# Some CI systems cancel a step that prints nothing for a long time.
_PROGRESS_REPEAT_SECONDS = 300
_MAX_LISTED_APPROVERS = 10
# The responses that --json prints.
_JSON_KEYS_BY_RESPONSE_TYPE: dict[type, str] = {
    PlanResponse: "plan",
    SubmissionResponse: "request",
    RequestResponse: "request",
    JobResponse: "job",
}


class ExitCode(IntEnum):
    """In lower case, the names are the `outcome` that --json prints."""

    OK = 0
    FAILED = 1
    INVALID = 2
    REFUSED = 3
    DECLINED = 4
    WAITING = 5
    UNREACHABLE = 6


class _RequestCommand:
    def __init__(self, output: TextIO, timeout_seconds: int) -> None:
        self.output = output
        self.deadline = time.monotonic() + timeout_seconds
        self.json_output: dict[str, object] = {}
        self._last_progress_line = ""
        self._last_progress_at = 0.0

    @cached_property
    def client(self) -> ApiClient:
        return ApiClient.from_environment()

    @property
    def is_submitted(self) -> bool:
        return "request" in self.json_output

    def print_line(self, line: str) -> None:
        print_sanitized_line(f"{time.strftime('%H:%M:%SZ', time.gmtime())} {line}", self.output)

    def print_progress(self, line: str) -> None:
        """Print `line`, unless it repeats the last progress line within `_PROGRESS_REPEAT_SECONDS`."""
        if line != self._last_progress_line or time.monotonic() - self._last_progress_at > _PROGRESS_REPEAT_SECONDS:
            self._last_progress_line = line
            self._last_progress_at = time.monotonic()
            self.print_line(line)

    def call_api[T](
        self, response_type: type[T], path: str, body: object = None, headers: Mapping[str, str] | None = None
    ) -> T:
        """Send an idempotent request, as a POST if it has `body`, and return the response as `response_type`."""
        response_json = self._send_with_retries(path, body, headers)
        try:
            response = msgspec.convert(response_json, response_type)
        except msgspec.ValidationError as error:
            raise ClientConfigurationError(f"{self.client.url} does not answer as Mirrordeck does: {error}") from error
        if key := _JSON_KEYS_BY_RESPONSE_TYPE.get(response_type):
            self.json_output[key] = response_json
        return response

    def _send_with_retries(self, path: str, body: object, headers: Mapping[str, str] | None) -> object:
        deadline = self.deadline
        if not self.is_submitted:
            deadline = min(deadline, time.monotonic() + SUBMISSION_TIMEOUT_SECONDS)
        while True:
            try:
                return self.client.send_request("POST" if body else "GET", path, body, headers)
            except ServerUnavailableError as error:
                if time.monotonic() >= deadline:
                    raise
                self.print_progress(f"{error} Trying again.")
                time.sleep(POLL_INTERVAL_SECONDS)

    def preview_plan(self, body: Mapping[str, object]) -> ExitCode:
        plan = self.call_api(PlanResponse, "previews", body)
        self.print_line(plan.title)
        self.print_line(plan.loss)
        for pair in plan.pairs:
            self._print_planned_pair(pair)
        overridable_check_ids = {check.check for pair in plan.pairs for check in pair.checks if check.overridable}
        for override in msgspec.convert(body.get("overrides", []), list[str]):
            if override.strip().lower() not in overridable_check_ids:
                self.print_line(f"The override {override} matches no check that blocks now.")
        ticket_requirement = " and a ticket" if plan.needs_ticket else ""
        self.print_line(f"It needs {format_count(plan.approvers, 'approver')}{ticket_requirement}.")
        if plan.blocked:
            self.print_line("This request would be refused.")
            return ExitCode.REFUSED
        self.print_line("No check blocks it. Nothing was filed.")
        return ExitCode.OK

    def _print_planned_pair(self, pair: PlannedPairResponse) -> None:
        self.print_line(f"Keep {pair.keep}, overwrite {pair.overwrite}" if pair.overwrite else f"Keep {pair.keep}")
        for risk_statement in pair.lines:
            self.print_line(f"  The approver accepts: {risk_statement}")
        for check in pair.checks:
            if check.verdict != "pass":
                hint = _format_override_hint(check.check, is_overridable=check.overridable and check.blocks)
                self.print_line(f"  {_format_check_status(check)}: {check.sentence} {check.remedy}{hint}")

    def submit_request(self, body: object, idempotency_key: str, *, should_wait: bool) -> ExitCode:
        self.print_line(f"Filing at {self.client.url} with the key {idempotency_key}")
        submission = self.call_api(SubmissionResponse, "requests", body, {"Idempotency-Key": idempotency_key})
        self.print_line(f"Request {submission.id}: {submission.title}")
        self.print_line(f"For approvers: {submission.url}")
        if submission.replayed:
            created_at = format_timestamp(submission.created_at)
            self.print_line(f"This key filed it at {created_at}, so nothing new was filed.")
        if submission.undone:
            volume_name = VolumeName(submission.undone[0]).short_name
            self.print_line(f"The pair of {volume_name} is no longer as its job left it. To ask again, use a new key.")
            return ExitCode.INVALID
        return self._wait_for_request(submission, should_wait=should_wait)

    def _wait_for_request(self, request: RequestResponse, *, should_wait: bool) -> ExitCode:
        while (exit_code := self._check_request(request)) is None:
            if not should_wait:
                return ExitCode.OK
            if time.monotonic() >= self.deadline:
                self.print_line(
                    f"Time ran out. Request {request.id} goes on: run again with the same key to follow it."
                )
                return ExitCode.WAITING
            time.sleep(POLL_INTERVAL_SECONDS)
            refreshed_request = self._refresh_request(request)
            if refreshed_request is None:
                self.print_line(
                    f"The server no longer has this as request {request.id}. Its database was probably restored."
                )
                return ExitCode.DECLINED
            request = refreshed_request
        return exit_code

    def _refresh_request(self, request: RequestResponse) -> RequestResponse | None:
        """Return None if the id is unused or belongs to another request, as it can after a database restore."""
        try:
            refreshed_request = self.call_api(RequestResponse, f"requests/{request.id}")
        except RequestRefusedError as error:
            if error.code == "not_found":
                return None
            raise
        return refreshed_request if refreshed_request.digest == request.digest else None

    def _check_request(self, request: RequestResponse) -> ExitCode | None:
        """Print the status of `request`. Return its exit code, or None while it or its job is open."""
        if request.job:
            return self._check_job(self.call_api(JobResponse, f"jobs/{request.job}"))
        approvals = request.approvals
        if approvals is None:
            self.print_line(f"Request {request.id} is {request.status}, and no job ran. {request.closing_note}")
            return ExitCode.DECLINED
        if approvals.expiry_reason:
            line = f"Request {request.id} can no longer be approved or committed. {approvals.expiry_reason}"
        elif approvals.ticket_missing:
            line = f"The policy now requires a ticket. Waiting for {request.requester} to add one on its page."
        elif len(approvals.given) < approvals.needed:
            names = ", ".join(approvals.awaited[:_MAX_LISTED_APPROVERS]) or "nobody, until an admin adds an approver"
            line = f"Waiting for approval: {len(approvals.given)} of {approvals.needed}. Who can give it: {names}."
        else:
            line = f"Approved, and held until {request.requester} commits it on its page."
        self.print_progress(line)
        return None

    def _check_job(self, job: JobResponse) -> ExitCode | None:
        is_awaiting_input = job.status == "stuck"
        status = "needs a person" if is_awaiting_input else job.status
        phase_counts = ", ".join(f"{pair_count} {phase}" for phase, pair_count in sorted(job.pairs.items()))
        line = f"Job {job.id} {status} (pairs: {phase_counts}): {job.url}"
        has_changed = line != self._last_progress_line
        self.print_progress(line)
        if has_changed and is_awaiting_input:
            self._print_pairs(job, ("asking", "unknown", "failed"))
        if is_awaiting_input or job.status == "running":
            return None
        if job.status == "done":
            return ExitCode.OK
        self._print_pairs(job, job.pairs.keys() - {"done"})
        return ExitCode.FAILED

    def _print_pairs(self, job: JobResponse, phases: Collection[str]) -> None:
        """Print each pair of `job` that is in one of `phases`."""
        if job.pairs.keys().isdisjoint(phases):
            return
        path = f"jobs/{job.id}/pairs"
        while path:
            page = self.call_api(JobPairPage, path)
            for pair in page.items:
                if pair.phase in phases:
                    prompt = next((f" ({step.question})" for step in pair.steps if step.question), "")
                    self.print_line(f"  {VolumeName(pair.keep).short_name} {pair.phase}{prompt}: {pair.note}")
            path = (page.next or "").removeprefix("/api/v1/")

    def report_error(self, error: ClientError) -> ExitCode:
        self.json_output["error"] = {
            "code": error.code,
            "message": str(error),
            "details": msgspec.to_builtins(error.details),
        }
        self.print_line("The server refused it, and nothing was filed:" if error.details else str(error))
        for detail in error.details:
            hint = _format_override_hint(detail.check, is_overridable=detail.overridable)
            self.print_line(f"  {detail.where}: {detail.message}{hint}")
        if self.is_submitted:
            self.print_line("The request goes on regardless. Run again with the same key to follow it.")
        elif isinstance(error, ServerUnavailableError):
            self.print_line("Giving up. If a request was filed, running again with the same key finds it.")
        return _get_exit_code(error)


def _get_exit_code(error: ClientError) -> ExitCode:
    if isinstance(error, ServerUnavailableError):
        return ExitCode.UNREACHABLE
    if isinstance(error, RequestRefusedError) and error.status == HTTPStatus.CONFLICT:
        return ExitCode.REFUSED
    return ExitCode.INVALID


def _format_check_status(check: CheckResponse) -> str:
    if check.blocks:
        return "BLOCKS"
    return "overridden" if check.verdict == "block" else check.verdict


def _format_override_hint(check_id: str, *, is_overridable: bool) -> str:
    return f" (The override is {check_id}.)" if is_overridable else ""


def main(arguments: list[str]) -> int:
    options, body = parse_arguments(arguments)
    command = _RequestCommand(sys.stderr if options.json else sys.stdout, options.timeout)
    try:
        if options.preview:
            exit_code = command.preview_plan(body)
        else:
            idempotency_key = options.idempotency_key or str(uuid4())
            exit_code = command.submit_request(body, idempotency_key, should_wait=not options.no_wait)
    except ClientError as error:
        exit_code = command.report_error(error)
    except KeyboardInterrupt:
        command.print_line("Interrupted. Anything that was filed goes on: run again with the same key to follow it.")
        exit_code = ExitCode.WAITING
    if options.json:
        print(json.dumps({"outcome": exit_code.name.lower(), **command.json_output}))
    return exit_code
