"""Audit entries with the derived fields that readers need: volumes, ticket, approvers and corrections."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import batched, chain

from django.db.models import Count, Model, QuerySet

from replication.audit.domain.attribution import correct_summary, get_entry_comment, list_approvers
from replication.audit.domain.events import AuditEvent
from replication.audit.models import AuditEntry
from replication.common.bulk import build_in_subquery
from replication.inventory.models.pairs import Pair
from replication.plans.models import FailoverRequest
from replication.reports.selectors.audit_search import AuditSearch

# A spreadsheet cell holds 32,767 characters.
MAX_CSV_VOLUMES = 200
DERIVED_FIELDS = ("volumes", "ticket", "approvers", "comment", "corrected_summary")
_BATCH_SIZE = 500
_TIMELINE_LENGTH = 12
_EVENTS_EXCLUDED_FROM_TIMELINE = (
    AuditEvent.STEP_WAITING,
    AuditEvent.STEP_SENDING,
    AuditEvent.STEP_RUNNING,
    AuditEvent.STEP_CONFIRMING,
    AuditEvent.OPERATION_REFUSED,
    # These may concern only some pairs of a job. Each of those pairs has a step entry of its own.
    AuditEvent.JOB_PROMPT_ANSWERED,
    AuditEvent.JOB_RETRIED,
)


@dataclass(frozen=True, slots=True)
class DetailedEntry:
    entry: AuditEntry
    # The number of pairs in the request, if the entry has no pair of its own. Otherwise 0.
    request_pair_count: int
    ticket: str
    request_reason: str

    @property
    def summary(self) -> str:
        return correct_summary(self.entry)

    @property
    def comment(self) -> str:
        return get_entry_comment(self.entry, self.request_reason)


@dataclass(frozen=True, slots=True)
class PairTimelineItem:
    at: datetime
    actor: str
    summary: str
    request_id: int | None


def load_entry_details(entries: Sequence[AuditEntry]) -> list[DetailedEntry]:
    pair_counts = dict(_filter_request_links(entries).values_list("failoverrequest_id").annotate(count=Count("*")))
    requests = FailoverRequest.objects.filter(id__in={entry.request_id for entry in entries if entry.request_id})
    texts_by_id = {id: (ticket, reason) for id, ticket, reason in requests.values_list("id", "ticket", "reason")}
    detailed_entries = []
    for entry in entries:
        pair_count = 0 if entry.pair_key else pair_counts.get(entry.request_id, 0)
        ticket, request_reason = texts_by_id.get(entry.request_id or 0, ("", ""))
        detailed_entries.append(DetailedEntry(entry, pair_count, ticket, request_reason))
    return detailed_entries


def add_derived_fields(entries: Iterable[AuditEntry]) -> Iterator[tuple[AuditEntry, dict[str, str | list[str]]]]:
    """Yield each entry with its `DERIVED_FIELDS`."""
    for batch in batched(entries, _BATCH_SIZE, strict=False):
        volumes = _load_volumes(batch)
        for detailed in load_entry_details(batch):
            entry = detailed.entry
            summary = detailed.summary
            fields: dict[str, str | list[str]] = {
                "volumes": volumes.get(entry.pair_key or entry.request_id, []),
                "ticket": detailed.ticket,
                "approvers": list_approvers(entry),
                "comment": detailed.comment,
                "corrected_summary": "" if summary == entry.summary else summary,
            }
            yield entry, fields


def format_csv_list(names: Sequence[str]) -> str:
    omitted_count = len(names) - MAX_CSV_VOLUMES
    return " ".join(names[:MAX_CSV_VOLUMES]) + (f" (and {omitted_count} more)" if omitted_count > 0 else "")


def list_pair_timeline(pair_key: str) -> list[PairTimelineItem]:
    """Return the newest entries about a pair, without refusals and the intermediate phases of steps."""
    entries = AuditSearch(pair_key=pair_key).list_newest(
        _TIMELINE_LENGTH, excluded_events=_EVENTS_EXCLUDED_FROM_TIMELINE
    )
    return [PairTimelineItem(entry.at, entry.actor, correct_summary(entry), entry.request_id) for entry in entries]


def _load_volumes(entries: Sequence[AuditEntry]) -> dict[str | int | None, list[str]]:
    """Return sorted volume names by pair key, and by request id for the entries that have no pair."""
    pairs = Pair.objects.filter(key__in=build_in_subquery({entry.pair_key for entry in entries}))
    rows = chain(
        pairs.values_list("key", "source", "destination"),
        _filter_request_links(entries).values_list("failoverrequest_id", "pair__source", "pair__destination"),
    )
    volumes: dict[str | int | None, list[str]] = defaultdict(list)
    for owner, *names in rows:
        volumes[owner] += filter(None, names)
    return {owner: sorted(names) for owner, names in volumes.items()}


def _filter_request_links(entries: Sequence[AuditEntry]) -> QuerySet[Model]:
    request_ids = {entry.request_id for entry in entries if entry.request_id and not entry.pair_key}
    return FailoverRequest.pairs.through.objects.filter(failoverrequest__in=request_ids)
