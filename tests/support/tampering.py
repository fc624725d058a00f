"""Changes to the audit log that need full rights in the database, and no access to the data directory."""

from django.db import connection

from replication.audit.domain.hash_chain import GENESIS_HASH, compute_entry_hash
from replication.audit.models import AuditEntry, AuditHead, Facet, StoredCheckpoint, compute_facet_id
from replication.audit.transaction import audited_transaction


def append_entries(count=1):
    """Append `count` entries, one per transaction, and return the last `seq`."""
    for number in range(count):
        with audited_transaction() as transaction:
            transaction.record_event("group.saved", f"Saved the group {number}.", actor="operator")
    return transaction.head.seq


def drop_audit_triggers():
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            for name in ("update", "delete", "replace"):
                cursor.execute(f"DROP TRIGGER IF EXISTS audit_no_{name}")
        else:
            cursor.execute("DROP TRIGGER IF EXISTS audit_append_only ON replication_auditentry")


def edit_entry(seq, /, **columns):
    drop_audit_triggers()
    AuditEntry.objects.filter(seq=seq).update(**(columns or {"summary": "Nothing happened."}))


def delete_entry(seq):
    drop_audit_triggers()
    AuditEntry.objects.filter(seq=seq).delete()


def swap_entries(seq):
    for old, new in [(seq, -1), (seq + 1, seq), (-1, seq + 1)]:
        edit_entry(old, seq=new)


def rebuild_chain():
    """Recompute every `seq`, every hash and the head, and delete the checkpoints stored in the database."""
    drop_audit_triggers()
    entries = list(AuditEntry.objects.order_by("seq"))
    previous_hash = GENESIS_HASH
    for seq, entry in enumerate(entries, 1):
        entry.seq = seq
        entry.facet = compute_facet_id(entry)
        entry.hash = previous_hash = compute_entry_hash(previous_hash, entry.get_hashed_content())
    AuditEntry.objects.all().delete()
    AuditEntry.objects.bulk_create(entries)
    Facet.objects.bulk_create(map(Facet.from_entry, entries), ignore_conflicts=True)
    AuditHead.objects.update(seq=len(entries), hash=previous_hash)
    StoredCheckpoint.objects.all().delete()


def edit_and_rebuild(seq):
    edit_entry(seq)
    rebuild_chain()


def delete_and_rebuild(seq):
    delete_entry(seq)
    rebuild_chain()


def truncate_log(seq):
    drop_audit_triggers()
    AuditEntry.objects.filter(seq__gte=seq).delete()


def truncate_and_rebuild(seq):
    truncate_log(seq)
    rebuild_chain()


def forge_last_entry(seq, event="user.added"):
    entry = AuditEntry.objects.get(seq=seq - 1)
    entry.seq = seq
    entry.event = event
    entry.details = {"epoch": 1}
    entry.save(force_insert=True)
    rebuild_chain()


# The output of `verify` after each function is applied to entry 4 of 8.
EXPECTED_VERIFY_MESSAGES = {
    edit_entry: "Entry 4 has been altered",
    delete_entry: "Entry 4 is missing",
    swap_entries: "Entry 4 has been altered or moved",
    edit_and_rebuild: "from entry 4: it has been cut off there or rebuilt",
    delete_and_rebuild: "from entry 4: it has been cut off there or rebuilt",
    truncate_log: "entry 4 is the first that is missing",
    truncate_and_rebuild: "entry 4 is the first that is missing",
}
