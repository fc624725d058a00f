"""The audit log page, and its CSV and JSON Lines exports."""

from collections.abc import Iterable
from itertools import starmap
from typing import NamedTuple

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render

from replication.accounts.domain.roles import Role
from replication.audit.domain.events import EVENT_KINDS, EVENT_OUTCOMES
from replication.audit.domain.hash_chain import encode_canonical_json
from replication.audit.forms import AuditFilterForm
from replication.audit.models import AuditEntry
from replication.audit.selectors import (
    get_latest_seq,
    list_audit_actors,
    list_audit_projects,
)
from replication.audit.services.operations import record_export
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.common.http.downloads import build_csv_response, build_json_lines_response
from replication.common.http.errors import render_error_page
from replication.common.http.forms import format_form_errors
from replication.inventory.selectors.pairs import get_pair_states
from replication.plans.domain.actions import ACTIONS
from replication.reports.selectors.audit_details import (
    DERIVED_FIELDS,
    add_derived_fields,
    format_csv_list,
)
from replication.reports.selectors.audit_rows import build_audit_rows

_PAGE_SIZE = 50
_CSV_COLUMNS = [*AuditEntry().get_exported_content(), *DERIVED_FIELDS]


class _FilterSelect(NamedTuple):
    name: str
    options: list[str]
    selected_option: str


@role_required(Role.AUDITOR)
def list_audit_entries(request: AuthenticatedHttpRequest) -> HttpResponse:
    form = AuditFilterForm(request.GET)
    is_valid = form.is_valid()
    # An invalid field is missing from `cleaned_data`.
    filters = dict.fromkeys(form.fields) | form.cleaned_data
    latest_seq = get_latest_seq()
    search = form.build_search(before=filters["before"] or latest_seq + 1) if is_valid else None

    if filters["after"] is not None:
        # A live refresh only links to newer entries, so that no row moves.
        has_newer_entries = bool(search and search.list_oldest(1, after=filters["after"]))
        fragment_context = {"has_newer_entries": has_newer_entries, "latest_seq": filters["after"]}
        return render(request, "audit/log.html#newer_entries", fragment_context)

    entries = search.list_newest(_PAGE_SIZE + 1) if search else []
    options_by_filter: dict[str, Iterable[str]] = {
        "kind": EVENT_KINDS,
        "person": list_audit_actors(),
        "project": list_audit_projects(),
        "action": ACTIONS,
        "outcome": EVENT_OUTCOMES,
    }
    context = {
        "form": form,
        "filters": filters,
        "error": format_form_errors(form),
        "selects": [_build_select(name, options, filters[name] or "") for name, options in options_by_filter.items()],
        "pair": get_pair_states([filters["pair"]]).get(filters["pair"]) if filters["pair"] else None,
        "rows": build_audit_rows(entries[:_PAGE_SIZE]),
        "next_page_before": entries[_PAGE_SIZE - 1].seq if len(entries) > _PAGE_SIZE else None,
        "latest_seq": latest_seq,
        "has_newer_entries": False,
    }
    return render(request, "audit/log.html", context, status=200 if is_valid else 400)


@role_required(Role.AUDITOR)
def export_audit_csv(request: AuthenticatedHttpRequest) -> HttpResponseBase:
    form = AuditFilterForm(request.GET)
    if not form.is_valid():
        return render_error_page(request, 400, "Nothing was exported", format_form_errors(form))
    entries = add_derived_fields(_start_export(request, form, "CSV"))
    return build_csv_response("mirrordeck-audit.csv", _CSV_COLUMNS, starmap(_format_csv_row, entries))


@role_required(Role.AUDITOR)
def export_audit_json_lines(request: AuthenticatedHttpRequest) -> HttpResponseBase:
    form = AuditFilterForm(request.GET)
    if not form.is_valid():
        return render_error_page(request, 400, "Nothing was exported", format_form_errors(form))
    entries = _start_export(request, form, "JSON Lines")
    lines = (encode_canonical_json(entry.get_exported_content()) + "\n" for entry in entries)
    return build_json_lines_response("mirrordeck-audit.jsonl", lines)


def _build_select(name: str, options: Iterable[str], submitted_value: str) -> _FilterSelect:
    """Match `submitted_value` to an option, ignoring case. If there is none, add it as an option."""
    options_by_lowercase = {option.lower(): option for option in options}
    selected_option = ""
    if submitted_value:
        selected_option = options_by_lowercase.setdefault(submitted_value.lower(), submitted_value)
    return _FilterSelect(name, list(options_by_lowercase.values()), selected_option)


def _start_export(request: AuthenticatedHttpRequest, form: AuditFilterForm, file_format: str) -> Iterable[AuditEntry]:
    """Audit the export, and return the matching entries up to and including that one."""
    last_seq = record_export(file_format, form.submitted_filters, user=request.user)
    return form.build_search(before=last_seq + 1).stream_matches()


def _format_csv_row(entry: AuditEntry, derived_fields: dict[str, str | list[str]]) -> list[object]:
    stored_fields = entry.get_exported_content() | {"details": encode_canonical_json(entry.details)}
    row = list(stored_fields.values())
    for name in DERIVED_FIELDS:
        value = derived_fields[name]
        row.append(value if isinstance(value, str) else format_csv_list(value))
    return row
