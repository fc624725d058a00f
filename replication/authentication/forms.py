"""The forms for signing in, re-authenticating and changing one's own credentials."""

from allauth.mfa.totp.internal.auth import validate_totp_code
from django import forms
from django.contrib.auth.forms import SetPasswordForm
from django.http import QueryDict

from replication.common.errors import DomainError
from replication.common.http.forms import add_domain_error

_FIELDS_BY_ERROR_CODE = {
    "invalid_credentials": "password",
    "password_expired": "password",
    "invalid_code": "code",
}
# The browser requires the credential that a page renders, although `CredentialField` does not.
_PASSWORD_WIDGET = forms.PasswordInput({"autocomplete": "current-password", "required": True})
_CODE_WIDGET = forms.TextInput(
    {"class": "mono", "maxlength": 40, "inputmode": "numeric", "autocomplete": "one-time-code", "required": True}
)


class CredentialField(forms.Field):
    """A password or code of a known user. Every value is valid, so that every wrong one is throttled and audited.

    `CharField` would reject an empty value or a NUL character before the credential is checked.
    The value is not rendered again after a failed attempt.
    """

    def __init__(self, *, widget: forms.Widget) -> None:
        super().__init__(required=False, widget=widget)

    def to_python(self, value: str | None) -> str:
        return value or ""

    def prepare_value(self, value: object) -> str:
        return ""


class SignInForm(forms.Form):
    username = forms.CharField(
        max_length=150,
        widget=forms.TextInput({"autocomplete": "username", "autocapitalize": "none", "spellcheck": "false"}),
    )
    password = forms.CharField(strip=False, max_length=4096, widget=_PASSWORD_WIDGET)


class SecondFactorForm(forms.Form):
    code = CredentialField(widget=_CODE_WIDGET)


class CredentialForm(forms.Form):
    """The signed-in user's password or code, as keyword arguments for `verify_current_user`."""

    password = CredentialField(widget=_PASSWORD_WIDGET)
    code = CredentialField(widget=_CODE_WIDGET)

    def clean_code(self) -> str | None:
        return self.cleaned_data["code"] if "code" in self.data else None

    def add_credential_error(self, error: DomainError) -> None:
        add_domain_error(self, error, _FIELDS_BY_ERROR_CODE)


class EnrollmentForm(CredentialForm):
    # From the new authenticator. `code` is from the one that it replaces.
    first_code = CredentialField(widget=_CODE_WIDGET)

    def __init__(self, data: QueryDict | None, *, totp_secret: str) -> None:
        super().__init__(data)
        self.totp_secret = totp_secret

    def clean_first_code(self) -> str:
        code: str = self.cleaned_data["first_code"]
        if not validate_totp_code(self.totp_secret, code):
            raise forms.ValidationError(
                "That is not the new authenticator's code. Check the phone's clock, and try again.", code="invalid_code"
            )
        return code


class PasswordChangeForm(SetPasswordForm):  # type: ignore[type-arg]
    """Django's `PasswordChangeForm` is not used, because it would check `old_password` without throttling."""

    old_password = CredentialField(widget=_PASSWORD_WIDGET)


class EmailForm(forms.Form):
    # The service validates the address, as it does for the command line.
    email = forms.CharField(required=False, widget=forms.EmailInput({"maxlength": 254, "autocomplete": "email"}))


def set_autofocus(form: forms.Form, field_name: str) -> None:
    form.fields[field_name].widget.attrs["autofocus"] = True
