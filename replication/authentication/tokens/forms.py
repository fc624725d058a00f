"""The form that creates an API token."""

from django import forms

from replication.authentication.tokens.domain import MAX_TOKEN_LIFETIME, TokenScope


class TokenForm(forms.Form):
    name = forms.CharField(
        max_length=60, widget=forms.TextInput({"autocomplete": "off", "placeholder": "infra repository"})
    )
    # `create_token` refuses an empty list and a scope beyond the user's roles, and audits that.
    scopes = forms.TypedMultipleChoiceField(
        required=False, choices=[(scope, scope) for scope in TokenScope], coerce=TokenScope
    )
    days = forms.IntegerField(min_value=1, max_value=MAX_TOKEN_LIFETIME.days, initial=90)

    def clean_name(self) -> str:
        return " ".join(self.cleaned_data["name"].split())
