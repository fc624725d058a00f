"""Parse and submit the forms of a page, with the page's own hidden fields."""

from dataclasses import dataclass, field
from html.parser import HTMLParser
from urllib.parse import urljoin


@dataclass
class Form:
    url: str
    # The hidden inputs and the required checkboxes.
    fields: dict[str, list[str]] = field(default_factory=dict)
    # The name and value of each visible, named button.
    buttons: list[tuple[str, str]] = field(default_factory=list)
    # The URL that each visible button posts to.
    button_urls: list[str] = field(default_factory=list)

    def submit(self, client, **values):
        """Post the form with `values`, follow redirects, and return the response."""
        response = client.post(self.url, self.fields | values, follow=True)
        assert response.status_code == 200, f"POST {self.url} returned {response.status_code}"
        errors = [str(message) for message in response.context["messages"] if message.level_tag == "error"]
        assert not errors, f"POST {self.url} with {values} failed: {errors}"
        return response


class FormParser(HTMLParser):
    def __init__(self, page_url):
        super().__init__()
        self.page_url = page_url
        self.forms = []
        self._current_form = None

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        name = attributes.get("name")
        input_type = attributes.get("type")
        if tag == "button" and self._current_form and not attributes.keys() & {"hidden", "disabled"}:
            self._current_form.button_urls.append(attributes.get("formaction", self._current_form.url))
        if tag == "form" and attributes.get("method") == "post":
            self._current_form = Form(urljoin(self.page_url, attributes.get("action", "")))
            self.forms.append(self._current_form)
        elif self._current_form is None or name is None:
            return
        elif tag == "button" and not attributes.keys() & {"hidden", "disabled"}:
            self._current_form.buttons.append((name, attributes.get("value", "")))
        elif input_type == "hidden" or (input_type == "checkbox" and "required" in attributes):
            self._current_form.fields.setdefault(name, []).append(attributes.get("value", "on"))

    def handle_endtag(self, tag):
        if tag == "form":
            self._current_form = None


def parse_forms(response):
    """Return the POST forms in `response`."""
    assert response.status_code == 200, f"{response.wsgi_request.path} returned {response.status_code}"
    parser = FormParser(response.wsgi_request.path)
    parser.feed(response.text)
    return parser.forms


def find_form(response, *, field_name):
    """Return the first form in `response` that has the hidden field `field_name`."""
    forms = [form for form in parse_forms(response) if field_name in form.fields]
    assert forms, f"{response.wsgi_request.path} has no form with the field {field_name}"
    return forms[0]
