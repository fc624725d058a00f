"""The forms of the wizard, the request page, pair selection and the policies page."""

from typing import Any

from django import forms
from django.conf import settings

from replication.common.errors import DomainError
from replication.common.http.forms import MAX_NAME_LIST_LENGTH, MAX_TEXT_LENGTH, CommentForm, PastedTextField
from replication.groups.models import Group
from replication.inventory.domain.label_syntax import parse_labels
from replication.plans.domain.actions import ACTIONS, Action
from replication.plans.domain.plan import MaintenanceWindow, PlanOptions
from replication.plans.domain.policy import MAX_APPROVERS, ApprovalRequirement
from replication.plans.models import Policy

MAX_TICKET_LENGTH = 200
_LABEL_SCOPE = "label"


class StringSetField(forms.MultipleChoiceField):
    """A repeated parameter with any values. The plan ignores those that name nothing in it."""

    def valid_value(self, value: str) -> bool:
        return True

    def clean(self, value: object) -> set[str]:
        return set(super().clean(value))


class SuggestedActionForm(forms.Form):
    """What the button that starts a draft suggests. An unknown action name is ignored."""

    suggest = forms.CharField(required=False)
    # Suggests this action too, and selects only the pairs whose next action it is.
    next_action = forms.CharField(required=False)

    def get_action(self) -> Action | None:
        return ACTIONS.get(self.cleaned_data["suggest"] or self.cleaned_data["next_action"])


class FailbackForm(SuggestedActionForm):
    origin = forms.CharField(required=False)


class PastedNamesForm(forms.Form):
    names = PastedTextField(max_length=MAX_NAME_LIST_LENGTH)


class IntentForm(forms.Form):
    # An `ActionChoice.value`.
    intent = forms.CharField(required=False, strip=False)


class RerunChecksForm(forms.Form):
    only_unread = forms.BooleanField(required=False)


class DisplayedPlanForm(forms.Form):
    # The digest of the plan that the page displayed. The services reject and audit a missing or outdated one.
    digest = forms.CharField(required=False)


class PlanOptionsForm(DisplayedPlanForm):
    override = StringSetField(required=False)
    exclude = StringSetField(required=False)
    force = forms.BooleanField(required=False)
    backup = forms.BooleanField(required=False)
    vault = StringSetField(required=False)

    def get_options(self) -> PlanOptions:
        return PlanOptions(
            overrides=self.cleaned_data["override"],
            exclusions=self.cleaned_data["exclude"],
            should_force_stop=self.cleaned_data["force"],
            should_back_up=self.cleaned_data["backup"],
            vaults=self.cleaned_data["vault"],
        )


class ConfirmationForm(DisplayedPlanForm):
    reason = forms.CharField(max_length=MAX_TEXT_LENGTH, error_messages={"required": "Say why, for the approver."})
    ticket = forms.CharField(required=False, max_length=MAX_TICKET_LENGTH)
    start_mode = forms.ChoiceField(required=False, choices=[(mode, mode) for mode in ("approved", "hold", "window")])
    window_start = forms.DateTimeField(required=False)
    window_end = forms.DateTimeField(required=False)
    confirmation = forms.CharField(required=False, max_length=MAX_TEXT_LENGTH)

    def clean(self) -> None:
        if self.cleaned_data.get("start_mode") != "window" or self.errors.keys() & {"window_start", "window_end"}:
            return
        if not (self.cleaned_data["window_start"] and self.cleaned_data["window_end"]):
            error = forms.ValidationError("Give the maintenance window's start and end.", code="window_required")
            self.add_error("start_mode", error)

    def add_domain_error(self, error: DomainError) -> None:
        """Add an error from `submit_draft` to the field that it concerns, or else to the form."""
        field_names_by_prefix = {"confirmation": "confirmation", "ticket": "ticket", "window": "start_mode"}
        field_name = field_names_by_prefix.get(error.code.partition("_")[0])
        self.add_error(field_name, forms.ValidationError(str(error), code=error.code))

    @property
    def requires_manual_start(self) -> bool:
        return bool(self.cleaned_data["start_mode"] == "hold")

    def get_window(self) -> MaintenanceWindow | None:
        if self.cleaned_data["start_mode"] != "window":
            return None
        return MaintenanceWindow(self.cleaned_data["window_start"], self.cleaned_data["window_end"])


class DecisionForm(DisplayedPlanForm, CommentForm):
    """The fields of the request page's forms. Each service validates, and audits the absence of, those it needs."""

    ticket = forms.CharField(required=False, max_length=MAX_TICKET_LENGTH)


def _list_scope_choices() -> list[tuple[str, Any]]:
    return [
        (Policy.EVERYTHING, "Every pair"),
        (_LABEL_SCOPE, "Pairs with a label"),
        ("Projects", [(f"project:{project_id}", project_id) for project_id in settings.PROJECTS]),
        ("Groups", [(group.scope, group.name) for group in Group.objects.all()]),
    ]


class PolicyForm(forms.Form):
    actions = forms.MultipleChoiceField(
        choices=[(name, name) for name in ACTIONS], error_messages={"required": "Tick at least one."}
    )
    scope = forms.ChoiceField(label="Applies to", choices=_list_scope_choices)
    label = forms.CharField(required=False, max_length=130, widget=forms.TextInput({"placeholder": "env=prod"}))
    approvers = forms.TypedChoiceField(
        choices=[(count, count) for count in range(MAX_APPROVERS + 1)], coerce=int, initial=1
    )
    ticket = forms.BooleanField(required=False)

    def clean_label(self) -> str:
        """Return the normalized label selector, or an empty string if the scope is not a label."""
        text = self.cleaned_data["label"]
        if self.cleaned_data.get("scope") != _LABEL_SCOPE:
            if text:
                message = "A policy applies to one thing. Choose “Pairs with a label”, or clear the label."
                raise forms.ValidationError(message, code="unexpected_label")
            return ""
        hint = "Give one label, such as env=prod, or just its key for any value."
        try:
            selectors = parse_labels(text)
        except DomainError as error:
            raise forms.ValidationError(f"{error} {hint}", code=error.code) from None
        if len(selectors) != 1:
            raise forms.ValidationError(f"{hint} For several labels, set the policy on a group.", code="label_count")
        return selectors[0]

    def get_scope(self) -> str:
        """Return the value for `Policy.scope`."""
        selector = self.cleaned_data["label"]
        return f"label:{selector}" if selector else str(self.cleaned_data["scope"])

    def get_requirement(self) -> ApprovalRequirement:
        return ApprovalRequirement(self.cleaned_data["approvers"], self.cleaned_data["ticket"])


class LabelConfirmationForm(forms.Form):
    # A `PAIR_KEY:DIGEST` token for each label change, separated by spaces.
    confirm_labels = forms.CharField(required=False)

    def get_digests_by_pair(self) -> dict[str, str]:
        tokens = (token.partition(":") for token in self.cleaned_data["confirm_labels"].split())
        return {pair_key: digest for pair_key, _, digest in tokens if pair_key.isalnum()}
