"""Form fields, forms and helpers that several features share."""

from collections.abc import Container, Mapping

from django import forms
from django.http import HttpRequest, QueryDict

from replication.common.errors import DomainError

MAX_TEXT_LENGTH = 2000
MAX_NAME_LIST_LENGTH = 300_000
_MAX_PINNED_ROWS = 100


class CaseInsensitiveChoiceField(forms.ChoiceField):
    def to_python(self, value: object) -> str:
        return str(super().to_python(value)).strip().lower()


class PastedTextField(forms.CharField):
    """A `CharField` that keeps leading white space, because line numbers and table columns depend on it."""

    def to_python(self, value: object) -> str:
        return str(value) if super().to_python(value) else ""


class CommentForm(forms.Form):
    comment = forms.CharField(required=False, max_length=MAX_TEXT_LENGTH)


def get_pinned_row_keys(query: QueryDict, *, allowed_keys: Container[str] | None = None) -> list[str]:
    """Return the valid keys in the `rows` parameter of `query`.

    A live refresh sends the keys of the displayed rows and receives the same rows, so that no row changes position.
    """
    keys = query.get("rows", "").split(",")[:_MAX_PINNED_ROWS]
    return [key for key in keys if key.isalnum() and (allowed_keys is None or key in allowed_keys)]


def validate_form(form: forms.Form) -> None:
    """Raise `DomainError`, with the message of every field error, if `form` is invalid."""
    if not form.is_valid():
        raise DomainError(format_form_errors(form), code="invalid_form")


def format_form_errors(form: forms.Form) -> str:
    return " ".join(f"{field.label}: {' '.join(map(str, field.errors))}" for field in form if field.errors)


def get_post_data(request: HttpRequest) -> QueryDict | None:
    """Return the data that binds a form: `request.POST` for a POST, even if it is empty, and otherwise None."""
    return request.POST if request.method == "POST" else None


def add_domain_error(form: forms.Form, error: DomainError, fields_by_code: Mapping[str, str] | None = None) -> None:
    """Add `error` to the field that `fields_by_code` gives for its code, or else to the non-field errors."""
    field_name = fields_by_code.get(error.code) if fields_by_code else None
    form.add_error(field_name, forms.ValidationError(str(error), code=error.code))
