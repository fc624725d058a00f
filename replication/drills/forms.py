"""The forms that check and end a drill."""

from django import forms

from replication.common.http.forms import MAX_TEXT_LENGTH
from replication.drills.domain import DrillResult


class EndDrillForm(forms.Form):
    digest = forms.CharField(required=False, max_length=64)
    result = forms.TypedChoiceField(
        label="Verdict",
        choices=[(result, result) for result in DrillResult],
        coerce=DrillResult,
        error_messages=dict.fromkeys(["required", "invalid_choice"], "Say whether the copy worked."),
    )
    notes = forms.CharField(required=False, max_length=MAX_TEXT_LENGTH)
    # Pair keys; one that is not in the drill has no effect. The name is short because a page repeats it 1,000 times.
    failed = forms.Field(required=False, widget=forms.CheckboxSelectMultiple)
    # The service validates these two, because they are required only if a pair is resumed.
    is_attested = forms.BooleanField(required=False)
    confirmation_text = forms.CharField(label="Confirmation", required=False, max_length=MAX_TEXT_LENGTH)


class ResumeChecksForm(forms.Form):
    only_blocked = forms.BooleanField(required=False)
