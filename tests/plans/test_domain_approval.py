"""Maintenance windows, and the expiry of approvals."""

from datetime import timedelta

import pytest

from replication.plans.domain.actions import PAUSE, PROMOTE
from replication.plans.domain.approval import compute_approval_status, get_job_expiry, validate_maintenance_window
from replication.plans.domain.plan import MaintenanceWindow
from replication.plans.domain.policy import ApprovalRequirement
from tests.plans.builders import CHECKED_AT, build_plan
from tests.support.assertions import raises_domain_error


def add_minutes(minutes):
    return CHECKED_AT + timedelta(minutes=minutes)


def compute_status(plan, approver_count, now):
    """Return the status of `plan` with approvals at minutes 0, 10 and 20."""
    approvals = {"first": add_minutes(0), "second": add_minutes(10), "third": add_minutes(20)}
    return compute_approval_status(plan, ApprovalRequirement(approver_count), approvals, approvals.items(), "", now)


@pytest.mark.parametrize(
    ("start_hours", "end_hours", "code"),
    [
        (2, 1, "window_end_before_start"),
        (-3, -1, "window_ended"),
        (1, 26, "window_too_long"),
        (800, 801, "window_too_far"),
    ],
)
def test_invalid_window_is_rejected(start_hours, end_hours, code):
    window = MaintenanceWindow(add_minutes(60 * start_hours), add_minutes(60 * end_hours))
    with raises_domain_error(code):
        validate_maintenance_window(window, CHECKED_AT)


@pytest.mark.parametrize(("approver_count", "expected_minute"), [(1, 80), (2, 70), (3, 60)])
def test_status_expires_when_too_few_approvals_remain(approver_count, expected_minute):
    status = compute_status(build_plan(PAUSE), approver_count, now=add_minutes(30))
    assert status.expires_at == add_minutes(expected_minute)


@pytest.mark.parametrize(("action", "expected_minute"), [(PAUSE, 80), (PROMOTE, 84)])
def test_only_promote_gets_time_to_start_beyond_its_approval(action, expected_minute):
    plan = build_plan(action)
    now = add_minutes(79)
    assert get_job_expiry(plan, compute_status(plan, 1, now), now) == add_minutes(expected_minute)
