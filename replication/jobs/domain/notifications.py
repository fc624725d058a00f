"""The texts of a job's notifications."""

from collections.abc import Sequence

from replication.common.formatting import format_count
from replication.jobs.domain.step import Prompt


def format_job_title(job_id: int, status_label: str, request_title: str) -> str:
    return f"Job {job_id} {status_label}: {request_title}"


def describe_job_result(done_count: int, pair_count: int, remark: str) -> str:
    return f"{done_count:,} of {format_count(pair_count, 'pair')} succeeded. {remark}".strip()


def describe_prompts(prompts: set[str], status_messages: Sequence[str]) -> str:
    if prompts == {Prompt.TESTING}:
        return "Test the copy, then end the drill. Until then there is no fresh replica."
    return " ".join([*status_messages, "The job waits until someone answers on its page."])
