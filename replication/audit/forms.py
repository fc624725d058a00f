"""The forms for a period, a sign-off and the log's filters. Their field names are documented query parameters."""

from collections.abc import Callable
from datetime import datetime

from django import forms

from replication.audit.domain.events import EVENT_KINDS, EVENT_OUTCOMES
from replication.audit.domain.periods import Period, build_period
from replication.common.errors import DomainError
from replication.common.http.forms import MAX_TEXT_LENGTH, CaseInsensitiveChoiceField
from replication.common.parsing import parse_period_end, parse_period_start
from replication.inventory.forms import LowercaseField
from replication.plans.domain.actions import ACTIONS
from replication.reports.selectors.audit_search import AuditSearch


class PeriodForm(forms.Form):
    # Set by validation.
    period: Period

    since = forms.CharField(label="From", required=False, max_length=40)
    until = forms.CharField(label="To", required=False, max_length=40)

    def clean_since(self) -> datetime | None:
        return self._parse_time_field("since", parse_period_start)

    def clean_until(self) -> datetime | None:
        return self._parse_time_field("until", parse_period_end)

    def clean(self) -> None:
        try:
            self.period = build_period(self.cleaned_data.get("since"), self.cleaned_data.get("until"))
        except DomainError as error:
            self.add_error("until", forms.ValidationError(str(error), code=error.code))

    def _parse_time_field(self, name: str, parse: Callable[[str], datetime]) -> datetime | None:
        text = self.cleaned_data[name]
        try:
            return parse(text) if text else None
        except DomainError as error:
            raise forms.ValidationError(str(error), code=error.code) from error


class SignOffForm(PeriodForm):
    note = forms.CharField(
        max_length=MAX_TEXT_LENGTH, error_messages={"required": "Say what you found, even if nothing."}
    )

    def clean_since(self) -> datetime | None:
        if not self.cleaned_data["since"]:
            raise forms.ValidationError("Say when the period that you reviewed starts.", code="required")
        return super().clean_since()


class AuditFilterForm(PeriodForm):
    kind = CaseInsensitiveChoiceField(required=False, choices=[(kind, kind) for kind in EVENT_KINDS])
    person = forms.CharField(required=False, max_length=300)
    action = CaseInsensitiveChoiceField(required=False, choices=[(name, name) for name in ACTIONS])
    outcome = CaseInsensitiveChoiceField(required=False, choices=[(name, name) for name in EVENT_OUTCOMES])
    project = LowercaseField(required=False, max_length=100)
    # `pair` is an exact key, from a link. `volume` is search text.
    pair = forms.SlugField(required=False, max_length=20)
    volume = LowercaseField(label="Pair", required=False, max_length=300)
    ticket = forms.CharField(required=False, max_length=200)
    request = forms.IntegerField(required=False, min_value=1, max_value=2**53)
    before = forms.IntegerField(required=False, min_value=1, max_value=2**53)
    after = forms.IntegerField(required=False, min_value=0, max_value=2**53)

    @property
    def submitted_filters(self) -> dict[str, str]:
        """The raw values of the non-empty filters, without the pagination parameters."""
        return {name: self.data[name] for name in self.changed_data if name not in ("before", "after")}

    def build_search(self, before: int) -> AuditSearch:
        data = self.cleaned_data
        return AuditSearch(
            kind=data["kind"],
            actor=data["person"],
            action=data["action"],
            outcome=data["outcome"],
            project=data["project"].removeprefix("projects/"),
            pair_key=data["pair"],
            volume=data["volume"],
            ticket=data["ticket"],
            request_id=data["request"],
            since=data["since"],
            until=data["until"],
            before=before,
        )
