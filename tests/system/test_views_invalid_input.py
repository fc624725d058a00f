"""Submits invalid values to every link and form that an admin can reach."""

from collections import deque
from html.parser import HTMLParser
from typing import NamedTuple
from urllib.parse import parse_qsl, urljoin, urlsplit

import pytest
from django.urls import resolve

from replication.groups.domain.waves import WaveRule
from tests.support.harness import DESTINATION, PAIR_KEY

MARKUP = """<x-tag a='b'>"={{7*7}}"""
INVALID_VALUES = ["", "a\x00b", "9" * 30, MARKUP, "0001-01-01 00:00+14:00", "²İ\r\n" + "x" * 5000]
# Signing out would end the crawl, and the API has its own tests.
EXCLUDED_URL_NAMES = {"sign-out", "api", "api-docs"}
# The forms of a formset have the same fields, so only the first is tested.
REPEATED_FIELD_PREFIXES = ("form-1", "form-2", "form-3")


class PageRequest(NamedTuple):
    method: str
    path: str
    fields: dict[str, str]

    @property
    def signature(self):
        """A value that is equal for requests that exercise the same view with the same field names."""
        match = resolve(self.path)
        return self.method, match.url_name, *sorted(self.fields)


class PageParser(HTMLParser):
    """Collects a request for each link and for each button of each form. Fails if `MARKUP` is not escaped."""

    def __init__(self, path, html):
        super().__init__()
        self.path = path
        self.requests = []
        self._fields = {}
        self._buttons = []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        assert tag != "x-tag", f"{self.path} does not escape submitted markup"
        if tag == "a" and attributes.get("href", "#").startswith(("/", "?")):
            url = urlsplit(urljoin(self.path, attributes["href"]))
            self.requests.append(PageRequest("get", url.path, dict(parse_qsl(url.query))))
        elif tag == "form":
            self._form = attributes
            self._fields = {}
            self._buttons = []
        elif tag == "button":
            self._buttons.append(attributes)
        elif tag in ("input", "select", "textarea") and not attributes.get("name", "csrf").startswith("csrf"):
            self._field_name = attributes["name"]
            default_value = "x" if "required" in attributes else ""
            self._fields.setdefault(self._field_name, attributes.get("value") or default_value)
        elif tag == "option" and not self._fields[self._field_name]:
            self._fields[self._field_name] = attributes.get("value") or ""

    def handle_endtag(self, tag):
        if tag != "form":
            return
        for button in self._buttons or [{}]:
            method = button.get("formmethod") or self._form.get("method", "get")
            action = button.get("formaction") or self._form.get("action", "")
            button_field = {button["name"]: button.get("value") or ""} if "name" in button else {}
            path = urlsplit(urljoin(self.path, action)).path
            self.requests.append(PageRequest(method, path, self._fields | button_field))


def crawl_pages(client, start_paths):
    """Follow every link from `start_paths`, and return one request for each signature."""
    requests_by_signature = {}
    unvisited_start_paths = set(start_paths)
    queue = deque(PageRequest("get", path, {}) for path in start_paths)
    while queue:
        request = queue.popleft()
        if resolve(request.path).url_name in EXCLUDED_URL_NAMES:
            continue
        is_start_page = not request.fields and request.path in unvisited_start_paths
        if request.signature in requests_by_signature and not is_start_page:
            continue
        requests_by_signature.setdefault(request.signature, request)
        if request.method == "get":
            unvisited_start_paths.discard(request.path)
            response = client.get(request.path, request.fields)
            assert response.status_code < 400, request.path
            if not response.streaming and "html" in response["Content-Type"]:
                queue += PageParser(request.path, response.text).requests
    return list(requests_by_signature.values())


def submit_invalid_values(client, request, field_names):
    """Send `request` with each invalid value in `field_names`, and yield a description of each server error."""
    for value in INVALID_VALUES:
        response = getattr(client, request.method)(request.path, request.fields | dict.fromkeys(field_names, value))
        if response.status_code >= 500:
            yield f"{request.path} {field_names} {value[:30]!r}: {response.exc_info and response.exc_info[1]!r}"
        elif response.streaming:
            b"".join(response)
        elif value == MARKUP and "html" in response["Content-Type"]:
            PageParser(request.path, response.text)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["get", "post"])
def test_invalid_input_causes_no_server_error_and_is_escaped(harness, method):
    ((key, source, destination),) = harness.add_pairs("second")
    harness.create_group(WaveRule(MARKUP, pair_keys=(PAIR_KEY,)))
    harness.set_policy("pause", 2)
    harness.create_user("second", "admin")
    harness.set_policy("pause", 1)
    harness.promote_and_write()
    start_paths = [
        "/",
        harness.submit_request("pause", {key: source}).get_absolute_url(),
        harness.submit_request("promote", {key: destination}, user=harness.admin).get_absolute_url(),
        harness.create_reviewed_draft("reverse-resume", DESTINATION, user=harness.admin).get_absolute_url(),
    ]
    client = harness.create_client("admin", raise_request_exception=False)
    requests = [request for request in crawl_pages(client, start_paths) if request.method == method]
    assert len(requests) > 25

    server_errors = []
    tested_cases = set()
    for request in requests:
        # Many links pass the same filters to one page, so the other fields distinguish only POST requests.
        signature = request.signature if method == "post" else request._replace(fields={}).signature
        field_groups = [(name,) for name in request.fields if not name.startswith(REPEATED_FIELD_PREFIXES)]
        for field_names in field_groups or [("page", "rows")]:
            if (signature, field_names) not in tested_cases:
                tested_cases.add((signature, field_names))
                server_errors += submit_invalid_values(client, request, field_names)
    assert not server_errors, "\n".join(server_errors)
    crawl_pages(harness.create_client("second"), ["/"])
