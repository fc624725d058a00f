"""The admin's forms for users. The services validate usernames and addresses, so that a refusal is audited."""

from django import forms

from replication.accounts.domain.roles import Role

ROLE_CHOICES = [
    (Role.VIEWER, "sees pairs, requests and jobs, as every role does."),
    (Role.OPERATOR, "asks for actions, and can break glass."),
    (Role.APPROVER, "approves or rejects other people's requests."),
    (Role.AUDITOR, "reads and exports the audit log."),
    (Role.ADMIN, "does all of these, and manages people and policies."),
]
_MAX_QUERY_LENGTH = 150


class UserSearchForm(forms.Form):
    q = forms.Field(required=False, widget=forms.SearchInput({"maxlength": _MAX_QUERY_LENGTH}))

    def clean_q(self) -> str:
        return str(self.cleaned_data["q"] or "").replace("\0", "").strip()[:_MAX_QUERY_LENGTH]


class UserEmailForm(forms.Form):
    email = forms.CharField(required=False, widget=forms.EmailInput({"maxlength": 254, "autocomplete": "off"}))


class UserCreationForm(UserEmailForm):
    username = forms.CharField(
        required=False,
        widget=forms.TextInput({"maxlength": 150, "autocomplete": "off", "autocapitalize": "none", "required": True}),
    )
    roles = forms.TypedMultipleChoiceField(required=False, choices=ROLE_CHOICES, coerce=Role, initial=[Role.VIEWER])


class UserRolesForm(forms.Form):
    """Only the difference between the fields is applied, so that a stale page does not undo another admin's change."""

    roles = forms.TypedMultipleChoiceField(required=False, choices=ROLE_CHOICES, coerce=Role)
    displayed_roles = forms.TypedMultipleChoiceField(
        required=False, choices=ROLE_CHOICES, coerce=Role, widget=forms.MultipleHiddenInput
    )

    @property
    def granted_roles(self) -> set[Role]:
        return set(self.cleaned_data["roles"]) - set(self.cleaned_data["displayed_roles"])

    @property
    def removed_roles(self) -> set[Role]:
        return set(self.cleaned_data["displayed_roles"]) - set(self.cleaned_data["roles"])
