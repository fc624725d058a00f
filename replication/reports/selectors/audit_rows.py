"""Audit entries as the log page and the reports display them."""

from collections.abc import Sequence
from dataclasses import dataclass

from replication.audit.domain.events import OUT_OF_BAND_ACTOR, AuditEvent
from replication.audit.models import AuditEntry
from replication.audit.selectors import get_entries_by_event
from replication.inventory.domain.pair_state import PairState
from replication.inventory.selectors.pairs import get_pair_states
from replication.reports.domain.cloud_logging import build_cloud_logging_urls
from replication.reports.selectors.audit_details import DetailedEntry, load_entry_details


@dataclass(frozen=True)
class AuditRow:
    detailed: DetailedEntry
    pair: PairState | None
    # The user of the latest sign-off that covers the entry, or an empty string.
    signed_off_by: str

    @property
    def entry(self) -> AuditEntry:
        return self.detailed.entry

    @property
    def cloud_logging_urls(self) -> list[tuple[str, str]]:
        """For an out-of-band change, each project and the URL of the query that shows who made it."""
        if self.pair and self.entry.actor == OUT_OF_BAND_ACTOR:
            return build_cloud_logging_urls(self.pair, self.entry.at)
        return []


def build_audit_rows(entries: Sequence[AuditEntry]) -> list[AuditRow]:
    pairs = get_pair_states({entry.pair_key for entry in entries})
    oldest_seq = min((entry.seq for entry in entries), default=0)
    sign_offs = list(get_entries_by_event(AuditEvent.PERIOD_SIGNED_OFF).filter(seq__gt=oldest_seq))
    return [
        AuditRow(detailed, pairs.get(detailed.entry.pair_key), _find_sign_off_actor(sign_offs, detailed.entry.seq))
        for detailed in load_entry_details(entries)
    ]


def _find_sign_off_actor(sign_offs: Sequence[AuditEntry], seq: int) -> str:
    for sign_off in sign_offs:
        if sign_off.details["first"] <= seq <= sign_off.details["last"]:
            return sign_off.actor
    return ""
