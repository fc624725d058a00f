"""Setting RPO targets and drill intervals, and propagating those of a group to its pairs."""

from collections import defaultdict
from datetime import timedelta
from itertools import batched

from django.db.models import Q
from django.utils import timezone

from replication.accounts.domain.roles import Role, includes_role
from replication.accounts.models import User
from replication.audit.domain.events import AuditEvent
from replication.audit.transaction import audited_transaction, authorize_and_audit
from replication.common.errors import DomainError
from replication.common.formatting import format_count, format_exact_duration
from replication.groups.models import Group, ReadinessSnapshot
from replication.groups.selectors.members import get_group_members
from replication.inventory.domain.objectives import (
    MAX_RPO_TARGET,
    MIN_RPO_TARGET,
    NO_DRILL_INTERVAL,
    ObjectiveSettings,
    relaxes_group_target,
    resolve_objective_settings,
)
from replication.inventory.models.pairs import Pair
from replication.inventory.selectors.pairs import get_pair_states
from replication.inventory.selectors.resources import get_project_locations
from replication.inventory.services.pairs import save_pairs
from replication.monitoring.models import Objective

_PAIRS_PER_TRANSACTION = 250
_NO_OBJECTIVES = ObjectiveSettings()


def set_objectives(subject: Pair | Group, new_settings: ObjectiveSettings, *, user: User) -> None:
    """Store `new_settings` for `subject`, and update the effective settings of its pairs.

    Raise `DomainError` if the RPO target is out of range, or relaxes a group's target and `user` is not an admin.
    """
    pair_key = subject.key if isinstance(subject, Pair) else ""
    with (
        authorize_and_audit(user, Role.OPERATOR, "set an objective", pair_key=pair_key),
        audited_transaction() as transaction,
    ):
        _validate_rpo_target(new_settings.rpo_target_seconds)
        objective = Objective.get_for_subject(subject)
        old_settings = objective.settings
        if old_settings == new_settings:
            return
        if pair_key and not includes_role(user.roles, Role.ADMIN):
            _require_within_group_targets(pair_key, old_settings.rpo_target_seconds, new_settings.rpo_target_seconds)
        objective.rpo_target_seconds = new_settings.rpo_target_seconds
        objective.drill_interval_days = new_settings.drill_interval_days
        objective.save()
        transaction.record_event(
            AuditEvent.OBJECTIVE_SET,
            _format_audit_summary(subject, new_settings),
            actor=user.username,
            pair_key=pair_key,
            details={"before": _build_audit_details(old_settings), "after": _build_audit_details(new_settings)},
        )
    propagate_group_objectives()


def _validate_rpo_target(target_seconds: int | None) -> None:
    if target_seconds is not None and not MIN_RPO_TARGET <= timedelta(seconds=target_seconds) <= MAX_RPO_TARGET:
        raise DomainError(
            "An objective is between 10 minutes, which is Google's shortest schedule, and 30 days.",
            code="rpo_target_out_of_range",
        )


def _require_within_group_targets(pair_key: str, old_seconds: int | None, new_seconds: int | None) -> None:
    targets_by_scope = dict(Objective.objects.values_list("scope", "rpo_target_seconds"))
    for group in Group.objects.all():
        group_seconds = targets_by_scope.get(group.scope)
        if not group_seconds or not relaxes_group_target(old_seconds, new_seconds, group_seconds):
            continue
        if pair_key in get_group_members(group):
            raise DomainError(
                f"The group {group.name} has an RPO target of {format_exact_duration(group_seconds)}. "
                "Setting a longer one for a pair in it needs the admin role.",
                code="rpo_target_exceeds_group",
            )


def _format_audit_summary(subject: Pair | Group, settings: ObjectiveSettings) -> str:
    name = f"the pair {subject.state.display_name}" if isinstance(subject, Pair) else f"the group {subject.name}"
    rpo_target = format_exact_duration(settings.rpo_target_seconds) if settings.rpo_target_seconds else "the default"
    if settings.drill_interval_days is None:
        drill_interval = "the default"
    elif settings.drill_interval_days == NO_DRILL_INTERVAL:
        drill_interval = "never"
    else:
        drill_interval = f"every {format_count(settings.drill_interval_days, 'day')}"
    return f"Set the objective of {name} to {rpo_target}, and its drills to {drill_interval}."


def _build_audit_details(settings: ObjectiveSettings) -> dict[str, int | None]:
    return {"objective_seconds": settings.rpo_target_seconds, "drill_days": settings.drill_interval_days}


def propagate_group_objectives() -> None:
    """Store on each pair the settings that result from its own objectives and those of its groups.

    It also runs after each poll, because a label change can add a pair to a group or remove it.
    """
    effective_settings = _resolve_settings_by_pair()
    rows = Pair.objects.filter(Q(rpo_target_seconds__isnull=False) | Q(drill_interval_days__isnull=False))
    stored_settings = {
        key: ObjectiveSettings(rpo_target_seconds, drill_interval_days)
        for key, rpo_target_seconds, drill_interval_days in rows.values_list(
            "key", "rpo_target_seconds", "drill_interval_days"
        )
    }
    for key in stored_settings:
        effective_settings.setdefault(key, _NO_OBJECTIVES)
    changed_keys = [
        key for key, settings in effective_settings.items() if settings != stored_settings.get(key, _NO_OBJECTIVES)
    ]
    for keys in batched(changed_keys, _PAIRS_PER_TRANSACTION, strict=False):
        with audited_transaction():
            pairs = get_pair_states(keys).values()
            save_pairs(pairs, get_project_locations(), timezone.now(), objective_settings=effective_settings)
            ReadinessSnapshot.objects.update(compliance_computed_at=None, is_invalidated=True)


def _resolve_settings_by_pair() -> dict[str, ObjectiveSettings]:
    """Return the effective settings of each pair that has objectives of its own or from a group."""
    settings_by_scope = {objective.scope: objective.settings for objective in Objective.objects.all()}
    own_settings = {
        scope.removeprefix("pair:"): settings
        for scope, settings in settings_by_scope.items()
        if scope.startswith("pair:")
    }
    inherited_settings = defaultdict(list)
    for group in Group.objects.all():
        if group.scope in settings_by_scope:
            for key in get_group_members(group):
                inherited_settings[key].append(settings_by_scope[group.scope])
    return {
        key: resolve_objective_settings(own_settings.get(key, _NO_OBJECTIVES), inherited_settings[key])
        for key in own_settings.keys() | inherited_settings.keys()
    }
