"""Holding back the label changes that would loosen a safeguard, in the transaction that stores them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from django.db.models import Q

from replication.audit.domain.events import OUT_OF_BAND_ACTOR, SYSTEM_ACTOR, AuditEvent
from replication.audit.writer import AuditTransaction
from replication.common.bulk import build_in_subquery, bulk_upsert
from replication.common.formatting import format_count
from replication.groups.domain.label_changes import (
    LabelChange,
    accept_safe_changes,
    compare_labels,
    describe_label_change,
    get_differing_label_keys,
    group_labels_by_resource,
    join_descriptions,
    replace_resource_labels,
)
from replication.groups.domain.safeguards import REPLICATION_RESOURCE, LabelledPair, Safeguards, build_labels
from replication.groups.models import LabelHold
from replication.groups.selectors.label_changes import StoredLabels, load_pair_labels, load_safeguards
from replication.inventory.domain.pair_state import PairState
from replication.inventory.models.pairs import Pair
from replication.notifications.domain import MAX_BODY_LENGTH, POLICIES_PATH, Topic, sanitize_text
from replication.notifications.models import Notification
from replication.notifications.services.outbox import enqueue_notification

_LABEL_CHANGES_PATH = f"{POLICIES_PATH}#label-changes"


class _LabelUpdate(NamedTuple):
    """A pair's labels at the previous read and at the current one."""

    previous: LabelledPair
    stored: StoredLabels


def track_volume_labels(
    transaction: AuditTransaction, old_labels: Mapping[str, Mapping[str, str] | None], poll_started_at: datetime
) -> None:
    """Update the holds of the pairs whose volumes have new labels. Those labels must already be stored.

    `old_labels` is by volume name, with None for a volume that the previous poll did not list.
    """
    safeguards = load_safeguards()
    if not safeguards.label_keys:
        return
    volume_names = build_in_subquery(old_labels)
    pairs = Pair.objects.filter(Q(source__in=volume_names) | Q(destination__in=volume_names))
    updates = []
    for stored in load_pair_labels(pairs.values_list("key", flat=True)).values():
        previous = stored.current
        for volume in old_labels.keys() & set(previous.volumes):
            labels = old_labels[volume]
            # The poll that discovers a pair can list its volumes afterwards. Those are its initial labels.
            if labels is not None or stored.first_seen_at < poll_started_at:
                previous = replace_resource_labels(previous, volume, labels or {})
        updates.append(_LabelUpdate(previous, stored))
    _update_holds(transaction, updates, safeguards)


def track_replication_labels(transaction: AuditTransaction, before: PairState, after: PairState) -> None:
    """Update the hold of a pair whose replication has been read. The caller stores `after` in `transaction`."""
    is_first_read = not before.replication_names
    if is_first_read or before.labels == after.labels:
        return
    safeguards = _load_safeguards_once(transaction)
    changed_keys = get_differing_label_keys(
        build_labels(REPLICATION_RESOURCE, before.labels), build_labels(REPLICATION_RESOURCE, after.labels)
    )
    if changed_keys.isdisjoint(safeguards.label_keys):
        return
    if stored := load_pair_labels([before.key]).get(before.key):
        previous = replace_resource_labels(stored.current, REPLICATION_RESOURCE, before.labels)
        current = replace_resource_labels(stored.current, REPLICATION_RESOURCE, after.labels)
        _update_holds(transaction, [_LabelUpdate(previous, replace(stored, current=current))], safeguards)


def review_label_holds(transaction: AuditTransaction) -> None:
    """Evaluate every hold again. Call this after changing a policy, a lock or a group."""
    if pair_keys := list(LabelHold.objects.values_list("pair", flat=True)):
        updates = [_LabelUpdate(stored.current, stored) for stored in load_pair_labels(pair_keys).values()]
        _update_holds(transaction, updates, load_safeguards())


