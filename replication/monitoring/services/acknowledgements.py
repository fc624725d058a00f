"""Acknowledging a problem, which assigns it to an owner and silences its alert."""

from datetime import datetime, timedelta

from django.utils import timezone

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.audit.domain.events import AuditEvent
from replication.audit.transaction import audited_transaction, authorize_and_audit
from replication.common.errors import DomainError
from replication.common.formatting import format_timestamp
from replication.inventory.models.pairs import OutOfBandOverwrite
from replication.inventory.selectors.pairs import get_pair_states
from replication.inventory.selectors.resources import get_project_locations
from replication.inventory.services.overwrites import acknowledge_overwrites
from replication.inventory.services.pairs import save_pairs
from replication.monitoring.domain.problems import MAX_ACKNOWLEDGEMENT_DURATION, VOLUME_OVERWRITTEN
from replication.monitoring.models import Acknowledgement
from replication.monitoring.selectors.problem_rules import (
    find_problem_rule,
    get_problem_fingerprints,
)
from replication.monitoring.selectors.problems import find_problem


def acknowledge_problem(
    problem_key: str, *, user: User, displayed_message: str, owner: str, duration: timedelta, note: str = ""
) -> None:
    """Acknowledge the problem for `duration`. An overwrite is acknowledged permanently, and ignores `duration`.

    Raise `DomainError` if an argument is invalid, the problem has ended, or its message is not `displayed_message`.
    """
    with authorize_and_audit(user, Role.OPERATOR, "acknowledge a problem"):
        is_overwrite = problem_key == VOLUME_OVERWRITTEN.cause
        is_valid_duration = is_overwrite or timedelta(0) < duration <= MAX_ACKNOWLEDGEMENT_DURATION
        if not owner or not is_valid_duration:
            raise DomainError(
                "An acknowledgement needs an owner, and an end within 30 days. Nothing was acknowledged.",
                code="acknowledgement_invalid",
            )
        now = timezone.now()
        # Read the coverage before the message. A pair that is added in between then changes the message, so it is
        # never acknowledged without having been displayed.
        overwrite_ids = list(OutOfBandOverwrite.objects.filter(acknowledged_at=None).values_list("id", flat=True))
        rule = find_problem_rule(problem_key, now)
        fingerprints = get_problem_fingerprints(rule, now) if rule else set()
        _validate_displayed_message(problem_key, displayed_message, now)

        with audited_transaction() as transaction:
            if is_overwrite:
                pair_keys = acknowledge_overwrites(
                    transaction, overwrite_ids, actor=user.username, owner=owner, note=note
                )
                save_pairs(get_pair_states(pair_keys).values(), get_project_locations(), transaction.now)
                return
            expires_at = transaction.now + duration
            Acknowledgement(
                problem_key=problem_key,
                owner=owner,
                note=note,
                created_by=user.username,
                created_at=transaction.now,
                expires_at=expires_at,
                fingerprints=sorted(fingerprints),
            ).save()
            transaction.record_event(
                AuditEvent.PROBLEM_ACKNOWLEDGED,
                f"Acknowledged until {format_timestamp(expires_at)}, with {owner} as its owner: {displayed_message}",
                actor=user.username,
                reason=note,
                details={"problem": problem_key},
            )


def _validate_displayed_message(problem_key: str, displayed_message: str, now: datetime) -> None:
    problem = find_problem(problem_key, now)
    if problem is None:
        raise DomainError("That problem has ended, so there is nothing to acknowledge.", code="problem_ended")
    if problem.message != displayed_message:
        raise DomainError(
            "That problem changed while you were reading, and was not acknowledged. Look at it again.",
            code="problem_changed",
        )


def end_acknowledgement(problem_key: str, *, user: User) -> None:
    """Delete the problem's acknowledgement, if it has one."""
    with authorize_and_audit(user, Role.OPERATOR, "end an acknowledgement"), audited_transaction() as transaction:
        if acknowledgement := Acknowledgement.objects.filter(problem_key=problem_key).first():
            acknowledgement.delete()
            summary = f"Ended the acknowledgement of “{problem_key}”, whose owner was {acknowledgement.owner}."
            transaction.record_event(
                AuditEvent.PROBLEM_UNACKNOWLEDGED, summary, actor=user.username, details={"problem": problem_key}
            )
