"""The forms on a job's page. Their hidden fields identify what the page showed."""

from django import forms

from replication.common.http.forms import MAX_NAME_LIST_LENGTH, CommentForm
from replication.plans.domain.actions import ACTIONS

_MAX_STEP_ID_LENGTH = 18


class NextStageForm(CommentForm):
    stage = forms.IntegerField()
    failure_count = forms.IntegerField()
    is_attested = forms.BooleanField(required=False)


class PromptResponseForm(CommentForm):
    prompt = forms.SlugField()
    response = forms.SlugField()
    # Both are separated by spaces. `step_ids` has the steps without a pair.
    pair_keys = forms.CharField(required=False, max_length=MAX_NAME_LIST_LENGTH)
    step_ids = forms.RegexField(r"^[0-9 ]*$", required=False, max_length=MAX_NAME_LIST_LENGTH)
    checked_at = forms.DateTimeField(required=False)
    # Set by the page that confirms "stop waiting".
    is_confirmed = forms.BooleanField(required=False)

    def clean_pair_keys(self) -> list[str]:
        return str(self.cleaned_data["pair_keys"]).split()

    def clean_step_ids(self) -> list[int]:
        step_ids = str(self.cleaned_data["step_ids"]).split()
        if any(len(step_id) > _MAX_STEP_ID_LENGTH for step_id in step_ids):
            raise forms.ValidationError(f"A step id has at most {_MAX_STEP_ID_LENGTH} digits.", code="invalid")
        return [int(step_id) for step_id in step_ids]


class RemainingPairsForm(forms.Form):
    action = forms.ChoiceField(choices=[(name, name) for name in ACTIONS])