def record_label_change(
    transaction: AuditTransaction, event: AuditEvent, summary: str, change: LabelChange, *, actor: str
) -> None:
    details = {
        "before": group_labels_by_resource(change.confirmed.labels),
        "after": group_labels_by_resource(change.current.labels),
        "loosens": [{"subject": subject, "old": old, "new": new} for subject, old, new in change.loosened_safeguards],
    }
    transaction.record_event(event, summary, actor=actor, pair_key=change.pair_key, details=details)


@lru_cache(maxsize=1)
def _load_safeguards_once(transaction: AuditTransaction) -> Safeguards:
    """Cache the safeguards for `transaction`. A transaction that stores observations changes no safeguard."""
    return load_safeguards()


def _update_holds(transaction: AuditTransaction, updates: Collection[_LabelUpdate], safeguards: Safeguards) -> None:
    pair_keys = build_in_subquery(update.previous.key for update in updates)
    old_holds = {hold.pair_id: hold for hold in LabelHold.objects.filter(pair__in=pair_keys)}
    first_entry_index = len(transaction.entries)
    new_holds = []
    for update in updates:
        if hold := _evaluate_hold(transaction, update, old_holds.get(update.previous.key), safeguards):
            new_holds.append(hold)
    if released_keys := old_holds.keys() - {hold.pair_id for hold in new_holds}:
        LabelHold.objects.filter(pair__in=build_in_subquery(released_keys)).delete()
    bulk_upsert(LabelHold, new_holds)
    if any(entry.event == AuditEvent.LABEL_CHANGE_PENDING for entry in transaction.entries[first_entry_index:]):
        _notify_pending_changes(transaction)


def _evaluate_hold(
    transaction: AuditTransaction, update: _LabelUpdate, old_hold: LabelHold | None, safeguards: Safeguards
) -> LabelHold | None:
    """Audit the effect of `update`, and return the pair's unsaved new hold, or None if it needs none."""
    previous, stored = update
    pending_since = old_hold.pending_since if old_hold else None
    old_confirmed = old_hold.apply_confirmed_labels(previous) if old_hold else previous
    old_change = LabelChange(old_confirmed, previous, ())
    confirmed = accept_safe_changes(old_confirmed, stored.current, stored.unlisted_volumes, safeguards)
    change = compare_labels(confirmed, stored.current, safeguards)

    if not change.loosened_safeguards:
        if pending_since:
            summary = "The pending label change no longer loosens a policy or lock, and needs no confirmation."
            cleared_change = replace(change, confirmed=previous)
            record_label_change(
                transaction, AuditEvent.LABEL_CHANGE_CLEARED, summary, cleared_change, actor=SYSTEM_ACTOR
            )
        pending_since = None
    elif not pending_since or not change.has_same_labels_as(old_change):
        summary = f"{describe_label_change(change)} This waits for an admin's confirmation."
        record_label_change(transaction, AuditEvent.LABEL_CHANGE_PENDING, summary, change, actor=OUT_OF_BAND_ACTOR)
        pending_since = pending_since or transaction.now

    held_keys = get_differing_label_keys(confirmed.labels, stored.current.labels)
    if not held_keys:
        return None
    return LabelHold(
        pair_id=previous.key,
        label_keys=sorted(held_keys),
        confirmed_labels=sorted(list(label) for label in confirmed.labels if label.key in held_keys),
        pending_since=pending_since,
    )


def _notify_pending_changes(transaction: AuditTransaction) -> None:
    """Enqueue one notification for all pending changes of `transaction`, or update the one that it has enqueued."""
    summaries = [entry.summary for entry in transaction.entries if entry.event == AuditEvent.LABEL_CHANGE_PENDING]
    title = f"Label changes would loosen the safeguards of {format_count(len(summaries), 'replication')}"
    body = sanitize_text(join_descriptions(summaries), MAX_BODY_LENGTH)
    notifications = Notification.objects.filter(created_at=transaction.now, path=_LABEL_CHANGES_PATH)
    if not notifications.update(title=title, body=body):
        enqueue_notification(transaction, Topic.SAFEGUARDS, title, body, _LABEL_CHANGES_PATH)
