"""Changing labels in the emulator, and confirming the resulting changes."""

from dataclasses import replace

from replication.groups.selectors.label_changes import list_label_changes
from replication.groups.services.label_confirmation import confirm_label_changes


def set_volume_labels(harness, volume_name, labels):
    with harness.cloud._lock_state() as state:
        volume = state.get_volume(volume_name)
        volume.settings = replace(volume.settings, labels=labels)


def set_replication_labels(harness, volume_name, labels):
    with harness.cloud._lock_state() as state:
        state.get_pair(volume_name).labels = labels


def get_label_change_digests():
    return {change.pair_key: change.digest for change in list_label_changes()}


def confirm_all_label_changes(harness):
    return confirm_label_changes(get_label_change_digests(), user=harness.admin)
