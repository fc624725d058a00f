"""The filters of the pair and volume lists. Their field names are the pages' query parameters."""

from collections.abc import Mapping
from datetime import datetime

from django import forms

from replication.common.errors import DomainError
from replication.common.http.forms import CaseInsensitiveChoiceField
from replication.integrations.netapp.names import ONTAP_VOLUME
from replication.inventory.domain.health import Health
from replication.inventory.domain.label_syntax import validate_search
from replication.inventory.selectors.pairs import PairFilters
from replication.monitoring.selectors.problem_rules import get_problem_condition


class LowercaseField(forms.CharField):
    """Converts its value to lower case, except for the pseudo-location `ONTAP`."""

    def to_python(self, value: object) -> str:
        text = (super().to_python(value) or "").lower()
        return ONTAP_VOLUME.location if text == ONTAP_VOLUME.location.lower() else text


class PairFilterForm(forms.Form):
    q = forms.CharField(label="Search", required=False, max_length=300)
    health = CaseInsensitiveChoiceField(required=False, choices=[(health.value, health.value) for health in Health])
    project = LowercaseField(required=False, max_length=100)
    location = LowercaseField(required=False, max_length=100)
    source = LowercaseField(required=False, max_length=100)
    destination = LowercaseField(required=False, max_length=100)
    problem = LowercaseField(required=False, max_length=120)

    def clean_q(self) -> str:
        search: str = self.cleaned_data["q"]
        try:
            validate_search(search)
        except DomainError as error:
            raise forms.ValidationError(str(error), code=error.code) from None
        return search


class VolumeFilterForm(forms.Form):
    q = forms.CharField(label="Search", required=False, max_length=300)
    project = forms.CharField(required=False, max_length=100)
    location = forms.CharField(required=False, max_length=100)
    replicated = forms.BooleanField(required=False)


def build_pair_filters(parameters: Mapping[str, str], now: datetime) -> PairFilters:
    """Convert the validated query parameters of the pair list, from the page or the API."""
    problem_key = parameters.get("problem")
    return PairFilters(
        search=parameters.get("q", ""),
        health=parameters.get("health", ""),
        project=parameters.get("project", ""),
        location=parameters.get("location", ""),
        source_location=parameters.get("source", ""),
        destination_location=parameters.get("destination", ""),
        problem_condition=get_problem_condition(problem_key, now) if problem_key else None,
    )
