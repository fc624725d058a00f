"""Reading the error codes of a rendered page."""

from html import unescape

from django.forms import BaseForm

from replication.common.errors import DomainError


def get_error_codes(response):
    """Return the codes of the page's form errors, `DomainError`s and error messages. Each must be displayed."""
    messages_by_code = {}
    for key in set(response.context.keys()):
        value = response.context[key]
        if issubclass(type(value), BaseForm):  # `isinstance` would evaluate the lazy objects in the context
            for errors in value.errors.as_data().values():
                messages_by_code |= {error.code: error.messages[0] for error in errors}
        elif issubclass(type(value), DomainError):
            messages_by_code[value.code] = str(value)
    for message in response.context["messages"]:
        if message.level_tag == "error":
            messages_by_code[message.extra_tags] = message.message
    page_text = unescape(response.text)
    for code, message in messages_by_code.items():
        assert message in page_text, f"The page does not display the error {code}: {message}"
    return set(messages_by_code)
