"""Which pairs are locked against overwriting, and why."""

from replication.groups.domain.locks import (
    describe_global_pause,
    describe_group_lock,
    describe_held_lock,
    describe_pair_lock,
)
from replication.groups.models import Lock
from replication.groups.selectors.label_changes import get_held_locks
from replication.groups.selectors.members import match_waves
from replication.inventory.models.pairs import PairSearchIndex


def get_pair_locks() -> dict[str, str]:
    """Return the description of the lock on each locked pair, by pair key.

    A group's lock follows both the confirmed and the current labels. A pair's own lock takes precedence.
    """
    descriptions_by_key: dict[str, str] = {}
    descriptions_by_group_scope = {}
    for lock in Lock.objects.filter(is_global=False).select_related("group").order_by("id"):
        if lock.pair_id:
            descriptions_by_key[lock.pair_id] = describe_pair_lock(lock.created_by, lock.reason)
        elif lock.group:
            description = describe_group_lock(lock.created_by, lock.reason, lock.group.name)
            descriptions_by_group_scope[lock.scope] = description
            # Deleted pairs are included, because a job's next read can find that one exists again.
            for key in match_waves(lock.group, PairSearchIndex.objects.all()):
                descriptions_by_key.setdefault(key, description)
    if descriptions_by_group_scope:
        held_keys_by_scope = get_held_locks()
        for scope in sorted(held_keys_by_scope.keys() & descriptions_by_group_scope.keys()):
            for key in held_keys_by_scope[scope]:
                descriptions_by_key.setdefault(key, describe_held_lock(descriptions_by_group_scope[scope]))
    return descriptions_by_key


def get_global_pause() -> str:
    """Return the description of the pause on all overwriting jobs, or an empty string if there is none."""
    lock = Lock.objects.filter(is_global=True).first()
    return describe_global_pause(lock.created_by, lock.reason) if lock else ""
