"""Rule 4: which risks an accepted risk covers."""

from datetime import UTC, datetime

import pytest

from replication.plans.domain.checks.findings import CheckStatus, Risk


def build_risk(check_id, status, minute=None):
    return Risk(check_id, CheckStatus(status), minute and datetime(2027, 3, 1, 0, minute, tzinfo=UTC))


@pytest.mark.parametrize(
    ("accepted_risk", "current_risk", "is_covered"),
    [
        (build_risk("writes", "block"), build_risk("writes", "unknown"), True),
        (build_risk("writes", "unknown"), build_risk("writes", "block"), False),
        (build_risk("writes", "warn"), build_risk("writes", "unknown"), False),
        (build_risk("writes", "block"), build_risk("out-of-sight", "warn", 5), False),
        (build_risk("writes", "unknown"), build_risk("writes", "unknown", 5), True),
        (build_risk("writes", "unknown", 5), build_risk("writes", "unknown", 5), True),
        (build_risk("writes", "unknown", 5), build_risk("writes", "unknown", 6), False),
        (build_risk("writes", "unknown", 5), build_risk("writes", "unknown"), False),
    ],
)
def test_accepted_risk_covers_only_same_check_no_worse_and_no_later(accepted_risk, current_risk, is_covered):
    assert accepted_risk.covers(current_risk) is is_covered
