"""The forms for acknowledgements, objectives and the list of changes."""

from contextlib import suppress
from datetime import datetime, timedelta

from django import forms
from django.utils import timezone

from replication.common.errors import DomainError
from replication.common.formatting import format_timestamp
from replication.common.parsing import parse_duration, parse_period_start

ACKNOWLEDGEMENT_HOUR_CHOICES = [
    (1, "1 hour"),
    (8, "8 hours"),
    (24, "1 day"),
    (72, "3 days"),
    (168, "7 days"),
    (720, "30 days"),
]
DEFAULT_ACKNOWLEDGEMENT_HOURS = 24
DEFAULT_CHANGES_PERIOD = "24 h"
MAX_CHANGES_PERIOD = timedelta(days=3650)


class ProblemKeyForm(forms.Form):
    problem = forms.CharField(max_length=120)


class AcknowledgementForm(ProblemKeyForm):
    displayed_message = forms.CharField(required=False, max_length=2000)
    owner = forms.CharField(required=False, max_length=80)
    hours = forms.TypedChoiceField(label="For", required=False, choices=ACKNOWLEDGEMENT_HOUR_CHOICES, coerce=int)
    note = forms.CharField(required=False, max_length=500)


class ObjectivesForm(forms.Form):
    objective = forms.CharField(required=False, max_length=60)
    drill_days = forms.IntegerField(label="Days between drills", required=False, min_value=0, max_value=1000)

    def clean_objective(self) -> int | None:
        """Return the RPO target in seconds, or None for the default."""
        text = self.cleaned_data["objective"]
        try:
            return int(parse_duration(text).total_seconds()) if text else None
        except DomainError as error:
            raise forms.ValidationError(str(error), code=error.code) from error


class ChangesFilterForm(forms.Form):
    since = forms.CharField(required=False, max_length=60)
    # The pagination cursor of the out-of-band changes: an audit sequence number.
    before = forms.IntegerField(required=False, min_value=1, max_value=2**53)

    def clean_since(self) -> datetime:
        """Parse a duration before now, or a timestamp, which is in UTC unless it has an offset."""
        text = self.cleaned_data["since"] or DEFAULT_CHANGES_PERIOD
        now = timezone.now()
        with suppress(DomainError):
            return now - min(parse_duration(text.lower().removesuffix("ago")), MAX_CHANGES_PERIOD)
        try:
            since = parse_period_start(text)
        except DomainError as error:
            raise forms.ValidationError(f"{error} A length, such as 3 d, also works.", code=error.code) from error
        if since > now:
            raise forms.ValidationError(f"{format_timestamp(since)} is in the future.", code="time_in_future")
        return since
